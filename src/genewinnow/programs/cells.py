"""The cells that take part, their labels, and the bounded sample on which programs are fitted."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts, why_barred
from genewinnow.counts.sums import require_few_sums, sum_blocks
from genewinnow.design import identity, labels
from genewinnow.design.labels import Caller
from genewinnow.design.layout import code
from genewinnow.design.limits import require_shared_donors
from genewinnow.design.roles import adjusting_options
from genewinnow.design.samples import Samples, read_samples
from genewinnow.design.variables import Variable, read_variable, standardise, without_redundant
from genewinnow.errors import InputError, listing, option, plural
from genewinnow.genes import MITOCHONDRIAL, RIBOSOMAL, GeneNames
from genewinnow.programs.ordering import by_gene, content_keys, draw_by_name
from genewinnow.programs.residuals import StratifiedCounts, level_depths
from genewinnow.programs.settings import ProgramColumns
from genewinnow.status import TESTED, not_of_kind, of_kind

FEWEST_CELLS = 50
_FEWEST_GENES = 10
_CELLS_PER_STRATUM = 8
_FEWEST_DETECTED = 5
_LEAST_DETECTED_SHARE = 1 / 400
_HOUSEKEEPING = re.compile(f"{MITOCHONDRIAL}|{RIBOSOMAL}", re.IGNORECASE)
CALLER = Caller(guesses_control=True)


@dataclass(frozen=True)
class Cells:
    """The design, and the labels of the cells at `used`. The fit removes the effects of `adjustments`.

    `compared` is the design of the test of activity, which leaves out cells that have no type.
    """

    samples: Samples
    compared: Samples
    used: Ints
    donor: pd.Categorical
    condition: pd.Categorical
    adjustments: dict[str, Variable]
    notes: tuple[str, ...]


def read_cells(counts: Counts, columns: ProgramColumns, fewest: int = FEWEST_CELLS) -> Cells:
    """Read the design, and drop the cells that have no counts."""
    question = columns.question()
    samples = compared = read_samples(counts.obs, question, CALLER)
    if question.cell_type:  # types only divide the comparison, so the search must not depend on them
        samples = read_samples(counts.obs, replace(question, cell_type=None), CALLER)
    empty = counts.map_blocks(lambda block: block.cells[np.diff(block.counts.indptr) == 0], samples.used)
    samples = samples.without(np.concatenate(list(empty)), "with no counts")
    used = samples.used
    compared = replace(compared, group=np.where(samples.group >= 0, compared.group, -1))
    if len(used) < fewest:
        raise InputError(
            f"Programs need at least {fewest} cells with counts and labels, and there are {len(used)}. "
            f"Loosen {option('where')}, or add cells."
        )
    donor = samples.labels_of("donor")
    require_shared_donors(len(donor.categories), len(used), columns.donor or columns.sample)

    # The design's own adjustments lack the formula's terms and random batches, which the fit removes too.
    roles = adjusting_options(columns.covariates, columns.batches)
    table = labels.columns(counts.obs, roles).iloc[used]
    variables = {
        name: read_variable(table, name, role, donor, [], CALLER, columns.exact_labels)
        for name, role in roles.items()
    }
    notes = [*of_kind(compared.notes, "design"), *not_of_kind(samples.notes, "design"), *counts.notes]
    if question.condition and (n_untyped := len(used) - len(compared.used)):
        notes.append(
            f"The comparison of activity leaves out {plural(n_untyped, 'cell')} with no value in "
            f"'{question.cell_type}'. The search and the scores include them."
        )
    adjustments = without_redundant(variables, notes)
    return Cells(samples, compared, used, donor, samples.labels_of("condition"), adjustments, tuple(notes))


@dataclass(frozen=True)
class Subsample:
    """The sample, whose cells are at `chosen` among those used, and what each gene looks like in it.

    Its cells, and the genes that it names, are in an order that does not depend on the input's.
    """

    sample: StratifiedCounts
    chosen: Ints
    gene_status: pd.Categorical
    overdispersion: Floats
    gene_order: Ints
    fingerprint: str
    notes: tuple[str, ...]

    @property
    def tested(self) -> Ints:
        return self.gene_order[(self.gene_status == TESTED)[self.gene_order]]

    def variable_genes(self, names: GeneNames, most: int) -> tuple[Ints, Floats]:
        """The genes to search for programs, and each gene's first weight in a cell's size.

        Ribosomal protein and mitochondrial genes are in neither: they are so deeply counted that they
        would stand in for any program that moves them a little.
        """
        left_out = np.array([bool(_HOUSEKEEPING.fullmatch(symbol)) for symbol in names.symbols])
        left_out &= (~left_out[self.tested]).sum() >= _FEWEST_GENES
        candidates = self.tested[~left_out[self.tested]]
        order = np.argsort(-self.overdispersion[candidates], kind="stable")
        return candidates[order[:most]], ~left_out / self.overdispersion


def draw_sample(counts: Counts, cells: Cells, most: int) -> Subsample:
    """Read at most `most` cells, drawn evenly from the donors."""
    chosen = draw_by_name(counts.obs.index[cells.used], cells.donor.codes, most)
    positions = cells.used[chosen]
    stratum, covariates = _strata(cells, chosen)
    require_few_sums(stratum.max() + 1, len(counts.genes))
    blocks = list(counts.map_blocks(lambda block: block, positions, "Sampling cells"))
    group = np.full(len(counts.obs), -1)
    group[positions] = stratum
    sums = sum_blocks(blocks, group, len(counts.genes))
    fingerprint = sums.fingerprint()
    notes = []
    factors = np.ones(len(group), np.float32)
    factors[positions] = level_depths(sums.depth[positions], stratum)
    if len(outliers := np.flatnonzero(factors[positions] < 1)):
        blocks = [Block(b.counts.multiply(factors[b.cells, None]).tocsr(), b.cells) for b in blocks]
        sums = sum_blocks(blocks, group, len(counts.genes))
        names = listing(counts.obs.index[positions[outliers]], 3)
        notes.append(
            f"Scaled down for the fit, being far deeper than the rest: cell {names}. Check the counts."
        )
    matrices = [block.counts for block in blocks]
    cell_keys, gene_keys = content_keys(matrices)
    order = np.argsort(cell_keys, kind="stable")
    donor = pd.factorize(cells.donor.codes[chosen][order])[0]
    order = order[np.lexsort((pd.factorize(stratum[order])[0], donor))]
    stratum[order] = pd.factorize(stratum[order])[0]
    matrix = by_gene(matrices, order)
    detected = np.diff(matrix.indptr)
    fewest = max(_FEWEST_DETECTED, int(len(chosen) * _LEAST_DETECTED_SHARE))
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
    overdispersion = sums.overdispersion(np.arange(stratum.max() + 1)).astype(np.float32).astype(float)
    sample = StratifiedCounts(matrix, stratum[order], covariates[order], sums.counts.sum(axis=0))
    gene_order = np.lexsort((gene_keys, -detected))
    return Subsample(
        sample, chosen[order], pd.Categorical(status), overdispersion, gene_order, fingerprint, tuple(notes)
    )


def check_expressed_pairing(cells: Cells, subsample: Subsample, names: GeneNames) -> None:
    """Refuse a pairing that the sample's XIST and Y genes contradict."""
    rows = cells.samples.rows
    row = cells.samples.group[cells.used[subsample.chosen]]
    xist, y = (
        np.bincount(row, np.ravel(subsample.sample.counts[genes].sum(axis=0)), len(rows)).astype(float)
        for genes in identity.sex_genes(names)
    )
    identity.check_expressed_pairing(rows.assign(expressed_sex=identity.expressed_sex(xist, y)))


def _strata(cells: Cells, chosen: Ints) -> tuple[Ints, Floats]:
    """Cross the donors with each set of labels while strata stay large enough; the rest become columns."""
    stratum = pd.factorize(cells.donor.codes[chosen])[0]
    columns: list[Floats] = [np.zeros((len(chosen), 0))]
    for values in cells.adjustments.values():
        if isinstance(values, pd.Categorical):
            crossed = pd.factorize(stratum * len(values.categories) + values.codes[chosen])[0]
            if (crossed.max() + 1) * _CELLS_PER_STRATUM <= len(chosen):
                stratum = crossed
            else:
                columns.append(code(values[chosen]))
        else:
            columns.append(standardise(values[chosen])[:, None])
    covariates = np.hstack(columns)
    if 2 * (stratum.max() + 1 + 2 * covariates.shape[1]) > len(chosen):
        raise InputError(
            f"{plural(int(stratum.max()) + 1, 'donor')} and the batches leave too little of "
            f"{len(chosen):,} cells to search. Check {option('donor')} and {option('batch')}, or raise "
            f"{option('fit_cells')}."
        )
    return stratum, covariates
