"""The cells that take part, their labels, and the bounded sample on which programs are fitted."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts, why_barred
from genewinnow.counts.sampling import draw_evenly
from genewinnow.counts.sums import require_few_sums, sum_blocks
from genewinnow.design import identity, labels, roles
from genewinnow.design.limits import require_shared_donors
from genewinnow.design.variables import (
    Variable,
    require_few_levels,
    standardise,
)
from genewinnow.errors import InputError, listing, plural
from genewinnow.genes import MITOCHONDRIAL, RIBOSOMAL, GeneNames
from genewinnow.programs.residuals import Sample, level_depths
from genewinnow.programs.settings import ProgramColumns
from genewinnow.status import TESTED, USED

FEWEST_CELLS, _FEWEST_GENES = 50, 10
_CELLS_PER_STRATUM = 8
_FEWEST_DETECTED, _LEAST_DETECTED_SHARE = 5, 1 / 400
_HOUSEKEEPING = re.compile(f"{MITOCHONDRIAL}|{RIBOSOMAL}", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """`status` is given for every input cell, and the labels for those at `used`."""

    status: pd.Categorical
    used: Ints
    donor: pd.Categorical
    condition: pd.Categorical | None
    adjustments: dict[str, Variable]
    notes: tuple[str, ...]


def read_cells(counts: Counts, columns: ProgramColumns, fewest: int = FEWEST_CELLS) -> Cells:
    """Read the columns named, and give each cell that cannot take part its reason."""
    options = roles.adjusting_options(columns.covariates, columns.batches)
    roles.require_one_role(columns.condition, "--condition", options | {columns.donor: "--donor"})
    obs, notes = counts.obs, list(counts.notes)
    status = np.where(labels.select_cells(obs, columns.where), USED, "outside --where").astype(object)
    donor = roles.one_label("specimen", len(obs))
    condition = None
    if columns.donor is not None:
        donor = labels.as_identifiers(labels.column(obs, columns.donor, "--donor"))
        status[(status == USED) & pd.isna(donor)] = f"no value in '{columns.donor}'"
    if columns.condition is not None:
        condition = labels.as_labels(labels.column(obs, columns.condition, "--condition"))
        status[(status == USED) & pd.isna(condition)] = f"no value in '{columns.condition}'"
    candidates = np.flatnonzero(status == USED)
    for empty in counts.map_blocks(lambda block: block.cells[np.diff(block.counts.indptr) == 0], candidates):
        status[empty] = "no counts"
    used = np.flatnonzero(status == USED)
    reasons = pd.Series(status[status != USED]).value_counts()
    notes += [f"Left out {plural(number, 'cell')}: {reason}." for reason, number in reasons.items()]
    if len(used) < fewest:
        raise InputError(
            f"Programs need at least {fewest} cells with counts and labels, and there are {len(used)}. "
            "Loosen --where, or add cells."
        )
    donor = donor[used].remove_unused_categories()
    require_shared_donors(len(donor.categories), len(used), columns.donor)
    labels.require_one_spelling(donor, str(columns.donor))
    if condition is not None:
        condition = condition[used].remove_unused_categories()
        require_few_levels({str(columns.condition): condition})
        labels.require_one_spelling(condition, str(columns.condition))
        if columns.unpaired:
            donor = labels.as_labels(pd.Series(donor).astype(str) + " in " + pd.Series(condition).astype(str))
        elif columns.donor is not None:
            identity.check_recorded_pairing(obs.iloc[used], donor, condition, str(columns.condition))
    adjustments = roles.read_adjustments(obs, used, options, donor, notes)
    return Cells(pd.Categorical(status), used, donor, condition, adjustments, tuple(notes))


def as_columns(values: Variable) -> Floats:
    """Numbers as one standardised column, and labels as an indicator for each but the first."""
    if isinstance(values, pd.Categorical):
        return (values.codes[:, None] == np.arange(1, len(values.categories))).astype(float)
    return standardise(values)[:, None]


@dataclass(frozen=True)
class Drawn:
    """The sample, whose cells are at `chosen` among those used, and what each gene looks like in it."""

    sample: Sample
    chosen: Ints
    gene_status: pd.Categorical
    overdispersion: Floats
    fingerprint: str
    notes: tuple[str, ...]

    @property
    def tested(self) -> Ints:
        return np.flatnonzero(self.gene_status == TESTED)

    def variable_genes(self, names: GeneNames, most: int) -> tuple[Ints, Floats]:
        """The genes to search for programs, and each gene's first weight in a cell's size.

        Ribosomal protein and mitochondrial genes are in neither: they are so deeply counted that they
        would stand in for any program that moves them a little.
        """
        left_out = np.array([bool(_HOUSEKEEPING.fullmatch(symbol)) for symbol in names.symbols])
        left_out &= (~left_out[self.tested]).sum() >= _FEWEST_GENES
        candidates = self.tested[~left_out[self.tested]]
        order = np.argsort(-self.overdispersion[candidates], kind="stable")
        return np.sort(candidates[order[:most]]), ~left_out / self.overdispersion


def draw_sample(
    counts: Counts, cells: Cells, most: int, rng: np.random.Generator, adjust: bool = True
) -> Drawn:
    """Read at most `most` cells, drawn evenly from the donors. Without `adjust`, they are one stratum."""
    chosen = draw_evenly(cells.donor.codes, most, rng)
    plain = np.zeros(len(chosen), int), np.zeros((len(chosen), 0))
    stratum, covariates = _strata(cells, chosen) if adjust else plain
    require_few_sums(stratum.max() + 1, len(counts.genes))
    blocks = counts.map_blocks(lambda block: block.counts, cells.used[chosen], "Sampling cells")
    matrix, order = sparse.vstack(list(blocks), format="csr"), np.argsort(stratum, kind="stable")
    group = np.full(len(counts.obs), -1)
    group[cells.used[chosen]] = stratum
    sums = sum_blocks([Block(matrix, cells.used[chosen])], group, len(counts.genes))
    fingerprint, notes = sums.fingerprint(), []
    matrix, towering = level_depths(matrix, stratum)
    if len(towering):
        sums = sum_blocks([Block(matrix, cells.used[chosen])], group, len(counts.genes))
        names = listing(counts.obs.index[cells.used[chosen[towering]]], 3)
        notes.append(
            f"Scaled down for the fit, being far deeper than the rest: cell {names}. Check the counts."
        )
    matrix = matrix[order].T.tocsr()
    detected, fewest = np.diff(matrix.indptr), max(_FEWEST_DETECTED, int(len(chosen) * _LEAST_DETECTED_SHARE))
    status = np.select(
        [~counts.is_gene, detected < fewest],
        [why_barred(counts.is_gene, counts.unlisted), f"in fewer than {fewest} of the fitted cells"],
        TESTED,
    )
    if (status == TESTED).sum() < _FEWEST_GENES:
        raise InputError(
            f"Programs need at least {_FEWEST_GENES} genes with counts in {fewest} cells or more, and "
            f"there are {(status == TESTED).sum()}. Give the counts of all genes."
        )
    overdispersion = sums.overdispersion(np.arange(stratum.max() + 1))
    sample = Sample(matrix, stratum[order], covariates[order])
    return Drawn(sample, chosen[order], pd.Categorical(status), overdispersion, fingerprint, tuple(notes))


def check_expressed_pairing(cells: Cells, drawn: Drawn, names: GeneNames) -> None:
    """Refuse a pairing that the sample's XIST and Y genes contradict."""
    if cells.condition is not None:
        xist, y = (
            np.asarray(drawn.sample.counts[genes].sum(axis=0)).ravel() for genes in identity.sex_genes(names)
        )
        keys = {"donor": cells.donor[drawn.chosen], "condition": cells.condition[drawn.chosen]}
        rows = (
            pd.DataFrame(keys | {"xist": xist, "y": y})
            .groupby(list(keys), observed=True, as_index=False)
            .sum()
        )
        shown = identity.expressed_sex(rows["xist"].to_numpy(), rows["y"].to_numpy())
        identity.check_expressed_pairing(rows.assign(expressed_sex=shown))


def _strata(cells: Cells, chosen: Ints) -> tuple[Ints, Floats]:
    """Cross the donors with each set of labels while strata stay large enough; the rest become columns."""
    stratum = pd.factorize(cells.donor.codes[chosen])[0]
    columns: list[Floats] = [np.zeros((len(chosen), 0))]
    for values in cells.adjustments.values():
        if isinstance(values, pd.Categorical):
            crossed = pd.factorize(stratum * len(values.categories) + values.codes[chosen])[0]
            if (crossed.max() + 1) * _CELLS_PER_STRATUM <= len(chosen):
                stratum = crossed
                continue
        columns.append(as_columns(values[chosen]))
    covariates = np.hstack(columns)
    if 2 * (stratum.max() + 1 + 2 * covariates.shape[1]) > len(chosen):
        raise InputError(
            f"{plural(int(stratum.max()) + 1, 'donor')} and the batches leave too little of "
            f"{len(chosen):,} cells to search. Check --donor and --batch, or raise --fit-cells."
        )
    return stratum, covariates
