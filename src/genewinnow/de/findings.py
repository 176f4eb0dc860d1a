"""Former names, now in `de.result`."""

from genewinnow.de.result import CellType, Census, DEResult, Tables

Findings = DEResult

__all__ = ["CellType", "Census", "Findings", "Tables"]
