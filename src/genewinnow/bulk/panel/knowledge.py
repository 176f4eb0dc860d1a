"""What users say of genes and types, read before the screen and matched to the reference after it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.bulk.mixture.matched import Matched, match_donors
from genewinnow.bulk.panel.build import Screened, find_genes
from genewinnow.bulk.search.criteria import MOST_SCORED
from genewinnow.bulk.search.pool import Knowledge, Pool
from genewinnow.bulk.settings import PANEL_OPTIONS, STRATEGY_METHODS, PanelSettings, SearchSettings
from genewinnow.errors import InputError, listing, option
from genewinnow.genes import describe_list, match_sets
from genewinnow.io.bulk import read_bulk
from genewinnow.io.gene_sets import GeneSets, read_gene_list, read_gene_sets
from genewinnow.io.metadata import Lineage, read_lineage
from genewinnow.io.sources import PathLike

GeneList = Iterable[str] | PathLike | None


@dataclass(frozen=True)
class GivenLists:
    """The user's lists, still as names."""

    include: list[str]
    exclude: list[str]
    seeds: list[str]
    gene_sets: dict[str, dict[str, float]]
    lineage: dict[str, str]

    @classmethod
    def read(
        cls,
        include: GeneList,
        exclude: GeneList,
        seeds: GeneList,
        sets: GeneSets | None,
        lineage: Lineage | None,
    ) -> GivenLists:
        """Read each from its file, or take it as given."""

        def listed(genes: GeneList) -> list[str]:
            return [] if genes is None else read_gene_list(genes)

        parents = {} if lineage is None else read_lineage(lineage)
        return cls(listed(include), listed(exclude), listed(seeds), read_gene_sets(sets), parents)

    def require_used(self, settings: PanelSettings, is_given: bool, validate: bool) -> None:
        """Refuse an option that would change nothing."""
        search = settings.search
        strategy = settings.strategy
        choosing = {
            option("size"): settings.size or settings.auto_size,
            option("strategy"): strategy != PanelSettings.strategy,
            option("include"): self.include,
            option("exclude"): self.exclude,
            option("seed_genes"): self.seeds,
            option("cover"): search.cover,
            option("validate"): validate,
        }
        for name, value in choosing.items():
            if is_given and value:
                raise InputError(
                    f"{option('genes')} fixes the panel, so it cannot have a {name} too. Leave one out."
                )
        changes = {
            "seed_genes": self.seeds,
            "network": search.network and not is_given,
            "criterion": search.criterion != SearchSettings.criterion,
            "generator": search.generator != SearchSettings.generator,
        }
        for name, is_set in changes.items():
            if is_set and name in settings.method.refuses:
                others = [other.name for other in STRATEGY_METHODS.values() if name not in other.refuses]
                raise InputError(
                    f"{option(name) if name in PANEL_OPTIONS else name} does nothing for "
                    f"{option('strategy', strategy)}. Use one of {listing(others)}."
                )
        if "size" in settings.method.refuses and choosing[option("size")]:
            raise InputError(
                f"{option('strategy', strategy)} keeps every gene that passes the filters. "
                f"Leave out {option('size')}."
            )
        if search.cover and not self.gene_sets:
            raise InputError(f"{option('cover')} needs {option('gene_sets')} to cover.")

    def located(self, screened: Screened) -> tuple[Knowledge, list[str]]:
        """The lists as positions, and notes on the match. Excluding a gene that is not there is no fault."""
        names = screened.names
        # Every gene that bears an excluded name goes, not only the first.
        excluded, said = match_sets({"": self.exclude} if self.exclude else {}, names, option("exclude"), 1)
        sets, notes = match_sets(self.gene_sets, names)
        knowledge = Knowledge(
            find_genes(screened, self.include, option("include")),
            excluded.get("", np.empty(0, dtype=int)),
            find_genes(screened, self.seeds, option("seed_genes")),
            sets,
            self.lineage,
        )
        included = describe_list(self.include, names, option("include"))
        seeds = describe_list(self.seeds, names, option("seed_genes"))
        return knowledge, [*included, *seeds, *said, *notes]


def read_matched(source: pd.DataFrame | PathLike, screened: Screened) -> Matched:
    """Bulks that are named after the reference's donors."""
    if screened.is_sorted:
        raise InputError(
            f"{option('matched')} needs single cells, and the reference is of sorted profiles. Leave it out."
        )
    donors = list(screened.cells.donor.categories)
    return match_donors(read_bulk(source, screened.names), donors, screened.reference, None)


def require_possible(pool: Pool, size: int, validate: bool) -> None:
    """Refuse what cannot be had of this reference in a panel of this size."""
    settings = pool.settings
    known = pool.knowledge
    if len(both := np.intersect1d(pool.fixed, known.exclude)):
        names = listing(pool.screened.names.names[gene] for gene in both)
        raise InputError(f"{names} cannot be both in the panel and in {option('exclude')}.")
    if len(pool.fixed) > size:
        raise InputError(
            f"{option('include')} and {option('seed_genes')} name {len(pool.fixed):,} genes, and the panel "
            f"has {size:,}. Raise {option('size')}."
        )
    if known.lineage:
        _ = pool.tree  # a fault in it must not pass for one of a fold
    if settings.method.is_search and size > MOST_SCORED:
        raise InputError(
            f"{option('strategy', settings.strategy)} chooses at most {MOST_SCORED:,} genes, not {size:,}. "
            f"Lower {option('size')}."
        )
    if pool.screened.is_sorted and (len(known.seeds) or settings.search.network):
        raise InputError(
            f"{option('seed_genes')} and {option('network')} need single cells, which sorted profiles lack. "
            "Leave them out."
        )
    if validate and size < (n_types := len(pool.screened.reference.types)):
        raise InputError(
            f"{option('validate', True)} needs a gene for each of the {n_types} types. "
            f"Raise {option('size')}."
        )
