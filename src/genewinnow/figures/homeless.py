"""Importing Matplotlib where the user's home cannot be written, as in a container."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unremarked_cache() -> Iterator[None]:
    """Matplotlib then lists its fonts in a private temporary folder, which needs no warning."""

    def is_about_something_else(record: logging.LogRecord) -> bool:
        return record.funcName != "_get_config_or_cache_dir"

    log = logging.getLogger("matplotlib")
    log.addFilter(is_about_something_else)
    try:
        yield
    finally:
        log.removeFilter(is_about_something_else)
