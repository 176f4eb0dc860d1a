"""Former names, now in `de.result`."""

from genewinnow.de.result import CellType, DEResult, PseudobulkTable, Tables

Findings = DEResult

__all__ = ["CellType", "Findings", "PseudobulkTable", "Tables"]
