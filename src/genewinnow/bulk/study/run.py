"""`run_study`: which strategy of choosing genes is worth using."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.mixture.fit import RANGE_LEVEL, fit_mixture, plain_fractions
from genewinnow.bulk.panel.build import bare_panel, screen_reference
from genewinnow.bulk.search.model import composition_grid
from genewinnow.bulk.search.pool import Pool
from genewinnow.bulk.search.strategies import choose_genes
from genewinnow.bulk.settings import (
    MixtureSettings,
    PanelSettings,
    QualitySettings,
    ReferenceColumns,
    SearchSettings,
)
from genewinnow.bulk.study.result import KEPT, REGIMES, SCENARIO, STRATEGIES, UNIVARIATE, Study
from genewinnow.bulk.study.settings import STUDY_OPTIONS, StudySettings
from genewinnow.running.cluster import Scheduler, spread_map
from genewinnow.running.context import running
from genewinnow.running.progress import step
from genewinnow.settings import changed, documented
from genewinnow.simulate.screening import DISCORDANT, ClassedTissue

_PRESENCE = 0.05
_COLUMNS = ReferenceColumns("cell_type", "donor")


@documented(STUDY_OPTIONS)
def run_study(
    *,
    quick: bool = False,
    replicates: int | None = None,
    seed: int = StudySettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Study:
    """Compare the strategies of `select_panel` on simulated tissues whose genes' classes are known.

    It takes minutes, or seconds with `quick`.

    Parameters
    ----------
    {options}

    Returns
    -------
    Study
        Each strategy's error in the fractions, and the classes of genes that it chose.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> study = gw.run_study(quick=True)
    >>> study.settings.replicates
    2
    """
    settings = StudySettings.quick(seed=seed) if quick else StudySettings(seed=seed)
    settings = changed(settings, replicates=replicates)
    with running(threads, scheduler, quiet):
        return _run_replicates(settings)


def _run_replicates(settings: StudySettings) -> Study:
    """Run every scenario's replicates, side by side."""
    factors = (REGIMES, settings.cells_per_type, settings.discordant_shares, range(settings.replicates))
    jobs = list(product(*factors))
    records = []
    with step("Running the study", len(jobs)) as advance:
        for rows in spread_map(lambda job: _replicate(settings, *job), jobs):
            records += rows
            advance()
    return _summarise(pd.DataFrame(records), settings)


def _replicate(
    study: StudySettings, regime: str, n_cells: int, discordant: float, replicate: int
) -> list[dict[str, Any]]:
    rng = np.random.default_rng(
        [study.seed, REGIMES.index(regime), n_cells, round(1000 * discordant), replicate]
    )
    tissue = ClassedTissue.draw(regime == REGIMES[1], discordant, rng, study.gene_scale)
    counts = tissue.counts(n_cells, rng)
    kinds, grid = composition_grid(tissue.means)
    bulk, truth = tissue.bulk(grid, study.bulk_cells, rng)

    # The searches are told the size of the bulk and the spread of its ratios, but not which genes are off.
    search = SearchSettings(platform_spread=float(np.log(tissue.ratio).std()), bulk_cells=study.bulk_cells)
    settings = PanelSettings(seed=replicate, quality=QualitySettings(presence=_PRESENCE), search=search)
    pool = Pool(screen_reference(counts, _COLUMNS, settings), settings)

    records = []
    for label, (strategy, changes) in STRATEGIES.items():
        changed = (
            Pool(pool.screened, replace(settings, search=replace(search, **changes))) if changes else pool
        )
        genes = choose_genes(changed, strategy, study.panel_size).genes
        record = {
            "regime": regime,
            "n_cells": n_cells,
            "discordant": discordant,
            "replicate": replicate,
            "strategy": label,
        }
        records.append(
            record | _recovery(tissue, genes) | _errors(pool, genes, tissue, bulk, truth, np.array(kinds))
        )
    return records


def _recovery(tissue: ClassedTissue, genes: Ints) -> dict[str, Any]:
    """The share of each class that is in the panel."""
    kept = pd.Series(np.isin(np.arange(len(tissue.classes)), genes)).groupby(tissue.classes).mean()
    return {"n_genes": len(genes)} | {column: kept.get(name, np.nan) for name, column in KEPT.items()}


def _errors(
    pool: Pool, genes: Ints, tissue: ClassedTissue, bulk: Floats, truth: Floats, kinds: np.ndarray
) -> dict[str, Any]:
    """The fractions' errors under DeCovarT's likelihood, and under the default solver."""
    screened = replace(pool.screened, reference=pool.reference_for(genes))
    panel = bare_panel(screened, genes, pool.covariances(genes))
    present = np.ones(len(bulk), dtype=bool)
    fit = fit_mixture(panel, bulk, present, MixtureSettings(solver="ml", unknown=False))
    squares = (fit.cells - truth) ** 2
    errors = {
        "rmse": np.sqrt(squares.mean()),
        "mae": np.sqrt(squares).mean(),
        "worst_type_rmse": np.sqrt(squares.mean(axis=0).max()),
        "default_solver_rmse": np.sqrt(((plain_fractions(panel, bulk, present) - truth) ** 2).mean()),
    }
    for kind in dict.fromkeys(kinds.tolist()):
        errors[f"{kind.replace(' ', '_').replace('-', '_')}_rmse"] = np.sqrt(squares[kinds == kind].mean())
    flagged = fit.range_bound <= RANGE_LEVEL / len(fit.genes)
    is_off = tissue.classes[fit.genes] == DISCORDANT
    errors["flagged_discordant"] = flagged[is_off].mean() if is_off.any() else np.nan
    return errors | {"flagged_others": flagged[~is_off].mean() if not is_off.all() else np.nan}


def _summarise(runs: pd.DataFrame, settings: StudySettings) -> Study:
    """Average over replicates, and make the comparisons."""
    groups = runs.drop(columns="replicate").groupby([*SCENARIO, "strategy"], sort=False)
    means = groups.mean()
    errors = groups.sem().add_suffix("_se")
    summary = means.join(errors)[[name + suffix for name in means.columns for suffix in ("", "_se")]]
    bound = special.stdtrit(settings.replicates - 1, 0.975)
    records = []
    for scenario, replicates in runs.groupby(SCENARIO, sort=False):
        rmse = replicates.pivot(index="replicate", columns="strategy", values="rmse")
        pairs = [(3, name, "all-genes") for name in ("effect-size", "information")]
        if scenario[0] == REGIMES[0]:
            pairs += [(1, "effect-size", name) for name in ("variance-ratio", "markers", "condition-number")]
        elif scenario[2] == min(settings.discordant_shares):
            pairs += [(2, "information", name) for name in UNIVARIATE]
        for question, strategy, other in pairs:
            difference = rmse[strategy] - rmse[other]
            is_clear = abs(difference.mean()) > bound * difference.sem()
            records.append(
                {
                    "question": question,
                    **dict(zip(SCENARIO, scenario, strict=True)),
                    "strategy": strategy,
                    "other": other,
                    "rmse": rmse[strategy].mean(),
                    "other_rmse": rmse[other].mean(),
                    "difference": difference.mean(),
                    "difference_se": difference.sem(),
                    "verdict": "unclear" if not is_clear else "lower" if difference.mean() < 0 else "higher",
                }
            )
    comparisons = pd.DataFrame(records).sort_values("question", kind="stable", ignore_index=True)
    return Study(summary.reset_index(), comparisons, runs, settings)
