"""Cells in: each format's reader gives `Contents`, and `open_counts` turns them into `Counts`."""

from genewinnow.io.cells.contents import CellSource
from genewinnow.io.cells.opening import OpenCounts, open_counts

__all__ = ["CellSource", "OpenCounts", "open_counts"]
