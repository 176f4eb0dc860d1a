"""Seurat and Bioconductor objects in .rds and .RData files, read without R."""

from genewinnow.io.cells.r_objects.read import read_r_object

__all__ = ["read_r_object"]
