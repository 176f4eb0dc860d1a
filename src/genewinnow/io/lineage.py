"""Moved to `genewinnow.io.metadata`."""

from genewinnow.io.metadata import Lineage, read_lineage

__all__ = ["Lineage", "read_lineage"]
