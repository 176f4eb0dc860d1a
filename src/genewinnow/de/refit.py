"""Rebuilding the donor model of a finished result, which keeps only its summed counts."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from genewinnow.de.donor_test import Pseudobulk, direction_numbers, fit_pseudobulk
from genewinnow.de.screen import fit_screen_cohort
from genewinnow.design.contrasts import read_contrasts
from genewinnow.errors import InputError

if TYPE_CHECKING:
    from genewinnow.de.result import DEResult


def refitted(
    result: DEResult, cell_type: str, names: Collection[str]
) -> Iterator[tuple[str, Pseudobulk, int]]:
    """For each of some tested contrasts: its name, its fit, and the first of its directions in that fit."""
    census = result.census
    contrasts = [
        each for each in read_contrasts(census.columns, result.question.contrasts) if each.name in names
    ]
    if not contrasts:
        return
    cohort = result.cell_type(cell_type).cohort
    assert cohort is not None
    if cohort.level is not None:
        screen = fit_screen_cohort(census.counts, cohort, cohort.level, result.settings)
        for contrast in contrasts:
            if not contrast.levels:
                raise InputError(f"'{contrast.name}' joins all levels of a screen. Name one with contrast=.")
            yield contrast.name, screen.test(contrast)[0], 0
        return
    pseudobulk = fit_pseudobulk(census.counts, cohort, census.columns.is_condition, contrasts)
    for name, directions in direction_numbers(contrasts).items():
        yield name, pseudobulk, directions[0]
