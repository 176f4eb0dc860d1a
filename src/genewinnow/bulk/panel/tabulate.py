"""A chosen panel's tables and notes, and the moments that deconvolution needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, placed
from genewinnow.bulk.panel import choose, order, refits
from genewinnow.bulk.panel.anova import specificity
from genewinnow.bulk.panel.build import Screened
from genewinnow.bulk.panel.result import EXCLUDED, GIVEN, Panel
from genewinnow.bulk.reference.covariance import spread_within
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.search import criteria
from genewinnow.bulk.search.pool import Choice, Pool
from genewinnow.bulk.search.validation import Validation
from genewinnow.bulk.settings import MARKERS, PanelSettings, ReferenceColumns
from genewinnow.counts.counts import Counts
from genewinnow.errors import listing, option, plural
from genewinnow.running.progress import step
from genewinnow.running.threads import parallel_map, spans
from genewinnow.status import TESTED, USED

_COMPARED_GENES = 300
_GENES_AT_ONCE = 1000
_NUMBERS = (
    "statistic padj effect_size pvalue nominal_pvalue f_statistic ss_between ss_within "
    "ms_between_equal ms_within_equal dispersion"
)


def describe_panel(
    counts: Counts,
    columns: ReferenceColumns,
    pool: Pool,
    choice: Choice,
    validated: Validation | None,
    with_criteria: bool,
) -> Panel:
    """Gather everything that is known of the panel."""
    screened = pool.screened
    reference = screened.reference
    rows = screened.rows
    chosen = choice.genes
    settings = pool.settings
    if validated and settings.auto_size:
        settings = replace(settings, size=validated.size)
    genes = _gene_columns(screened, chosen)
    if len(chosen) and not screened.is_sorted:
        genes |= _influence(counts, screened, chosen)
    notes = [*counts.notes, *screened.cells.samples.notes, *_size_notes(choice, reference, settings)]
    if screened.is_sorted:
        notes.append(
            "Sorted profiles do not show how much RNA a cell holds, "
            f"so fractions are shares of RNA unless `deconvolve` has {option('cell_sizes')}."
        )
    notes += [*choice.notes, *_advice(pool), *(validated.notes if validated else ())]
    scored = {}
    if with_criteria and len(chosen) > criteria.MOST_SCORED:
        most = plural(criteria.MOST_SCORED, "gene")
        notes.append(f"Criteria are given for up to {most}, so this panel has none.")
    elif with_criteria and len(chosen):
        scored = _score_beside_markers(pool, choice)
    return Panel(
        genes=pd.DataFrame(genes | _annotations(genes["reason"], pool, choice)),
        cell_types=_type_table(screened, chosen),
        pairs=pool.pairs,
        selection_effect=_selection_effect(screened, chosen, settings.seed),
        columns=columns,
        settings=settings,
        test=screened.test.name if screened.test else "none",
        is_sorted=screened.is_sorted,
        names=screened.names,
        reference=pool.reference_for(chosen),
        chosen=chosen,
        covariances=pool.covariances(chosen),
        background=screened.background,
        donors=tuple(screened.cells.donor.categories),
        donor_counts=rows.sums.totals(rows.groups, rows.donor).astype(np.float32),
        fingerprint=rows.sums.fingerprint(),
        criteria=pd.DataFrame([{"panel": name, **scores.summary} for name, scores in scored.items()]),
        separation=next((scores.pairs for scores in scored.values()), pd.DataFrame()),
        front=choice.front,
        sizes=validated.sizes if validated else pd.DataFrame(),
        validation=validated.nested if validated else pd.DataFrame(),
        gene_sets=_set_table(pool, chosen),
        links=_link_table(pool, chosen),
        fraction_covariance={name: scores.covariance for name, scores in scored.items()},
        lineage=pool.tree if pool.knowledge.lineage else {},
        is_given=choice.is_given,
        order=order.order_sheet(reference, screened.names, chosen, pool.gated),
        stable_genes=order.stable_genes(reference, screened.names, np.setdiff1d(pool.present, chosen)),
        notes=tuple(notes),
    )


def _size_notes(choice: Choice, reference: Reference, settings: PanelSettings) -> Iterator[str]:
    """Why a panel is smaller than was asked, and whether it is too small to use."""
    n_chosen = len(choice.genes)
    n_types = len(reference.types)
    if not n_chosen:
        yield "No gene passed the filters and the gate, so `deconvolve` cannot use this panel."
        return
    chosen = plural(n_chosen, "gene")
    if settings.size and n_chosen < settings.size:
        yield choice.why_fewer or (
            f"Only {chosen} could be chosen, short of the {settings.size} asked for. "
            "In genes.tsv, `reason` says what stopped the others."
        )
    if n_chosen < n_types:
        yield f"`deconvolve` cannot use a panel of {chosen}: {n_types} cell types need at least {n_types}."


def _advice(pool: Pool) -> Iterator[str]:
    settings = pool.settings
    parents = pool.knowledge.lineage
    if parents and (unnamed := [name for name in pool.screened.reference.types if name not in parents]):
        yield (
            f"{option('lineage')} gives no parent for {listing(unnamed)}. "
            "A table's first row is taken as its header."
        )
    if parents and not settings.uses_lineage:
        cause = "strategy" if "lineage" in settings.method.refuses else "criterion"
        value = settings.strategy if cause == "strategy" else settings.search.criterion
        yield f"{option(cause, value)} does not aim at the lineages; the tree gives their fractions."
    has_alike = (pool.pairs["n_distinct"] < choose.FEWEST_DISTINCT).any()
    if settings.method.uses_links and has_alike and not settings.search.sees_covariance:
        yield (
            "Types with the same means may still differ in covariance. That shows only in samples of few "
            f"cells; for those, give their number with {option('bulk_cells')}."
        )


def _gene_columns(screened: Screened, chosen: Ints) -> dict[str, Any]:
    reference = screened.reference
    stopped = screened.stopped
    positions = np.arange(len(stopped))
    selected = np.isin(positions, chosen)
    passed = np.isin(positions, screened.candidates)
    tested = screened.table.reindex(columns=_NUMBERS.split())
    values = placed(tested.to_numpy(float), tested.index.to_numpy(), len(stopped))
    numbers = dict(zip(tested.columns, values.T, strict=True))
    ranked = np.flatnonzero(passed & ~np.isnan(numbers["effect_size"]))
    ranked = ranked[np.argsort(-numbers["effect_size"][ranked], kind="stable")]
    is_stopped = stopped != ""
    stage = np.select([selected, is_stopped, ~passed], [0, 1, 2], 3)
    reasons = np.array(["", "", "does not differ between types", "others were chosen first"], dtype=object)
    entropy, gini = specificity(reference.mean)
    has_counts = reference.totals > 0
    has_donors = reference.n_donors.max() > 1
    highest = np.array(reference.types, dtype=object)[reference.profile.argmax(axis=1)]
    return {
        "gene": np.array(screened.names.names, dtype=object),
        "symbol": np.array(screened.names.shown, dtype=object),
        "selected": selected,
        "status": np.where(is_stopped, stopped, TESTED),
        **{name: numbers.pop(name) for name in ("statistic", "padj", "effect_size")},
        "rank": _turns(ranked, len(stopped)),
        "order": _turns(chosen, len(stopped)),
        "tier": np.array(["", "quality", "consistency", "selection"], dtype=object)[stage],
        "reason": np.where(stage == 1, stopped, reasons[stage]),
        "highest_in": np.where(has_counts, highest, ""),
        "entropy": np.where(has_counts, entropy, np.nan),
        "gini": np.where(has_counts, gini, np.nan),
        "between_donor_variance": np.where(has_counts & has_donors, reference.between.mean(1), np.nan),
        "mean_count": reference.totals / reference.n_cells.sum(),
        **numbers,
        "gene_index": positions,
    }


def _turns(genes: Ints, n_genes: int) -> pd.arrays.IntegerArray:
    """Each gene's place in a list, from 1, or nothing."""
    turns = np.zeros(n_genes, np.int64)
    turns[genes] = np.arange(1, len(genes) + 1)
    return pd.arrays.IntegerArray(turns, turns == 0)


def _influence(counts: Counts, screened: Screened, chosen: Ints) -> dict[str, Any]:
    """For each panel gene, its most influential sampled cell, in the model with a rate for each type."""
    sample = screened.sample
    n_types = len(screened.reference.types)
    n_genes = len(screened.stopped)
    dispersion: Floats = screened.table["dispersion"].reindex(chosen).fillna(1).to_numpy()

    def of_type(cell_type: int) -> Floats:
        found = []
        for span in spans(len(chosen), _GENES_AT_ONCE):
            own = sample.of_type(cell_type, chosen[span])
            cell, *measures = refits.most_influential(own.counts, own.depth, dispersion[span])
            found.append([own.cells[cell], *measures])
        return np.hstack(found)

    cell, leverage, pull, squares = np.stack(list(parallel_map(of_type, range(n_types))), axis=1)
    highest = pull.argmax(axis=0), np.arange(len(chosen))
    scale = np.maximum(squares.sum(axis=0), 1e-12) / (len(sample.chosen) - n_types)
    places = sample.chosen[cell[highest].astype(int)]
    names = np.full(n_genes, "", dtype=object)
    names[chosen] = counts.obs.index[screened.cells.cells[places]].astype(str)
    return {
        "cooks_distance": placed(pull[highest] / (n_types * scale), chosen, n_genes),
        "leverage": placed(leverage[highest], chosen, n_genes),
        "influential_cell": names,
    }


def _type_table(screened: Screened, chosen: Ints) -> pd.DataFrame:
    reference = screened.reference
    seen = chosen[reference.totals[chosen] > 0]
    whole = {
        "n_cells": reference.n_cells,
        "n_donors": reference.n_donors,
        "n_markers": np.bincount(reference.profile[seen].argmax(axis=1), minlength=len(reference.types)),
    }
    types = screened.cells.all_types
    at = np.array([reference.types.index(name) if name in reference.types else -1 for name in types])
    columns = {
        "cell_type": list(types),
        "status": [USED if place >= 0 else "too few cells" for place in at],
        **{
            name: pd.arrays.IntegerArray(values[at].astype(np.int64), at < 0)
            for name, values in whole.items()
        },
        "rna_content": np.append(reference.cell_sizes.values, np.nan)[at],
    }
    return pd.DataFrame(columns)


def _selection_effect(screened: Screened, chosen: Ints, seed: int) -> pd.DataFrame:
    """Choosing genes for a small spread within types can leave a panel with too little covariance."""
    reference = screened.reference
    others = np.random.default_rng(seed).permutation(screened.table.index)[:_COMPARED_GENES]
    groups = {"panel": chosen[:_COMPARED_GENES], "tier (i)": others}

    def of_type(cell_type: int) -> list[dict[str, float] | None]:
        own = screened.sample.of_type(cell_type, np.concatenate(list(groups.values())))
        parts = np.split(own.counts, [len(groups["panel"])], axis=1)
        return [
            spread_within(counts, own.donor, reference.overdispersion[genes, cell_type])
            for counts, genes in zip(parts, groups.values(), strict=True)
        ]

    spreads = list(parallel_map(of_type, range(len(reference.types))))
    records = [
        {"cell_type": kind, "genes": name, **spread}
        for at, name in enumerate(groups)
        for kind, both in zip(reference.types, spreads, strict=True)
        if (spread := both[at])
    ]
    names = ["cell_type", "genes", "n_genes", "median_variance", "median_overdispersion", "rms_correlation"]
    return pd.DataFrame(records, columns=names)


def _joined(lists: dict[str, Ints], n_genes: int) -> np.ndarray:
    """For each gene, the names of the lists that hold it."""
    names = np.full(n_genes, "", dtype=object)
    for name, genes in lists.items():
        names[genes] = [f"{held}; {name}" if held else name for held in names[genes]]
    return names


def _annotations(reason: np.ndarray, pool: Pool, choice: Choice) -> dict[str, np.ndarray]:
    """The columns in which the user's knowledge shows."""
    known = pool.knowledge
    columns = {"reason": reason.copy()}
    columns["reason"][known.exclude[pool.screened.stopped[known.exclude] == ""]] = EXCLUDED
    if proposed := ({"user": known.include} if len(known.include) else {}) | choice.proposed:
        columns["proposed_by"] = _joined(proposed, len(reason))
    if known.gene_sets:
        columns["gene_sets"] = _joined(known.gene_sets, len(reason))
    return columns


def _set_table(pool: Pool, chosen: Ints) -> pd.DataFrame:
    names = pool.screened.names.shown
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
    names = np.array([pool.screened.names.names, pool.screened.names.shown], dtype=object).T
    columns = ["gene", "symbol", "other", "other_symbol"]
    table = pd.DataFrame(names[pool.links].reshape(-1, len(columns)), columns=columns)
    return table.assign(selected=np.isin(pool.links, chosen).all(axis=1))


def _score_beside_markers(pool: Pool, choice: Choice) -> dict[str, criteria.PanelScores]:
    """Score the panel, and as many plain markers after it, since those owe nothing to the model."""
    name = GIVEN if choice.is_given else pool.settings.strategy
    panels = {name: choice.genes}
    panels.setdefault(MARKERS.name, choose.markers(pool.screened.reference, pool.gated, len(choice.genes)))
    with step("Scoring the panel"):
        return {name: criteria.score_genes(pool, genes) for name, genes in panels.items() if len(genes)}
