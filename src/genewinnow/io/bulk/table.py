"""Bulk samples, as `io` hands them to the analyses."""

from __future__ import annotations

from dataclasses import dataclass

from genewinnow.arrays import Floats, Mask


@dataclass(frozen=True)
class Bulk:
    """Bulk samples over the reference's genes."""

    samples: tuple[str, ...]
    values: Floats  # known genes x samples, zero where absent
    present: Mask  # the known genes that every table has
    unmatched: tuple[str, ...]  # the tables' genes that match none
    notes: tuple[str, ...]  # what was done, in sentences for the summary
