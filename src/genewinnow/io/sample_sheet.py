"""Moved to `genewinnow.io.metadata`."""

from genewinnow.io.metadata import read_sheet

__all__ = ["read_sheet"]
