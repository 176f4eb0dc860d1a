"""`find_programs`: which genes vary together, and which genes follow each program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.design.compare import require_testable
from genewinnow.errors import as_text, listing, option, plural
from genewinnow.genes import GeneNames, match_sets, names_of, some_names
from genewinnow.io.cells import CellSource, OpenCounts, open_counts
from genewinnow.io.gene_sets import GeneSets, read_gene_sets
from genewinnow.io.sources import PathLike
from genewinnow.options import as_conditions, as_tuple
from genewinnow.programs import discover
from genewinnow.programs.activity import MINIMUMS, compare_activity, plan_thinning
from genewinnow.programs.anchors import Anchors
from genewinnow.programs.autoencoder import stability
from genewinnow.programs.autoencoder.fit import measure
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.cells import Cells, Subsample, check_expressed_pairing, draw_sample, read_cells
from genewinnow.programs.enrichment import enrichment, label_programs
from genewinnow.programs.gene_tests import GeneTests
from genewinnow.programs.residuals import Normaliser
from genewinnow.programs.result import Programs
from genewinnow.programs.scoring import Rates, Transform, gene_rows, measure_rates, score_table
from genewinnow.programs.settings import (
    MOST_PROGRAMS,
    OPTIONS,
    ProgramColumns,
    ProgramSettings,
    require_small_sample,
)
from genewinnow.programs.view import make_view, require_showable
from genewinnow.results.rows import NUMBER
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.running.progress import step
from genewinnow.settings import documented
from genewinnow.status import USED

_MOST_GROUPS = 16
_FEWEST_DONORS = 6
_DRAWS = 50
_FURTHER_ITERATIONS = 15
_TOP_GENES = 8
_LIST_COLUMNS = [
    name for name, column in Programs.TABLES["programs"].columns.items() if column.dtype == NUMBER
]


@dataclass(frozen=True)
class _Listed:
    """The programs that have a list. Each of `values` is all genes × programs."""

    programs: list[str]
    values: dict[str, Floats]
    anchors: Anchors
    rates: Rates
    encoder: Autoencoder | None
    notes: list[str]
    recurrence: dict[str, np.ndarray]  # the summary's columns on the two halves


@documented(OPTIONS)
def find_programs(
    data: CellSource,
    *,
    donor: str | None = None,
    batch: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    k: int | None = None,
    fdr: float = ProgramSettings.fdr,
    condition: str | None = None,
    control: object = None,
    case: object = None,
    cell_type: str | None = None,
    sample: str | None = None,
    formula: str | None = None,
    contrast: str | Sequence[str] | None = None,
    unpaired: bool = False,
    paired: bool = False,
    exact_labels: bool = False,
    show: str | Sequence[str] | None = None,
    gene_sets: GeneSets | None = None,
    n_genes: int = ProgramSettings.n_genes,
    fit_cells: int = ProgramSettings.fit_cells,
    stability: bool = True,
    autoencoder: bool = ProgramSettings.autoencoder,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    seed: int = ProgramSettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Programs:
    """Find gene programs in raw counts, and list each one's genes at a false discovery rate.

    Programs are sought among the cells of each donor and batch. With a `condition`, their activity is
    compared between groups, with donors as the replicates, in any design that `differential_expression`
    takes, and within each `cell_type` if that is named. Of the cells' columns, the result holds only those
    that are named here.

    Parameters
    ----------
    data : AnnData, path or list of them
        Raw counts, in memory or in a file (.h5ad, Zarr, 10x, R or a table). They are not changed.
    {options}

    Returns
    -------
    Programs
        Its table `programs` lists each program's genes, and `scores` has each cell's activity.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> cells = gw.simulate.planted_programs(600, 150, gw.simulate.Planting(n_programs=2))
    >>> found = gw.find_programs(cells, donor="donor", stability=False)
    >>> len(found.scores)
    600
    """
    settings = ProgramSettings(
        k=k,
        fdr=fdr,
        n_genes=n_genes,
        fit_cells=fit_cells,
        stability=stability,
        autoencoder=autoencoder,
        seed=seed,
    )
    columns = ProgramColumns(
        donor=donor,
        batches=as_tuple(batch),
        covariates=as_tuple(covariates),
        condition=condition,
        control=None if control is None else as_text(control),
        case=None if case is None else as_text(case),
        cell_type=cell_type,
        sample=sample,
        formula=formula,
        contrasts=as_tuple(contrast),
        unpaired=unpaired,
        paired=bool(paired),
        exact_labels=bool(exact_labels),
        where=as_conditions(where),
        show=as_tuple(show),
    )
    sets = read_gene_sets(gene_sets)
    groups = (columns.condition, *columns.batches)
    source = open_counts(data, layer=layer, metadata=metadata, metadata_keys=columns.units, groups=groups)
    with running(threads, scheduler, quiet), source as counts:
        members, notes = match_sets(sets, names_of(counts))
        counts = replace(counts, notes=(*counts.notes, *notes))
        return _find(counts, columns, settings, members)


def _find(
    counts: OpenCounts,
    columns: ProgramColumns,
    settings: ProgramSettings,
    gene_sets: Mapping[str, Ints],
) -> Programs:
    """Fit on a sample, list each program's genes, then score every cell."""
    rng = np.random.default_rng(settings.seed)
    names = names_of(counts)
    shown = pd.Index(names.shown)
    require_small_sample(min(settings.fit_cells, len(counts.obs)), min(settings.n_genes, len(counts.genes)))
    cells = read_cells(counts, columns)
    require_showable(counts.obs.iloc[cells.used], columns.show)
    if columns.condition:
        require_testable(cells.compared, MINIMUMS)
    subsample = draw_sample(counts, cells, settings.fit_cells)
    if cells.samples.paired and not columns.paired:
        check_expressed_pairing(cells, subsample, names)
    genes, size_weights = subsample.variable_genes(names, settings.n_genes)
    half, halved = _half(_donors(cells, subsample), cells.condition, subsample.chosen, rng)
    with step("Searching for programs"):
        space, anchors = discover.find_anchors(Normaliser(subsample.sample, size_weights), genes, half)
    scaling = Transform.of(names, space.normaliser, genes, space.residuals.scales)
    listed = _list_genes(shown, cells, subsample, space, anchors, scaling, settings, rng)
    programs = listed.programs
    lists = listed.values["weight"]
    scaling = replace(scaling, rates=listed.rates)
    weights = listed.values["score_weight"][genes]
    summary = _summary(programs, shown, listed.values, listed.anchors)
    notes = [*cells.notes, *subsample.notes, *listed.notes]

    project = partial(scaling.project, counts, cells.used, weights, programs)
    scores = project()[0]
    activity = donor_scores = pd.DataFrame()
    if columns.condition and programs:
        thinning, thinning_notes = plan_thinning(
            cells, subsample.chosen, space.normaliser.size, settings.seed
        )
        compared = scores if thinning is None else np.nan_to_num(project(thinning)[0])
        activity, donor_scores, activity_notes = compare_activity(
            cells.compared, compared[cells.compared.used], programs
        )
        notes += [*activity_notes, *thinning_notes]
    gene_table = _gene_table(names, subsample, genes, lists)
    enriched = enrichment(lists, programs, gene_table, gene_sets)
    summary.insert(1, "label", label_programs(enriched, programs))
    return Programs(
        programs=_list_table(programs, names, listed.values),
        genes=gene_table,
        scores=score_table(counts.obs.index, scores, programs),
        summary=summary.assign(**listed.recurrence),
        activity=activity,
        donor_scores=donor_scores,
        enrichment=enriched,
        dropped_cells=_dropped_table(counts.obs.index, cells.samples.status),
        scaling=scaling,
        score_weights=weights,
        encoder=listed.encoder,
        view=make_view(counts, scores, lists, counts.maps(), columns.named, settings.seed),
        columns=columns,
        settings=settings,
        fingerprint=subsample.fingerprint,
        n_fitted=len(subsample.chosen),
        halves=halved if listed.recurrence else "",
        notes=tuple(notes),
    )


def _list_genes(
    genes: pd.Index,
    cells: Cells,
    subsample: Subsample,
    space: discover.SearchSpace,
    anchors: Anchors,
    scaling: Transform,
    settings: ProgramSettings,
    rng: np.random.Generator,
) -> _Listed:
    """Refine the anchors, test every gene on them, and name the programs that get a list."""
    values: dict[str, Floats] = {name: np.zeros((len(genes), anchors.count)) for name in _LIST_COLUMNS}
    encoder = None
    of_halves: list[GeneTests] = []
    if anchors.count:
        if settings.autoencoder:
            anchors, encoder = _encode(space, anchors, scaling, settings, rng)
        searched = [anchors]
        if settings.stability:
            with step("Searching each half anew"):
                searched += space.search_halves()
        group = _groups(_donors(cells, subsample))
        with step("Testing genes"):
            tests, *of_halves = space.test(searched, subsample.tested, group)
        _fill_in(values, tests, subsample.tested, group, settings)
    rates, factors = measure_rates(space.normaliser, space.genes, anchors)
    values["score_weight"][space.genes] = anchors.weights * factors
    if encoder is None:
        del values["encoder_weight"], values["encoder_frequency"]
    else:
        values["encoder_weight"][space.genes] = encoder.model.weights
        values["encoder_frequency"][space.genes] = (
            encoder.stability.frequency if encoder.stability else np.nan
        )
    has_list = values["weight"].any(axis=0)
    kept = np.flatnonzero(has_list)[: settings.k]
    notes = _count_notes(int(has_list.sum()), settings.k, len(subsample.chosen), len(cells.used))
    for unlisted in values["score_weight"].T[~has_list]:
        leading = listing(genes[np.argsort(-np.abs(unlisted), kind="stable")[:3]])
        notes.append(f"{leading} vary together, but too faintly or in too few cells for a list.")
    named = {at: f"program_{number}" for number, at in enumerate(kept.tolist(), 1)}
    if encoder is not None:
        dimensions = tuple(named.get(at, f"unlisted_{at + 1}") for at in range(anchors.count))
        encoder = replace(encoder, dimensions=dimensions)
    values = {name: table[:, kept] for name, table in values.items()}
    recurrence = {}
    if settings.stability and named:
        found, jaccard = discover.recurrence(values["weight"][subsample.tested], of_halves, settings.fdr)
        recurrence = {"halves_found": found, "halves_jaccard": jaccard}
    return _Listed(list(named.values()), values, anchors.only(kept), rates, encoder, notes, recurrence)


def _donors(cells: Cells, subsample: Subsample) -> Ints:
    """Each sampled cell's donor, numbered without gaps."""
    return pd.factorize(cells.donor.codes[subsample.chosen])[0]


def _encode(
    space: discover.SearchSpace,
    start: Anchors,
    scaling: Transform,
    settings: ProgramSettings,
    rng: np.random.Generator,
) -> tuple[Anchors, Autoencoder]:
    problem, model = discover.fit_encoder(space, start, settings.seed)
    stable = None
    if settings.stability:
        runs = stability.further_iterations(problem, model, _FURTHER_ITERATIONS, rng, fresh_moments=False)
        stable = stability.tally(runs, model.weights, 0.5, None, match=True)
    names = some_names(scaling.names, scaling.genes)
    fitted = Autoencoder(model, names, (), scaling, measure(problem, model), stability=stable)
    return discover.anchors_from_encoder(model.weights, start), fitted


def _fill_in(
    values: dict[str, Floats], tests: GeneTests, tested: Ints, group: Ints, settings: ProgramSettings
) -> None:
    """Fill in the columns that come from the gene tests."""
    rng = np.random.default_rng(settings.seed)
    values["weight"][tested] = discover.signed_lists(tests, settings.fdr)
    values["padj"][tested] = tests.padj
    values["pvalue"][tested] = tests.pvalue
    values["se"][tested] = tests.se
    values["frequency"][tested] = tests.frequency(np.bincount(group) / len(group), settings.fdr, _DRAWS, rng)


def _groups(donor: Ints) -> Ints:
    """The units that are resampled: donors if there are enough, or else sets of cells.

    The sample's cells are sorted by donor, and are in no particular order within one.
    """
    if donor.max() + 1 >= _FEWEST_DONORS:
        return donor * min(_MOST_GROUPS, donor.max() + 1) // (donor.max() + 1)
    return np.arange(len(donor)) * _MOST_GROUPS // len(donor)


def _half(donor: Ints, condition: pd.Categorical, chosen: Ints, rng: np.random.Generator) -> tuple[Mask, str]:
    """Half of each condition's donors, if that gives about half of the cells, or else half of the cells."""
    sizes = np.bincount(donor)
    side = np.zeros(len(sizes), bool)
    totals = [0, 0]
    arm = np.zeros(len(sizes), int)
    arm[donor] = condition.codes[chosen]
    for each in np.lexsort((-sizes, arm)):
        side[each] = totals[1] < totals[0]
        totals[int(side[each])] += sizes[each]
    if min(totals) >= 0.35 * len(donor):
        return side[donor], "donors"
    return rng.permutation(len(donor)) % 2 == 0, "cells"


def _count_notes(found: int, k: int | None, n_fitted: int, n_used: int) -> list[str]:
    notes = []
    if n_fitted < n_used:
        notes.append(
            f"Programs were fitted on {n_fitted:,} cells drawn evenly from the donors. All are scored."
        )
    if k is not None and found < k:
        notes.append(f"{option('k')} allows {plural(k, 'program')}, and the cells give evidence for {found}.")
    if k is not None and found > k:
        notes.append(
            f"{option('k')} keeps the strongest {k} of {found} programs. "
            "Genes are still tested given all of them."
        )
    if found >= MOST_PROGRAMS:
        notes.append(
            f"The search stops at {MOST_PROGRAMS} programs. "
            f"Run one lineage at a time with {option('where')} for more."
        )
    return notes


def _gene_table(names: GeneNames, subsample: Subsample, searched: Ints, lists: Floats) -> pd.DataFrame:
    table = pd.DataFrame(
        {"gene": names.names, "symbol": names.shown, "status": subsample.gene_status.astype(str)}
    )
    table["mean_count"] = subsample.sample.totals / len(subsample.chosen)
    return table.assign(searched=table.index.isin(searched), n_programs=np.count_nonzero(lists, axis=1))


def _dropped_table(cells: pd.Index, status: pd.Categorical) -> pd.DataFrame:
    dropped = np.flatnonzero(status != USED)
    table = pd.DataFrame({"cell": cells[dropped], "status": status[dropped]})
    return table.astype(str).assign(cell_index=dropped)


def _list_table(programs: list[str], names: GeneNames, values: dict[str, Floats]) -> pd.DataFrame:
    gene, program = np.nonzero(values["weight"])
    order = np.lexsort((-np.abs(values["weight"][gene, program]), program))
    gene = gene[order]
    program = program[order]
    table = gene_rows(programs, program, names, gene)
    return table.assign(**{name: column[gene, program] for name, column in values.items()}, gene_index=gene)


def _summary(
    programs: list[str], genes: pd.Index, values: dict[str, Floats], anchors: Anchors
) -> pd.DataFrame:
    lists = values["weight"]
    ranked = (lists > 0) * (lists + 10 * (values["score_weight"] > 0))  # anchors name a program best
    leading = [np.argsort(-rank, kind="stable")[: min(_TOP_GENES, (rank > 0).sum())] for rank in ranked.T]
    return pd.DataFrame(
        {
            "program": programs,
            "top_genes": [", ".join(genes[top]) for top in leading],
            "n_up": (lists > 0).sum(axis=0),
            "n_down": (lists < 0).sum(axis=0),
            "n_scoring": np.count_nonzero(values["score_weight"], axis=0),
            "evidence": anchors.evidence.astype(float),
            "reliability": np.minimum(1 / anchors.score_variance.astype(float), 1),
        }
    )
