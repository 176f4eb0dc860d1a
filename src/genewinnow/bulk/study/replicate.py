"""One replicate: every entrant chooses from the reference, and is scored once on bulks of other donors.

The replicate is the outer fold of a nested cross-validation. The inner folds, which choose a size and a
place on a Pareto front, split the reference's own donors and never see those bulks.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.mixture.fit import RANGE_LEVEL, Mixture, fit_mixture, plain_fractions
from genewinnow.bulk.panel.build import BarePanel, Screened, bare_panel, screen_reference
from genewinnow.bulk.search.criteria import MOST_SCORED
from genewinnow.bulk.search.pool import Choice, Knowledge, Pool
from genewinnow.bulk.search.strategies import choose_genes
from genewinnow.bulk.search.validation import best_candidate, deal_folds, error_measures, score_candidates
from genewinnow.bulk.settings import ROBUST, MixtureSettings, PanelSettings, QualitySettings
from genewinnow.bulk.study.cases import COLUMNS, Case, Samples
from genewinnow.bulk.study.design import ENTRANTS, KEPT, Entrant, entrants
from genewinnow.bulk.study.settings import StudySettings
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, option, plural

_KINDS = ("balanced", "rare type", "sparse", "near-collinear")


@dataclass(frozen=True)
class Training:
    """A reference without its `held` cells. Entrants that screen alike share the work."""

    counts: Counts
    settings: PanelSettings
    presence: float
    held: Ints | None = None
    _screens: dict[bool, Screened] = field(default_factory=dict)
    _pools: dict[str, Pool] = field(default_factory=dict)
    _choices: dict[tuple[str, str, int], Choice] = field(default_factory=dict)

    def screened(self, has_presence_gate: bool) -> Screened:
        if has_presence_gate not in self._screens:
            quality = replace(self.settings.quality, presence=self.presence * has_presence_gate)
            # The source's gated strategies go on to the F-test, even with several donors.
            settings = replace(self.settings, quality=quality, test="f" if has_presence_gate else "auto")
            self._screens[has_presence_gate] = screen_reference(
                self.counts, COLUMNS, settings, held_out=self.held
            )
        return self._screens[has_presence_gate]

    def pool(self, entrant: Entrant) -> Pool:
        if (key := entrant.pool_key) not in self._pools:
            screened = self.screened(entrant.has_presence_gate)
            tested = screened.table.index.to_numpy()
            if entrant.skips_test:
                screened = replace(screened, candidates=tested)
            barred = np.setdiff1d(tested, screened.candidates) if entrant.stays_in_shortlist else tested[:0]
            settings = replace(self.settings, search=replace(self.settings.search, **entrant.search))
            self._pools[key] = Pool(screened, settings, Knowledge(exclude=barred))
        return self._pools[key]

    def choice(self, entrant: Entrant, size: int) -> Choice:
        if (key := (entrant.pool_key, entrant.strategy, size)) not in self._choices:
            self._choices[key] = choose_genes(self.pool(entrant), entrant.strategy, size)
        return self._choices[key]


def run_replicate(study: StudySettings, case: Case, rng: np.random.Generator) -> list[dict[str, Any]]:
    """A record for each entrant."""
    # The searches are told the size of the bulk and the spread of its ratios, but not which genes are off.
    spread = min(float(np.log(case.ratio).std()), 3)
    search = replace(study.search, platform_spread=spread, bulk_cells=study.bulk_cells)
    quality = QualitySettings(min_cells_per_type=2)
    settings = PanelSettings(seed=int(rng.integers(2**31)), quality=quality, search=search)
    whole = Training(case.counts, settings, study.presence)
    tested = case.samples(whole.screened(False).reference.types, None, rng)
    classes = case.classes(whole.pool(ENTRANTS["markers"]), whole.pool(ENTRANTS["effect-size"]))
    folds = _inner_folds(case, whole, rng) if study.nested else []
    records = []
    errors: dict[tuple[str, bytes], dict[str, Any]] = {}
    for label, entrant in entrants(study).items():
        try:
            pool = whole.pool(entrant)
            size, place, inner = study.panel_size, "", np.nan
            if entrant.is_nested:
                size, place, inner = _validate(study, entrant, folds)
            choice = whole.choice(entrant, size)
            genes = choice.places.get(place, choice.genes)
            if (key := (entrant.pool_key, genes.tobytes())) not in errors:
                errors[key] = _errors(pool, genes, tested, study, case.is_discordant)
        except InputError as error:
            raise InputError(
                f"The study cannot score '{label}'. {error} To go on without it, name the others with "
                f"{option('strategy')}."
            ) from error
        found = {"strategy": label, **_recovery(classes, genes), **errors[key]}
        records.append(found | {"inner_rmse": inner, "place": place})
    return records


def _inner_folds(case: Case, whole: Training, rng: np.random.Generator) -> list[tuple[Training, Samples]]:
    """The reference without each fold, and bulks that match that fold."""
    cells = whole.screened(False).cells
    try:
        fold = deal_folds(cells, whole.settings.search.folds, whole.settings.seed)[0]
    except InputError as error:
        raise InputError(
            f"Too few donors share their cell types for inner folds. Give {option('nested', 'none')}."
        ) from error
    folds = []
    for number in range(fold.max() + 1):
        training = Training(case.counts, whole.settings, whole.presence, cells.cells[fold == number])
        folds.append((training, case.samples(training.screened(False).reference.types, training.held, rng)))
    return folds


def _validate(
    study: StudySettings, entrant: Entrant, folds: list[tuple[Training, Samples]]
) -> tuple[int, str, float]:
    """The size and the place on the front that the inner folds choose, and their error there."""
    scores: list[dict[str, Any]] = []
    for training, samples in folds:
        pool = training.pool(entrant)
        fewest = 2 * len(pool.screened.reference.types)
        halved = {min(max(study.panel_size // part, fewest), study.panel_size) for part in (4, 2, 1)}
        score = partial(_inner_errors, pool, samples, study)
        choices = {size: training.choice(entrant, size) for size in sorted(study.sizes or halved)}
        scores += score_candidates(choices, score)
    best = best_candidate(pd.DataFrame(scores))
    return int(best["size"].iloc[0]), best["place"].iloc[0], best["rmse"].mean()


def _inner_errors(pool: Pool, samples: Samples, study: StudySettings, genes: Ints) -> dict[str, float]:
    panel = _panel(pool, genes, study)
    found = _by_default(panel, samples) if study.solver == ROBUST.name else _fit(panel, samples, study).cells
    return error_measures(found[None], samples.fractions.to_numpy())


def _panel(pool: Pool, genes: Ints, study: StudySettings) -> BarePanel:
    """The panel as `select_panel` would hand it to the solver."""
    screened = replace(pool.screened, reference=pool.reference_for(genes))
    n_types = len(screened.reference.types)
    if len(genes) < n_types:
        raise InputError(
            f"It found {plural(len(genes), 'gene')} for {n_types} cell types. Raise {option('panel_size')} "
            f"and {option('sizes')}, or lower {option('presence')}."
        )
    if study.solver == ROBUST.name:
        return bare_panel(screened, genes)
    if len(genes) > MOST_SCORED:
        raise InputError(
            f"It keeps {len(genes):,} genes, and the study fits covariances on at most {MOST_SCORED:,}. "
            f"Use {option('solver', ROBUST.name)}."
        )
    return bare_panel(screened, genes, pool.covariances(genes))


def _fit(panel: BarePanel, samples: Samples, study: StudySettings) -> Mixture:
    present = np.ones(len(samples.values), dtype=bool)
    return fit_mixture(panel, samples.values, present, MixtureSettings(solver=study.solver, unknown=False))


def _by_default(panel: BarePanel, samples: Samples) -> Floats:
    return plain_fractions(panel, samples.values, np.ones(len(samples.values), dtype=bool))


def _recovery(classes: np.ndarray, genes: Ints) -> dict[str, Any]:
    """The share of each class that is in the panel."""
    kept = pd.Series(np.isin(np.arange(len(classes)), genes)).groupby(classes).mean()
    return {"n_genes": len(genes)} | {column: kept.get(name, np.nan) for name, column in KEPT.items()}


def _errors(
    pool: Pool, genes: Ints, samples: Samples, study: StudySettings, is_discordant: Mask
) -> dict[str, Any]:
    """The fractions' errors under the study's solver, and under the default one."""
    panel = _panel(pool, genes, study)
    fit = _fit(panel, samples, study)
    truth = samples.fractions.to_numpy()
    measures = error_measures(fit.cells[None], truth)
    squares = (fit.cells - truth) ** 2
    by_default = fit.cells if study.solver == ROBUST.name else _by_default(panel, samples)
    errors = {
        "rmse": measures["rmse"],
        "mae": np.sqrt(squares).mean(),
        "worst_type_rmse": measures["worst_type_rmse"],
        "default_solver_rmse": np.sqrt(((by_default - truth) ** 2).mean()),
    }
    for kind in _KINDS:
        errors[f"{kind.replace(' ', '_').replace('-', '_')}_rmse"] = np.sqrt(
            _mean(squares[samples.kinds == kind])
        )
    flagged = fit.range_bound <= RANGE_LEVEL / len(fit.genes)
    is_off = is_discordant[fit.genes]
    return errors | {
        "flagged_discordant": _mean(flagged[is_off]),
        "flagged_others": _mean(flagged[~is_off]),
        "rare_recall": measures["rare_recall"],
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else np.nan
