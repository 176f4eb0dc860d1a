"""Cells in: each format's reader gives `Contents`, and `open_counts` settles them as `Counts`."""

from genewinnow.io.cells.contents import CellSource
from genewinnow.io.cells.settle import OpenCounts, open_counts

__all__ = ["CellSource", "OpenCounts", "open_counts"]
