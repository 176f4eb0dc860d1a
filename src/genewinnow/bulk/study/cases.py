"""One replicate's material: a reference, bulks of its own donors, and bulks of donors that it lacks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.reference.cells import draw_by_type, read_reference
from genewinnow.bulk.search.model import composition_grid
from genewinnow.bulk.search.pool import READS_PER_GENE, Pool
from genewinnow.bulk.search.validation import FEWEST_CELLS, deal_folds, platform_ratios
from genewinnow.bulk.settings import ReferenceColumns
from genewinnow.bulk.study.design import Scenario
from genewinnow.bulk.study.settings import REGIMES, StudySettings
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, listing, option, plural
from genewinnow.simulate import screening
from genewinnow.stats.matrices import membership

COLUMNS = ReferenceColumns("cell_type", "donor", exact_labels=True)
OUTER_FOLDS = 4
_FEWEST_OF_A_TYPE = 20  # fewer leave no profile once the outer and an inner fold are held out


@dataclass(frozen=True)
class Samples:
    """Bulk reads (genes × samples), the true fractions by type, and each sample's kind of composition."""

    values: Floats
    fractions: pd.DataFrame
    kinds: np.ndarray


class Case(Protocol):
    """`counts` is the reference, and `ratio` each gene's ratio of bulk to reference."""

    @property
    def counts(self) -> Counts: ...
    @property
    def ratio(self) -> Floats: ...
    @property
    def is_discordant(self) -> Mask: ...

    def samples(self, types: tuple[str, ...], held: Ints | None, rng: np.random.Generator) -> Samples:
        """Bulks of these types that match the reference's `held` cells, or else bulks of other donors."""

    def classes(self, plain: Pool, gated: Pool) -> np.ndarray:
        """Each gene's class, or ''. The pools are without and with the presence gate."""


@dataclass(frozen=True)
class SimulatedCase:
    """A tissue whose genes' classes are known."""

    tissue: screening.ClassedTissue
    donors: dict[str, Floats]
    counts: Counts
    is_discordant: Mask
    bulk_cells: int

    @classmethod
    def draw(cls, study: StudySettings, scenario: Scenario, rng: np.random.Generator) -> SimulatedCase:
        has_twins = scenario.regime == REGIMES[1]
        tissue = screening.ClassedTissue.draw(
            has_twins, scenario.discordant, rng, study.gene_scale, study.n_types
        )
        is_discordant = tissue.ratio != 1
        of_platform = platform_ratios(study.platform_spread, len(tissue.ratio), rng)
        tissue = replace(tissue, ratio=tissue.ratio * of_platform)
        donors = [tissue.donor(rng) for _ in range(study.n_donors)]
        counts = tissue.counts(
            np.array(study.cells_of_types(scenario.n_cells, scenario.imbalance)), rng, donors
        )
        named = dict(zip(counts.obs["donor"].unique(), donors, strict=True))
        return cls(tissue, named, counts, is_discordant, study.bulk_cells)

    @property
    def ratio(self) -> Floats:
        return self.tissue.ratio

    def samples(self, types: tuple[str, ...], held: Ints | None, rng: np.random.Generator) -> Samples:
        kinds, grid = composition_grid(self.tissue.means)
        names = [None] if held is None else self.counts.obs["donor"].iloc[held].unique()
        values, truth = self.tissue.bulk(
            grid, self.bulk_cells, rng, [self.donors.get(str(name)) for name in names]
        )
        return Samples(values, pd.DataFrame(truth, columns=self.tissue.types)[list(types)], np.array(kinds))

    def classes(self, _plain: Pool, _gated: Pool) -> np.ndarray:
        return self.tissue.classes


@dataclass(frozen=True)
class OwnReference:
    """A bounded sample of the user's cells, in memory, with the columns of `COLUMNS`."""

    counts: Counts
    notes: tuple[str, ...]

    @classmethod
    def read(cls, counts: Counts, columns: ReferenceColumns, study: StudySettings) -> OwnReference:
        cells = read_reference(counts.obs, columns).without_rare_types(_FEWEST_OF_A_TYPE)
        most = -(-max(study.cells_per_type) * OUTER_FOLDS // (OUTER_FOLDS - 1))
        rng = np.random.default_rng(study.seed)
        drawn = np.sort(draw_by_type(cells.cell_type.codes, cells.donor.codes, most, rng))
        blocks = counts.map_blocks(lambda block: block.counts, cells.cells[drawn])
        matrix = sparse.vstack(list(blocks), format="csr")
        labels = {"cell_type": cells.cell_type[drawn], "donor": cells.donor[drawn]}
        obs = pd.DataFrame(labels, counts.obs.index[cells.cells[drawn]])
        sample = replace(counts, matrix=matrix, obs=obs, audit=None)
        n_donors = len(cells.donor.categories)
        notes = [
            f"The study drew on {plural(len(drawn), 'cell')} of {plural(n_donors, 'donor')} and "
            f"{len(cells.cell_type.categories)} types: {listing(cells.cell_type.categories, 30)}.",
            *counts.notes,
            *cells.samples.notes,
            *_folds(sample, study.seed)[1],
        ]
        return cls(sample, tuple(notes))

    def imbalance(self, most: int) -> float:
        """The commonest type's cells over the rarest's, in a training set with at most `most` of each."""
        numbers = np.minimum(self.counts.obs["cell_type"].value_counts() * (1 - 1 / OUTER_FOLDS), most)
        return round(float(numbers.max() / numbers.min()), 1)

    def case(
        self, study: StudySettings, scenario: Scenario, replicate: int, rng: np.random.Generator
    ) -> OwnCase:
        """Replicates hold out each fold in turn, and then the donors are dealt anew."""
        n_folds = _folds(self.counts, study.seed)[0].max() + 1
        deal, turn = divmod(replicate, n_folds)
        is_held = _folds(self.counts, study.seed + deal)[0] == turn
        rest = np.flatnonzero(~is_held)
        kinds, donors = (self.counts.obs[name].cat.codes.to_numpy()[rest] for name in ("cell_type", "donor"))
        kept = rest[np.sort(draw_by_type(kinds, donors, scenario.n_cells, rng))]
        n_genes = len(self.counts.genes)
        is_off = rng.random(n_genes) < scenario.discordant
        ratio = platform_ratios(study.platform_spread, n_genes, rng)
        ratio[is_off] *= screening.discordant_ratios(int(is_off.sum()), rng)
        others = _some(self.counts, np.flatnonzero(is_held))
        return OwnCase(_some(self.counts, kept), others, ratio, is_off, study.bulk_cells)


def _folds(counts: Counts, seed: int) -> tuple[Ints, tuple[str, ...]]:
    try:
        return deal_folds(read_reference(counts.obs, COLUMNS), OUTER_FOLDS, seed)
    except InputError as error:
        raise InputError(
            "The study holds out donors, so it needs two cell types that several donors have. "
            f"Check {option('donor')}, or leave it out to hold out cells."
        ) from error


def _some(counts: Counts, cells: Ints) -> Counts:
    return replace(counts, matrix=counts.matrix[cells], obs=counts.obs.iloc[cells])


@dataclass(frozen=True)
class OwnCase:
    """The user's cells, with the `others` held out. Bulks are sums of cells drawn with replacement."""

    counts: Counts
    others: Counts
    ratio: Floats
    is_discordant: Mask
    bulk_cells: int

    def samples(self, types: tuple[str, ...], held: Ints | None, rng: np.random.Generator) -> Samples:
        source = self.others if held is None else _some(self.counts, held)
        source = _some(source, np.flatnonzero(source.obs["cell_type"].isin(types)))
        kind, there = pd.factorize(source.obs["cell_type"].astype(str), sort=True)
        if len(there) < 2:
            raise InputError(
                "Some held-out donors share fewer than two cell types with the others, so no bulk can be "
                f"mixed. Choose other donors with {option('where')}, or leave out {option('donor')} to hold "
                "out cells."
            )
        donor = pd.factorize(source.obs["donor"])[0]
        kinds, grid = composition_grid((membership(kind) @ source.matrix).toarray().T + 1e-9)
        numbers = screening.whole_cells(grid, self.bulk_cells)
        times = np.zeros((len(grid), len(kind)))
        for (sample, index), count in np.ndenumerate(numbers):
            cells = np.flatnonzero(kind == index)
            own = cells[donor[cells] == sample % (donor.max() + 1)]
            cells = own if len(own) >= FEWEST_CELLS else cells
            times[sample, cells] = rng.multinomial(count, np.full(len(cells), 1 / len(cells)))
        sums = times @ source.matrix
        reads = rng.poisson(READS_PER_GENE * self.ratio * sums / sums.mean(axis=1, keepdims=True))
        truth = pd.DataFrame(numbers / self.bulk_cells, columns=there).reindex(columns=types, fill_value=0.0)
        return Samples(reads.T.astype(float), truth, np.array(kinds))

    def classes(self, plain: Pool, gated: Pool) -> np.ndarray:
        """Real genes have no known class, so each is classed by what the reference's cells show."""
        classes = np.full(len(self.ratio), "", dtype=object)
        classes[plain.present] = screening.NOISE
        classes[gated.links.ravel()] = screening.COVARIANCE
        classes[plain.gated] = screening.MARKER
        classes[np.setdiff1d(plain.gated, gated.present)] = screening.PERFECT
        classes[plain.gated[self.is_discordant[plain.gated]]] = screening.DISCORDANT
        return classes
