"""From a screened reference to a described panel: the size, the choice, and the criteria."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.bulk.mixture.matched import Matched
from genewinnow.bulk.panel import build, choose
from genewinnow.bulk.panel.result import EXCLUDED, GIVEN, Panel
from genewinnow.bulk.search import criteria, strategies, validation
from genewinnow.bulk.search.pool import Choice, Knowledge, Pool, merged
from genewinnow.bulk.settings import SEARCHES, PanelSettings, ReferenceColumns
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, listing, plural
from genewinnow.running.progress import step


@dataclass(frozen=True)
class Request:
    """What is wanted beyond the settings. `given` genes are the panel."""

    given: Ints | None = None
    knowledge: Knowledge = field(default_factory=Knowledge)
    matched: Matched | None = None
    criteria: bool = False
    validate: bool = False


def make_panel(
    counts: Counts,
    screened: build.Screened,
    columns: ReferenceColumns,
    settings: PanelSettings,
    request: Request,
) -> Panel:
    """Choose and describe the panel. The default strategy is scored only on request, which keeps it quick."""
    pool, reference = Pool(screened, settings, request.knowledge), screened.reference
    size, checked = settings.size_for(len(reference.types)), None
    n_fixed = len(merged(request.knowledge.include, request.knowledge.seeds))
    _require_possible(pool, size, n_fixed)
    if request.validate and size < len(reference.types):
        raise InputError(
            f"--validate needs a gene for each of the {len(reference.types)} types. Raise --size."
        )
    if settings.auto_size or request.validate:
        most = min(size, max(len(pool.gated), len(reference.types))) if settings.auto_size else size
        sizes = validation.size_grid(len(reference.types), n_fixed, most) if settings.auto_size else [size]
        checked = validation.validate(counts, columns, pool, sizes, request.matched)
        size = checked.size
    with step("Choosing the panel"):
        choice = (
            Choice(request.given)
            if request.given is not None
            else strategies.choose_genes(pool, settings.strategy, size)
        )
    settings = replace(settings, size=size) if settings.auto_size else settings
    panel = build.describe_panel(
        counts, screened, choice.genes, columns, settings, pool.covariances(choice.genes)
    )
    panel = replace(
        panel,
        genes=_annotated(panel.genes, pool, choice),
        reference=pool.reference_for(choice.genes),
        front=choice.front,
        gene_sets=_set_table(pool, choice.genes),
        links=_link_table(pool, choice.genes),
        lineage=pool.tree if request.knowledge.lineage else {},
        is_given=request.given is not None,
        notes=(*panel.notes, *choice.notes, *_advice(pool, panel), *(checked.notes if checked else ())),
    )
    if checked:
        panel = replace(panel, sizes=checked.sizes, validation=checked.nested)
    if len(choice.genes) and (request.criteria or settings.strategy in SEARCHES):
        with step("Scoring the panel"):
            panel = _with_criteria(panel, pool)
    return panel


def _require_possible(pool: Pool, size: int, n_fixed: int) -> None:
    settings, known, names = pool.settings, pool.knowledge, pool.screened.names.names
    if len(both := np.intersect1d(merged(known.include, known.seeds), known.exclude)):
        raise InputError(
            f"{listing(names[gene] for gene in both)} cannot be both in the panel and in --exclude."
        )
    if n_fixed > size:
        raise InputError(
            f"--include and --seed-genes name {n_fixed:,} genes, and the panel has {size:,}. Raise --size."
        )
    if known.lineage:
        _ = pool.tree  # a fault in it must not pass for one of a fold
    if settings.strategy in SEARCHES and size > criteria.MOST_SCORED:
        raise InputError(
            f"--strategy {settings.strategy} chooses at most {criteria.MOST_SCORED:,} genes, "
            f"not {size:,}. Lower --size."
        )
    if pool.screened.is_sorted and (len(known.seeds) or settings.search.network):
        raise InputError(
            "--seed-genes and --network need single cells, which sorted profiles lack. Leave them out."
        )


def _advice(pool: Pool, panel: Panel) -> list[str]:
    notes, strategy = [], pool.settings.strategy
    parents = pool.knowledge.lineage
    if parents and (unnamed := [name for name in panel.reference.types if name not in parents]):
        notes.append(
            f"--lineage gives no parent for {listing(unnamed)}. A table's first row is taken as its header."
        )
    if parents and not pool.settings.uses_lineage:
        option = "--criterion D" if strategy == "information" else f"--strategy {strategy}"
        notes.append(f"{option} does not aim at the lineages; the tree gives their fractions.")
    if strategy == "information" and panel.alike and not pool.settings.search.sees_covariance:
        notes.append(
            "Types with the same means may still differ in covariance. That shows only in samples of few "
            "cells with no platform error; for those, give --platform-spread 0 and --bulk-cells."
        )
    return notes


def _joined(lists: dict[str, Ints], n_genes: int) -> np.ndarray:
    """For each gene, the names of the lists that hold it."""
    names = np.full(n_genes, "", dtype=object)
    for name, genes in lists.items():
        names[genes] = [f"{held}; {name}" if held else name for held in names[genes]]
    return names


def _annotated(genes: pd.DataFrame, pool: Pool, choice: Choice) -> pd.DataFrame:
    known, genes = pool.knowledge, genes.copy()
    genes.loc[np.intersect1d(known.exclude, pool.screened.table.index), "reason"] = EXCLUDED
    if proposed := ({"user": known.include} if len(known.include) else {}) | choice.proposed:
        genes["proposed_by"] = _joined(proposed, len(genes))
    if known.gene_sets:
        genes["gene_sets"] = _joined(known.gene_sets, len(genes))
    return genes


def _set_table(pool: Pool, chosen: Ints) -> pd.DataFrame:
    names = pool.screened.names.names
    records = [
        {
            "gene_set": name,
            "n_genes": len(members),
            "n_passed": np.isin(members, pool.gated).sum(),
            "n_selected": np.isin(members, chosen).sum(),
            "selected": ",".join(names[gene] for gene in chosen[np.isin(chosen, members)]),
        }
        for name, members in pool.knowledge.gene_sets.items()
    ]
    return pd.DataFrame(records)


def _link_table(pool: Pool, chosen: Ints) -> pd.DataFrame:
    if not len(pool.links):
        return pd.DataFrame()
    names = np.array(pool.screened.names.names, dtype=object)
    table = pd.DataFrame(names[pool.links], columns=["gene", "other"])
    return table.assign(selected=np.isin(pool.links, chosen).all(axis=1))


def _with_criteria(panel: Panel, pool: Pool) -> Panel:
    """Score the panel, and as many plain markers beside it, since those owe nothing to the model."""
    if len(panel.chosen) > criteria.MOST_SCORED:
        note = f"Criteria are given for up to {plural(criteria.MOST_SCORED, 'gene')}, so this panel has none."
        return replace(panel, notes=(*panel.notes, note))
    name = GIVEN if panel.is_given else panel.settings.strategy
    scored = {name: criteria.score_genes(pool, panel.chosen)}
    markers = choose.markers(pool.screened.reference, pool.gated, len(panel.chosen))
    if name != validation.MODEL_FREE and len(markers):
        scored[validation.MODEL_FREE] = criteria.score_genes(pool, markers)
    return replace(
        panel,
        criteria=pd.DataFrame([{"panel": name, **own.summary} for name, own in scored.items()]),
        separation=scored[name].pairs,
        fraction_covariance={name: own.covariance for name, own in scored.items()},
    )
