"""Moved to `genewinnow.io.text`."""

from genewinnow.io.text import read_table, table_from

__all__ = ["read_table", "table_from"]
