"""Scoring any cells, one block at a time and without their labels."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.design.labels import select_cells
from genewinnow.errors import InputError, listing, option, plural
from genewinnow.genes import GeneNames, Pairing, describe_matches, names_of, pair_genes, require_matches
from genewinnow.io.folder import result_folder
from genewinnow.io.sources import PathLike
from genewinnow.io.tables import write_table
from genewinnow.programs.anchors import Anchors
from genewinnow.programs.residuals import GeneScales, Normaliser, depth_basis, pearson, size_factors
from genewinnow.running.threads import parallel_map, spans

SCORES = "scores.tsv.gz"
LEAST_COVERAGE = 0.5
GOOD_COVERAGE = 0.9
_MOST_BEYOND_DEPTHS = 0.1
_CELLS_PER_TILE = 256
_DEPTH_SAMPLE = 1000
_ROUNDING = 1e-4
_HIGH_SHARE = 0.002  # of the fitted cells lie above a gene's ceiling
_FEWEST_HIGH = 3
_LEAST_SIZE = 0.05  # of the median fitted cell's
_FREE_COUNTS = 3  # above the ceiling, which a shallow cell passes by chance


def coverage(weights: Floats, found: Ints, programs: list[str]) -> Floats:
    """The share of each program's weight that lies on genes that were found. Too little is an error."""
    size = np.abs(weights)
    shares = 1 - size[found < 0].sum(axis=0) / np.maximum(size.sum(axis=0), 1e-30)
    if (shares < LEAST_COVERAGE).any():
        raise InputError(
            f"Less than half the weight of {listing(np.array(programs)[shares < LEAST_COVERAGE])} lies "
            "on genes of this data set. Give the counts of all genes, named as in the model."
        )
    return shares


@dataclass(frozen=True)
class Rates:
    """What standardises each gene's count per unit of size.

    A rate has the same mean at any depth, and so has a sum of rates. A Pearson residual has not: the same
    fold change is worth more in a deep cell.
    """

    mean: Floats
    sd: Floats
    ceiling: Floats  # keeps one absurd count from setting a donor's mean score
    least_size: float  # a smaller cell's rates are mostly noise, and are drawn toward the mean

    def standardise(self, counts: Floats, size: Floats, rows: Ints) -> Floats:
        """Genes × cells, of the genes at `rows`."""
        excess = _capped(counts, size, self.ceiling[rows]) - np.outer(self.mean[rows], size)
        return excess / np.outer(self.sd[rows], np.maximum(size, self.least_size))


def _capped(counts: Floats, size: Floats, ceiling: Floats) -> Floats:
    return np.minimum(counts, np.outer(ceiling, size) + _FREE_COUNTS)


def measure_rates(normaliser: Normaliser, genes: Ints, anchors: Anchors) -> tuple[Rates, Floats]:
    """The anchors' scales, and the factors that keep each score in standard deviations of its program."""
    sample = normaliser.sample
    size = normaliser.size
    rank = -max(_FEWEST_HIGH, int(_HIGH_SHARE * len(size)))
    mean, sd, ceiling = np.ones((3, len(genes)), np.float32)
    least_size = _LEAST_SIZE * float(np.median(size))
    divisor = np.maximum(size, least_size)
    weights = normaliser.cell_weights / normaliser.cell_weights.sum()

    def part_of_scores(span: slice) -> Floats:
        rows = anchors.genes[span]
        counts = sample.counts[genes[rows]].toarray()
        ceiling[rows] = np.partition(counts / size, rank, axis=1)[:, rank]
        counts = _capped(counts, size, ceiling[rows])
        mean[rows] = counts @ (1 / divisor) / (size / divisor).sum()
        rates = sample.centred((counts - np.outer(mean[rows], size)) / divisor)
        sd[rows] = np.sqrt(np.maximum(rates**2 @ weights, 1e-24))
        return (anchors.weights[rows] / sd[rows, None]).T @ rates

    scores = reduce(np.add, parallel_map(part_of_scores, normaliser.tiles(len(anchors.genes))))
    return Rates(mean, sd, ceiling, least_size), np.sqrt(anchors.score_variance / (scores**2 @ weights))


@dataclass(frozen=True)
class Transform:
    """Counts to standardised values of the fitted `genes`, which are positions among `names`.

    The values are `rates` for programs. For an autoencoder, and for the programs of an earlier release,
    they are the residuals of the fit.
    """

    names: GeneNames
    size_weights: Floats
    size_shares: Floats  # each gene's part in the average cell's size
    knots: Floats
    genes: Ints
    scales: GeneScales
    rates: Rates | None = None

    @classmethod
    def of(cls, names: GeneNames, normaliser: Normaliser, genes: Ints, scales: GeneScales) -> Transform:
        """What it takes to standardise other cells as a sample's were."""
        weights = normaliser.gene_weights
        shares = weights * normaliser.sample.totals
        return cls(names, weights, shares / shares.sum(), normaliser.knots, genes, scales)

    def _align(self, counts: Counts) -> tuple[Pairing, Floats]:
        """Where the model's genes are in `counts`, and the weight of each gene there in a cell's size."""
        present = names_of(counts)
        pairing = pair_genes(self.names, present)
        found = pairing.found
        require_matches(self.names, present, found, 1, "the model")
        found[np.isin(found, counts.unlisted)] = -1  # these read as zero, but were not measured
        if (share := self.size_shares[found >= 0].sum()) < 0.1:
            raise InputError(
                f"The data set's genes ({listing(counts.genes[:3])}) hold too few of the model's "
                f"({listing(self.names.names[:3])}). Give the counts of all genes, named alike."
            )
        weights = np.bincount(found[found >= 0], self.size_weights[found >= 0], len(counts.genes))
        return pairing, weights[pairing.added_to] / share

    def describe_match(self, counts: Counts) -> list[str]:
        """How the model's genes were found in `counts`."""
        pairing = self._align(counts)[0]
        matched = describe_matches(self.names, names_of(counts), pairing.found, pairing.ways, "the model")
        return [*matched, *pairing.notes]

    def share_beyond_depths(self, counts: Counts, cells: Ints) -> float:
        """The share of these cells, in a sample, that are shallower or deeper than any that was fitted."""
        weights = self._align(counts)[1]
        cells = np.sort(np.random.default_rng(0).permutation(cells)[:_DEPTH_SAMPLE])
        totals = np.concatenate(list(counts.map_blocks(lambda block: block.counts @ weights, cells)))
        logs = np.log(size_factors(totals[totals > 0]))
        is_beyond = (logs < self.knots[0] - _ROUNDING) | (logs > self.knots[-1] + _ROUNDING)
        return float(is_beyond.sum() / max(len(logs), 1))

    def reader(self, counts: Counts, rows: Ints) -> tuple[Callable[[Block], Floats], Ints]:
        """The function from a block to cells × some of the fitted genes, and where those are in `counts`.

        A gene that the data set lacks has the residual zero.
        """
        pairing, weights = self._align(counts)
        at = pairing.found[self.genes[rows]]
        scales = self.scales
        column = np.full(len(weights), -1)
        column[at[at >= 0]] = np.flatnonzero(at >= 0)
        column = column[pairing.added_to]
        knots = self.knots
        rates = self.rates

        def residuals(block: Block) -> Floats:
            dense, totals = block.dense(column, len(at), weights)
            size = size_factors(totals)
            for cells in spans(len(size), _CELLS_PER_TILE):
                if rates is not None:
                    values = rates.standardise(dense[cells].T, size[cells], rows)
                else:
                    mean = np.outer(scales.rate[rows], size[cells])
                    values = pearson(dense[cells].T - mean, mean, scales.dispersion[rows])
                    values -= scales.trend[rows].astype(float) @ depth_basis(size[cells], knots)
                    values /= scales.sd[rows, None]
                dense[cells] = values.T * (at >= 0)
            return dense

        return residuals, at

    def project(
        self,
        counts: Counts,
        cells: Ints,
        weights: Floats,
        programs: list[str],
        prepare: Callable[[Block], Block] | None = None,
    ) -> tuple[Floats, Floats]:
        """All cells × programs, NaN outside `cells` and for empty cells; and each program's coverage."""
        rows = np.flatnonzero(weights.any(axis=1))
        residuals, found = self.reader(counts, rows)
        shares = coverage(weights[rows], found, programs)
        used = weights[rows].astype(float) / shares

        def score(block: Block) -> tuple[Ints, Floats]:
            block = prepare(block) if prepare else block
            has_counts = np.diff(block.counts.indptr) > 0
            return block.cells[has_counts], (residuals(block) @ used)[has_counts]

        scores = np.full((len(counts.obs), weights.shape[1]), np.nan, np.float32)
        for positions, values in counts.map_blocks(score, cells, "Scoring cells"):
            scores[positions] = values
        return scores, shares


def score_table(cells: pd.Index, scores: Floats, programs: list[str]) -> pd.DataFrame:
    """`cell`, then a column for each program."""
    return pd.DataFrame({"cell": cells.astype(str).to_numpy(), **dict(zip(programs, scores.T, strict=True))})


def gene_rows(programs: Sequence[str], program: Ints, names: GeneNames, gene: Ints) -> pd.DataFrame:
    """`program`, `gene` and `symbol`, for pairs of positions."""
    columns = {"program": (programs, program), "gene": (names.names, gene), "symbol": (names.shown, gene)}
    table = pd.DataFrame({name: np.array(texts, object)[at] for name, (texts, at) in columns.items()})
    return table.astype(str)


def score_cells(
    counts: Counts, scaling: Transform, weights: Floats, programs: list[str], where: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for every cell, with a warning where the data lack genes, or residuals meet other depths."""
    cells = np.flatnonzero(select_cells(counts.obs, where))
    scores, shares = scaling.project(counts, cells, weights, programs)
    notes = [*counts.notes, *scaling.describe_match(counts)]
    if n_outside := len(scores) - len(cells):
        notes.append(f"Left without scores: {plural(n_outside, 'cell')} outside {option('where')}.")
    if programs and (n_empty := int(np.isnan(scores[cells, 0]).sum())):
        notes.append(f"Left without scores: {plural(n_empty, 'cell')} with no counts.")
    warn_of_low_coverage(shares, programs)
    shifts = programs and scaling.rates is None
    if shifts and (beyond := scaling.share_beyond_depths(counts, cells)) > _MOST_BEYOND_DEPTHS:
        warnings.warn(
            f"{beyond:.0%} of these cells are shallower or deeper than any that was fitted. "
            "Compare their scores with each other, and not with the fitted cells'.",
            stacklevel=3,
        )
    table = score_table(counts.obs.index, scores, programs)
    table.attrs["coverage"] = dict(zip(programs, shares.tolist(), strict=True))
    table.attrs["notes"] = notes
    return table


def warn_of_low_coverage(shares: Floats, programs: Sequence[str]) -> list[str]:
    """Warn where the data lack much of a program, and give the warning as a note."""
    low = [name for name, share in zip(programs, shares, strict=True) if share < GOOD_COVERAGE]
    if not low:
        return []
    note = f"Over a tenth of the weight of {listing(low)} lies on genes that these cells lack."
    warnings.warn(note, stacklevel=4)
    return [note]


def save_scores(
    scores: pd.DataFrame, folder: PathLike, fingerprint: str, warned: Sequence[str], overwrite: bool
) -> None:
    """Write a result folder of scores alone. `fingerprint` is that of the programs' own input."""
    record = {
        "command": "score",
        "programs": fingerprint,
        "coverage": scores.attrs["coverage"],
        "notes": [*scores.attrs["notes"], *warned],
    }
    with result_folder(Path(folder), record, overwrite) as draft:
        write_table(scores, draft / SCORES)
