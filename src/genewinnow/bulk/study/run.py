"""`run_study`: which strategy of choosing genes is worth using."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.bulk.settings import ReferenceColumns, SearchSettings, SolverName
from genewinnow.bulk.study.cases import OwnReference, SimulatedCase
from genewinnow.bulk.study.compare import compare, summarise
from genewinnow.bulk.study.design import Scenario, scenarios
from genewinnow.bulk.study.replicate import run_replicate
from genewinnow.bulk.study.result import Study
from genewinnow.bulk.study.settings import (
    GENES_PER_SCALE,
    REGIMES,
    STUDY_OPTIONS,
    StudySettings,
    refuse_unused,
)
from genewinnow.errors import InputError, option
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.sources import PathLike, require_present
from genewinnow.options import as_conditions, as_tuple
from genewinnow.running.cluster import Scheduler, spread_map
from genewinnow.running.context import running
from genewinnow.running.progress import hidden_steps, step
from genewinnow.settings import changed, documented, require, require_choice, require_whole


@documented(STUDY_OPTIONS)
def run_study(
    reference: CellSource | None = None,
    *,
    cell_type: str | None = None,
    donor: str | None = None,
    quick: bool = False,
    replicates: int | None = None,
    regime: str | Sequence[str] | None = None,
    cells_per_type: int | Sequence[int] | None = None,
    imbalance: float | Sequence[float] | None = None,
    discordant: float | Sequence[float] | None = None,
    n_types: int | None = None,
    n_donors: int | None = None,
    n_genes: int | None = None,
    bulk_cells: int | None = None,
    platform_spread: float | None = None,
    presence: float | None = None,
    panel_size: int | None = None,
    solver: SolverName | None = None,
    strategy: str | Sequence[str] | None = None,
    nested: str | Sequence[str] | None = None,
    sizes: int | Sequence[int] | None = None,
    search: SearchSettings | None = None,
    layer: str | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    seed: int = StudySettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Study:
    """Compare the strategies of `select_panel`, on simulated genes of known classes or on your own cells.

    The factors `regime`, `cells_per_type`, `imbalance` and `discordant` each take one level or several,
    and every combination is a scenario. It takes minutes, or seconds with `quick`.

    Parameters
    ----------
    reference : AnnData, path or list of them, optional
        Raw counts of single cells with a column `cell_type`. They are not changed. Without them, the
        tissues are simulated.
    {options}
    search : SearchSettings, optional
        The classifier, the size of the Pareto search and the inner folds. The study itself sets
        `bulk_cells` and `platform_spread` there.

    Returns
    -------
    Study
        Each strategy's error in the fractions, the classes of genes that it chose, and the answers.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> study = gw.run_study(quick=True, strategy=["effect-size", "variance-ratio"], imbalance=[1, 5])
    >>> study.summary["imbalance"].unique().tolist()
    [1.0, 5.0]
    """
    settings = StudySettings(seed=seed)
    if reference is None:
        of_cells = {
            "cell_type": cell_type,
            "donor": donor,
            "layer": layer,
            "metadata": metadata,
            "where": where,
        }
        refuse_unused(
            of_cells, f"Simulated tissues take no {{}}. Give your cells with {option('reference')}."
        )
    else:
        simulated = {"regime": regime, "imbalance": imbalance, "n_types": n_types, "n_donors": n_donors}
        refuse_unused(
            simulated | {"n_genes": n_genes},
            "Your own reference takes no {}, which only a simulation can set.",
        )
        settings = settings.for_own_reference()
    for name in _levels(regime) or ():
        require_choice(option("regime"), name, REGIMES)
    strategies = _levels(strategy)
    if nested is None and strategies:
        nested = [name for name in settings.nested if name in strategies]
    settings = changed(
        settings.quick() if quick else settings,
        replicates=replicates,
        regimes=_levels(regime),
        cells_per_type=_levels(cells_per_type),
        imbalance=_levels(imbalance),
        discordant_shares=_levels(discordant),
        n_types=n_types,
        n_donors=n_donors,
        gene_scale=_gene_scale(n_genes),
        bulk_cells=bulk_cells,
        platform_spread=platform_spread,
        presence=presence,
        panel_size=panel_size,
        solver=solver,
        strategies=strategies,
        nested=() if _levels(nested) == ("none",) else _levels(nested),
        sizes=_levels(sizes),
        search=search,
    )
    if not settings.nested:
        refuse_unused({"sizes": sizes}, f"{{}} needs a strategy in {option('nested')} to choose among them.")
    with running(threads, scheduler, quiet):
        if reference is None:
            settings.require_enough_cells()
            return _run_replicates(settings, None)
        require_present(reference)
        if cell_type is None:
            raise InputError(
                f"Say with {option('cell_type')} which column of the reference holds the cell types."
            )
        columns = ReferenceColumns(cell_type, donor, where=as_conditions(where))
        with open_counts(reference, layer=layer, metadata=metadata, metadata_keys=as_tuple(donor)) as counts:
            own = OwnReference.read(counts, columns, settings)
        return _run_replicates(settings, own)


def _levels(given: Any) -> tuple[Any, ...] | None:
    """One level or several, each once."""
    if given is None:
        return None
    return tuple(dict.fromkeys(given)) if pd.api.types.is_list_like(given) else (given,)


def _gene_scale(n_genes: int | None) -> int | None:
    if n_genes is None:
        return None
    require_whole(option("n_genes"), n_genes, 50, 2000)
    require(n_genes % GENES_PER_SCALE == 0, option("n_genes"), n_genes, f"a multiple of {GENES_PER_SCALE}")
    return n_genes // GENES_PER_SCALE


def _run_replicates(settings: StudySettings, own: OwnReference | None) -> Study:
    """Run every scenario's replicates, side by side."""

    def run(job: tuple[Scenario, int]) -> list[dict[str, Any]]:
        scenario, replicate = job
        rng = np.random.default_rng(scenario.stream(settings.seed, replicate))
        case = (
            SimulatedCase.draw(settings, scenario, rng)
            if own is None
            else own.case(settings, scenario, replicate, rng)
        )
        place = scenario._asdict() | {"replicate": replicate}
        if own is not None:
            place["imbalance"] = own.imbalance(scenario.n_cells)
        with hidden_steps():
            return [place | record for record in run_replicate(settings, case, rng)]

    jobs = list(product(scenarios(settings), range(settings.replicates)))
    records = []
    with step("Running the study", len(jobs)) as advance:
        for rows in spread_map(run, jobs):
            records += rows
            advance()
    runs = pd.DataFrame(records)
    comparisons, verdicts = compare(runs)
    return Study(
        summarise(runs),
        Study.TABLES["comparisons"].conform([comparisons]),
        runs,
        settings,
        Study.TABLES["verdicts"].conform([verdicts]),
        notes=() if own is None else own.notes,
    )
