"""A chosen panel's tables and notes, and the moments that deconvolution needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel import choose, order, refits
from genewinnow.bulk.panel.anova import specificity
from genewinnow.bulk.panel.build import Screened
from genewinnow.bulk.panel.result import EXCLUDED, GIVEN, Panel
from genewinnow.bulk.reference.covariance import selection_effect
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.search import criteria
from genewinnow.bulk.search.pool import Choice, Pool
from genewinnow.bulk.search.validation import Validation
from genewinnow.bulk.settings import MARKERS, PanelSettings, ReferenceColumns
from genewinnow.counts.counts import Counts
from genewinnow.errors import listing, option, plural
from genewinnow.running.progress import step
from genewinnow.running.threads import parallel_map
from genewinnow.status import TESTED, USED

_COMPARED_GENES = 300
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
    genes = _gene_table(screened, chosen)
    if len(chosen) and not screened.is_sorted:
        genes = genes.join(_influence(counts, screened, chosen)).fillna({"influential_cell": ""})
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
        genes=_annotated(genes, pool, choice),
        cell_types=_type_table(screened, genes),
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


def _gene_table(screened: Screened, chosen: Ints) -> pd.DataFrame:
    reference = screened.reference
    stopped = screened.stopped
    positions = np.arange(len(stopped))
    selected = np.isin(positions, chosen)
    passed = np.isin(positions, screened.candidates)
    numbers = screened.table.reindex(index=positions, columns=_NUMBERS.split())
    cases = [selected, stopped != "", ~passed]
    entropy, gini = specificity(reference.mean)
    has_counts = reference.totals > 0
    has_donors = reference.n_donors.max() > 1
    highest = np.array(reference.types, dtype=object)[reference.profile.argmax(axis=1)]
    table = pd.DataFrame(
        {
            "gene": screened.names.names,
            "symbol": screened.names.shown,
            "selected": selected,
            "status": np.where(stopped == "", TESTED, stopped),
            **numbers[["statistic", "padj", "effect_size"]],
            "rank": numbers["effect_size"]
            .where(passed)
            .rank(method="first", ascending=False)
            .astype("Int64"),
            "order": pd.Series(np.arange(1, len(chosen) + 1), chosen).reindex(positions).astype("Int64"),
            "tier": np.select(cases, ["", "quality", "consistency"], "selection").astype(object),
            "reason": np.select(
                cases, ["", stopped, "does not differ between types"], "others were chosen first"
            ),
            "highest_in": np.where(has_counts, highest, ""),
            "entropy": np.where(has_counts, entropy, np.nan),
            "gini": np.where(has_counts, gini, np.nan),
            "between_donor_variance": np.where(has_counts & has_donors, reference.between.mean(1), np.nan),
            "mean_count": reference.totals / reference.n_cells.sum(),
        }
    )
    return table.join(numbers.drop(columns=["statistic", "padj", "effect_size"])).assign(gene_index=positions)


def _influence(counts: Counts, screened: Screened, chosen: Ints) -> pd.DataFrame:
    """For each panel gene, its most influential sampled cell."""
    sample = screened.sample
    dispersion: Floats = screened.table["dispersion"].reindex(chosen).fillna(1).to_numpy()

    def of_genes(span: slice) -> tuple[Ints, Floats, Floats]:
        values = sample.dense(chosen[span])
        leverage, cook = refits.influence(values, sample.depth, sample.cell_type, dispersion[span])
        highest = cook.argmax(axis=0), np.arange(cook.shape[1])
        return highest[0], cook[highest], leverage[highest]

    parts = parallel_map(of_genes, sample.chunks(len(chosen)))
    cell, cook, leverage = map(np.concatenate, zip(*parts, strict=True))
    names = counts.obs.index[screened.cells.cells[sample.chosen[cell]]].astype(str)
    columns = {"cooks_distance": cook, "leverage": leverage, "influential_cell": names}
    return pd.DataFrame(columns, index=chosen)


def _type_table(screened: Screened, genes: pd.DataFrame) -> pd.DataFrame:
    reference = screened.reference
    columns = {
        "status": USED,
        "n_cells": reference.n_cells,
        "n_donors": reference.n_donors,
        "n_markers": genes["highest_in"][genes["selected"]]
        .value_counts()
        .reindex(reference.types, fill_value=0),
        "rna_content": reference.cell_sizes.values,
    }
    table = pd.DataFrame(columns, index=list(reference.types)).reindex(list(screened.cells.all_types))
    table = table.astype(dict.fromkeys(("n_cells", "n_donors", "n_markers"), "Int64"))
    return table.fillna({"status": "too few cells"}).rename_axis("cell_type").reset_index()


def _selection_effect(screened: Screened, chosen: Ints, seed: int) -> pd.DataFrame:
    sample = screened.sample
    others = np.random.default_rng(seed).permutation(screened.table.index)[:_COMPARED_GENES]
    groups = {"panel": chosen[:_COMPARED_GENES], "tier (i)": others}
    compared = {name: (genes, sample.dense(genes)) for name, genes in groups.items()}
    return selection_effect(screened.reference, compared, sample.donor, sample.cell_type)


def _joined(lists: dict[str, Ints], n_genes: int) -> np.ndarray:
    """For each gene, the names of the lists that hold it."""
    names = np.full(n_genes, "", dtype=object)
    for name, genes in lists.items():
        names[genes] = [f"{held}; {name}" if held else name for held in names[genes]]
    return names


def _annotated(genes: pd.DataFrame, pool: Pool, choice: Choice) -> pd.DataFrame:
    known = pool.knowledge
    genes = genes.copy()
    genes.loc[np.intersect1d(known.exclude, pool.screened.table.index), "reason"] = EXCLUDED
    if proposed := ({"user": known.include} if len(known.include) else {}) | choice.proposed:
        genes["proposed_by"] = _joined(proposed, len(genes))
    if known.gene_sets:
        genes["gene_sets"] = _joined(known.gene_sets, len(genes))
    return genes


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
