"""Tables of bulk expression, in the layouts that counting tools and spreadsheets write."""

from genewinnow.io.bulk.read import (
    Bulk,
    BulkSource,
    read_bulk,
    read_joined,
    read_profiles,
    require_bulk_files,
)

__all__ = ["Bulk", "BulkSource", "read_bulk", "read_joined", "read_profiles", "require_bulk_files"]
