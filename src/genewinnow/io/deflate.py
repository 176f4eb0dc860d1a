"""Gzip and zlib by ISA-L, which is much faster, or by the standard library where it is not built."""

from __future__ import annotations

from importlib import import_module
from typing import Any

igzip: Any
isal_zlib: Any
try:
    igzip = import_module("isal.igzip")
    isal_zlib = import_module("isal.isal_zlib")
except ImportError:
    igzip = import_module("gzip")
    isal_zlib = import_module("zlib")
