"""Moved to `genewinnow.io.bulk.read`."""

from genewinnow.io.bulk.read import Bulk

__all__ = ["Bulk"]
