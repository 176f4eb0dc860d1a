"""The genes that a strategy may choose from, and what the strategies share about them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel import choose
from genewinnow.bulk.panel.build import Screened
from genewinnow.bulk.reference.covariance import Covariances
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.search import lineage, network
from genewinnow.bulk.search.model import BulkModel, composition_grid
from genewinnow.bulk.settings import PanelSettings
from genewinnow.cached import cached_property

READS_PER_GENE = 1000  # in a bulk sample, on average
_LEAST_NOISE = 0.001  # relative variance of a measurement, even with no platform error
# Background RNA makes weak genes stray further. At this share of the mean level, their variance doubles.
_WEAK = 0.08
_MOST_IN_NETWORK = 4000


def _no_genes() -> Ints:
    return np.empty(0, dtype=int)


@dataclass(frozen=True)
class Knowledge:
    """What the user knows. Genes are positions in the input, and `lineage` gives each name's parent."""

    include: Ints = field(default_factory=_no_genes)
    exclude: Ints = field(default_factory=_no_genes)
    seeds: Ints = field(default_factory=_no_genes)
    gene_sets: dict[str, Ints] = field(default_factory=dict)
    lineage: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    """A panel's genes in the order chosen, the Pareto front if there was one, and who proposed what."""

    genes: Ints
    front: pd.DataFrame = field(default_factory=pd.DataFrame)
    proposed: dict[str, Ints] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    why_fewer: str = ""  # if the strategy itself stops short of the size
    is_given: bool = False
    places: dict[str, Ints] = field(default_factory=dict)  # the panels of a front that go to validation


def merged(*lists: Ints) -> Ints:
    """The genes of several lists in order, each once."""
    return pd.unique(np.concatenate(lists).astype(int))


def in_rounds(lists: Collection[Ints]) -> Ints:
    """The genes of several lists, each once: every list's first, then every list's second, and so on."""
    turn = np.concatenate([np.arange(len(genes)) for genes in lists])
    return merged(np.concatenate(list(lists))[np.argsort(turn, kind="stable")])


@dataclass(frozen=True)
class Pool:
    """A screened reference with the user's knowledge. Costly parts are worked out once, on first use."""

    screened: Screened
    settings: PanelSettings
    knowledge: Knowledge = field(default_factory=Knowledge)
    _models: dict[bytes, BulkModel] = field(default_factory=dict)

    @cached_property
    def present(self) -> Ints:
        """The genes that passed the filters."""
        return np.setdiff1d(self.screened.table.index, self.knowledge.exclude)

    @cached_property
    def gated(self) -> Ints:
        """Those of them that differ between types."""
        return np.setdiff1d(self.screened.candidates, self.knowledge.exclude)

    @cached_property
    def fixed(self) -> Ints:
        """The genes that the user wants in the panel."""
        return merged(self.knowledge.include, self.knowledge.seeds)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The number of genes that tell each pair of types apart."""
        return choose.distinct_genes(self.screened.reference, self.screened.table.index.to_numpy())

    @cached_property
    def tree(self) -> dict[str, str]:
        types = self.screened.reference.types
        return lineage.complete_tree(self.knowledge.lineage, self.screened.cells.all_types, types)

    @cached_property
    def grid(self) -> tuple[list[str], Floats]:
        return composition_grid(self.screened.reference.profile)

    def markers(self, size: int) -> Ints:
        """Each type's best markers in turn, or with a tree, each branch's."""
        reference = self.screened.reference
        if not self.knowledge.lineage:
            return choose.markers(reference, self.gated, size)
        return self.gated[choose.in_turns(lineage.branch_scores(reference, self.gated, self.tree), size)]

    def by_effect_size(self, size: int) -> Ints:
        return choose.by_effect_size(
            self.screened.table["effect_size"][self.gated].to_numpy(), self.gated, size
        )

    @cached_property
    def links(self) -> Ints:
        """The pairs whose correlation differs between types, if the settings call for them."""
        if not (self.settings.search.network or self.settings.search.sees_covariance):
            return np.empty((0, 2), dtype=int)
        # Counting noise hides the correlations of rare genes, so those give way first.
        order = np.argsort(-self.screened.reference.totals[self.present], kind="stable")
        return network.differing_links(self.screened.sample, np.sort(self.present[order[:_MOST_IN_NETWORK]]))

    @cached_property
    def proposed(self) -> dict[str, Ints]:
        """Candidates that need not pass the gate: seeds with their Markov boundaries, and linked genes."""
        found = {}
        seeds = self.knowledge.seeds
        if len(seeds):
            genes = merged(seeds, self.present)
            grown = [seeds]
            highest = self.screened.reference.profile[seeds].argmax(axis=1)
            for kind in np.unique(highest):
                residuals = network.standard_residuals(self.screened.sample, genes, kind)
                grown += [
                    genes[network.markov_boundary(residuals, int(at))]
                    for at in np.flatnonzero(highest == kind)
                ]
            found["seed genes"] = merged(*grown)
        if self.settings.search.network:
            found["network"] = merged(self.links.ravel())
        return found

    def covariances(self, genes: Ints) -> Covariances:
        """The genes' covariances, with their links."""
        plain = self.screened.covariances(genes)
        links = network.links_among(self.links, genes)
        sample = self.screened.sample
        if not len(links):
            return plain
        counts = sample.dense(genes)
        of_type = sample.cell_type == np.arange(len(plain.within))[:, None]
        within = tuple(
            network.with_links(part, counts[cells], sample.donor[cells], links)
            for part, cells in zip(plain.within, of_type, strict=True)
        )
        return replace(plain, within=within)

    @cached_property
    def _fused(self) -> Reference:
        """The reference with one profile for the types that no gene tells apart."""
        reference = self.screened.reference
        n_types = len(reference.types)
        alike = np.zeros((n_types, n_types))
        alike[np.triu_indices(n_types, 1)] = self.pairs["n_distinct"] < choose.FEWEST_DISTINCT
        group = sparse.csgraph.connected_components(sparse.csr_matrix(alike), directed=False)[1]
        together = (group[:, None] == group) * reference.n_cells[:, None]
        return replace(reference, profile=reference.profile @ (together / together.sum(axis=0)))

    def reference_for(self, genes: Ints) -> Reference:
        """What a solver should take. Chance differences in alike types' means would drown the links."""
        uses_links = self.settings.search.sees_covariance and len(network.links_among(self.links, genes))
        return self._fused if uses_links else self.screened.reference

    @cached_property
    def _real_means(self) -> Floats:
        """The means without the differences that are only noise, which a search would seek out."""
        reference = self._fused
        flat = np.setdiff1d(self.screened.table.index, self.screened.candidates)
        profile = reference.profile.copy()
        profile[flat] = np.average(profile[flat], axis=1, weights=reference.n_cells)[:, None]
        return profile * reference.rna_content

    def model(self, genes: Ints) -> BulkModel:
        """The model of a bulk sample on these genes."""
        if (key := genes.tobytes()) not in self._models:
            reference = self.screened.reference
            search = self.settings.search
            mean = self._real_means[genes]
            self._models[key] = BulkModel(
                mean,
                self.covariances(genes),
                search.bulk_cells,
                _LEAST_NOISE,
                READS_PER_GENE / reference.mean.mean(),
                reference.error[genes] * mean**2,
                ratio_variance=search.platform_spread**2,
                background=_WEAK * reference.mean.mean(),
            )
        return self._models[key]
