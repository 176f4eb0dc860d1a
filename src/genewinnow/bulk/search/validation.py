"""Nested cross-validation of a strategy and its size, grouped by donor.

Every fold screens and chooses anew, from its own cells alone. An outer fold's size, and its place on a
Pareto front, are chosen on the other folds, each scored by panels that saw neither it nor the outer fold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.mixture.fit import plain_fractions
from genewinnow.bulk.mixture.matched import Matched
from genewinnow.bulk.panel.build import Screened, bare_panel, screen_reference
from genewinnow.bulk.reference.cells import ReferenceCells
from genewinnow.bulk.search.model import RARE
from genewinnow.bulk.search.pareto import places_on
from genewinnow.bulk.search.pool import READS_PER_GENE, Choice, Pool
from genewinnow.bulk.search.strategies import ON_FRONT, choose_genes
from genewinnow.bulk.settings import MARKERS, ReferenceColumns
from genewinnow.counts.counts import Counts
from genewinnow.counts.sums import sum_groups
from genewinnow.errors import InputError, listing, option
from genewinnow.running.progress import hidden_steps, step
from genewinnow.stats.matrices import membership

_SAMPLES = 24
_PLATFORMS = 4  # with one, the luck of its ratios would decide the size
FEWEST_CELLS = 20  # of a donor's type; with fewer, the fold's cells of that type stand in
_RARE_BELOW = 5 * RARE
_MEASURES = ["rmse", "worst_type_rmse", "rare_recall"]


@dataclass(frozen=True)
class Bulks:
    """Samples on each platform (genes × samples), their true fractions, and the genes measured."""

    platforms: list[Floats]
    fractions: Floats
    present: Mask


@dataclass(frozen=True)
class Validation:
    """Errors by strategy and size, those of the whole procedure on outer folds, and the size chosen.

    `places` has the errors at that size of several places on a Pareto front, and `place` is the best, or ''.
    """

    sizes: pd.DataFrame
    nested: pd.DataFrame
    size: int
    notes: tuple[str, ...]
    place: str
    places: pd.DataFrame

    def settle(self, choice: Choice) -> Choice:
        """Move a choice to the place on its front that did best in the folds."""
        if self.place not in choice.places:
            return choice
        rows = places_on(choice.front)
        by_row = self.places.assign(row=self.places["place"].map(rows)).sort_values("rmse", kind="stable")
        front = choice.front.join(
            by_row.drop_duplicates("row").set_index("row")[["place", "rmse", "rmse_se"]]
        )
        front = front.fillna({"place": ""}).assign(chosen=front.index == rows[self.place])
        return replace(choice, genes=choice.places[self.place], front=front)


def _size_grid(pool: Pool, size: int) -> list[int]:
    """Sizes that double from about three genes a type, up to `size` or all that passed the gate."""
    n_types = len(pool.screened.reference.types)
    fewest = max(3 * n_types, len(pool.fixed))
    most = min(size, max(len(pool.gated), n_types))
    doubling = (25 * 2**step for step in range(8))
    return [*(each for each in doubling if fewest <= each < 0.8 * most), max(most, len(pool.fixed))]


def validate(
    counts: Counts, columns: ReferenceColumns, pool: Pool, most: int, matched: Matched | None
) -> Validation:
    """Score the strategy, and the model-free one beside it, at this size or at several up to it."""
    sizes = _size_grid(pool, most) if pool.settings.auto_size else [most]
    screened = pool.screened
    settings = pool.settings
    fold, notes = deal_folds(
        screened.cells, settings.search.folds, settings.seed, screened.is_sorted, matched
    )
    folds = range(fold.max() + 1)
    strategies = list(dict.fromkeys([settings.strategy, MARKERS.name]))
    bulks = [
        _mixtures(counts, pool, fold == scored_fold, scored_fold)
        if matched is None
        else _matched(screened, fold == scored_fold, matched)
        for scored_fold in folds
    ]
    left_out: list[tuple[int, ...]] = [(scored_fold,) for scored_fold in folds]
    left_out += combinations(folds, 2) if len(sizes) > 1 or settings.strategy in ON_FRONT else []
    records = []
    with step("Cross-validating", len(left_out)) as advance, hidden_steps():
        for out in left_out:
            try:
                held = screened.cells.cells[np.isin(fold, out)]
                trained = screen_reference(
                    counts, columns, settings, screened.is_sorted, held, screened.rows.sums
                )
                inner = Pool(trained, settings, pool.knowledge)
                choices = {
                    name: {size: choose_genes(inner, name, size) for size in sizes} for name in strategies
                }
                for strategy, scored_fold in product(strategies, out):
                    outer = sum(out) - scored_fold if len(out) == 2 else -1
                    where = {"strategy": strategy, "fold": scored_fold, "outer": outer}
                    score = partial(_score, inner, types=screened.reference.types, bulks=bulks[scored_fold])
                    records += [where | row for row in score_candidates(choices[strategy], score)]
            except InputError as error:
                raise InputError(
                    f"Too little is left of the reference in a fold of the cross-validation. {error} "
                    f"Or give {option('size')} a number, without {option('validate', True)}."
                ) from error
            advance()
    return _summarise(pd.DataFrame(records), settings.strategy, notes)


def score_candidates(
    choices: Mapping[int, Choice], score: Callable[[Ints], dict[str, float]]
) -> Iterator[dict[str, Any]]:
    """The errors of a strategy's panel of each size, or of several on each Pareto front."""
    scored: dict[bytes, dict[str, float]] = {}
    for size, choice in choices.items():
        for place, genes in (choice.places or {"": choice.genes}).items():
            if (key := genes.tobytes()) not in scored:
                scored[key] = score(genes)
            yield {"size": size, "place": place, **scored[key]}


def at_best_places(scores: pd.DataFrame) -> pd.DataFrame:
    """For each size, the folds' scores at the place on the front whose mean error is least."""
    means = scores.groupby(["size", "place"], sort=False)["rmse"].mean()
    best = means.groupby("size").idxmin()
    return scores[pd.MultiIndex.from_frame(scores[["size", "place"]]).isin(list(best))]


def best_candidate(scores: pd.DataFrame) -> pd.DataFrame:
    """The folds' scores of the size and the place that validation chooses."""
    scores = at_best_places(scores)
    return scores[scores["size"] == one_standard_error(scores)]


def deal_folds(
    cells: ReferenceCells, most: int, seed: int, is_sorted: bool = False, matched: Matched | None = None
) -> tuple[Ints, tuple[str, ...]]:
    """Each cell's fold. Donors with the same types are dealt in turn, so that folds share the types out."""
    rng = np.random.default_rng(seed)
    donor = cells.donor.codes.astype(int)
    kinds = cells.cell_type.codes.astype(int)
    notes: tuple[str, ...] = ()
    if donor.max() < 2 and not is_sorted:
        donor = np.arange(len(donor))
        notes = (
            "With fewer than three donors, the validation held out cells, not donors. "
            "Its errors are too low for new donors, and the size may be too small.",
        )
    has_type = membership(donor) @ np.eye(kinds.max() + 1)[kinds] > 0
    is_scored = (
        np.ones(len(has_type), dtype=bool)
        if matched is None
        else np.isin(np.arange(len(has_type)), matched.donor)
    )
    order = np.lexsort((rng.random(len(has_type)), *has_type.T, ~is_scored))
    n_folds = min(most, int(is_scored.sum()))
    if n_folds < 3 or (has_type.sum(axis=0) >= 2).sum() < 2:
        raise InputError(
            "Cross-validation needs three donors or profiles, and two cell types that several of them have. "
            f"Check {option('donor')}, or give {option('size')} a number, without {option('validate', True)}."
        )
    if len(lone := np.flatnonzero(has_type.sum(axis=0) < 2)):
        notes += (
            f"The validation leaves out {listing(cells.cell_type.categories[lone])}, seen in one donor only.",
        )
    return (np.argsort(order) % n_folds)[donor], notes


def _mixtures(counts: Counts, pool: Pool, held: Mask, fold: int) -> Bulks:
    """Samples mixed from the held-out donors' cells, each with one rare type, on simulated platforms."""
    cells = pool.screened.cells
    n_types = len(pool.screened.reference.types)
    rng = np.random.default_rng([pool.settings.seed, fold])
    row, donor, kind = cells.rows()
    rows, first, held_row = np.unique(row[held], return_index=True, return_inverse=True)
    group = np.full(len(counts.obs), -1, dtype=np.int32)
    group[cells.cells[held]] = held_row
    summed = pool.screened.rows.sums.within(group) or sum_groups(counts, group)
    sums = summed.counts[summed.group[cells.cells[held][first]]]
    n_cells = np.bincount(held_row)
    donor = donor[rows]
    kind = kind[rows]
    of_type = kind == np.arange(n_types)[:, None]
    pooled = of_type @ sums / np.maximum(of_type @ n_cells, 1)[:, None]

    there = np.flatnonzero(of_type.any(axis=1))
    fractions = np.zeros((_SAMPLES, n_types))
    fractions[:, there] = rng.dirichlet(np.ones(len(there)), _SAMPLES)
    fractions[np.arange(_SAMPLES), np.resize(there, _SAMPLES)] = 2 * RARE
    fractions /= fractions.sum(axis=1, keepdims=True)
    means = []
    for shares, who in zip(fractions, np.resize(np.unique(donor), _SAMPLES), strict=True):
        profiles = pooled.copy()
        of_donor = (donor == who) & (n_cells >= FEWEST_CELLS)
        profiles[kind[of_donor]] = sums[of_donor] / n_cells[of_donor, None]
        means.append(shares @ profiles / (shares @ profiles).mean())
    spread = pool.settings.search.platform_spread
    n_genes = sums.shape[1]
    ratios = platform_ratios(spread, (_PLATFORMS, n_genes), rng)
    platforms = [rng.poisson(READS_PER_GENE * ratio * means).T.astype(float) for ratio in ratios]
    return Bulks(platforms, fractions, np.ones(n_genes, dtype=bool))


def platform_ratios(spread: float, shape: int | tuple[int, int], rng: np.random.Generator) -> Floats:
    """Genes' ratios of bulk to reference, whose logs have long tails and this standard deviation."""
    return np.exp(spread * np.clip(rng.laplace(0, 2**-0.5, shape), -5, 5))


def _matched(screened: Screened, held: Mask, matched: Matched) -> Bulks:
    """The held-out donors' own bulks. The truth is each donor's shares of cells in the reference."""
    cells = screened.cells
    is_held = np.isin(matched.donor, cells.donor.codes[held])
    numbers = (membership(cells.donor.codes) @ np.eye(len(screened.reference.types))[cells.cell_type.codes])[
        matched.donor[is_held]
    ]
    return Bulks([matched.values[:, is_held]], numbers / numbers.sum(axis=1, keepdims=True), matched.present)


def _score(pool: Pool, genes: Ints, types: tuple[str, ...], bulks: Bulks) -> dict[str, float]:
    """Errors of the default solver, among the types that the fold's reference has."""
    known = [types.index(name) for name in pool.screened.reference.types]
    total = bulks.fractions[:, known].sum(axis=1, keepdims=True)
    truth = bulks.fractions[:, known] / np.maximum(total, 1e-300)
    panel = bare_panel(pool.screened, genes)
    found = np.array([plain_fractions(panel, values, bulks.present) for values in bulks.platforms])
    return error_measures(found, truth)


def error_measures(found: Floats, truth: Floats) -> dict[str, float]:
    """The three measures of estimates (platforms × samples × types) by which a panel is chosen."""
    squares = (found - truth) ** 2
    is_rare = (truth > 0) & (truth <= _RARE_BELOW)
    return {
        "rmse": float(np.sqrt(squares.mean())),
        "worst_type_rmse": float(np.sqrt(squares.mean(axis=(0, 1)).max())),
        "rare_recall": float((found >= truth / 2)[:, is_rare].mean()) if is_rare.any() else np.nan,
    }


def one_standard_error(scores: pd.DataFrame) -> int:
    """The smallest size that is within one standard error of the best size, on all three measures."""
    by_size = scores.assign(rare_recall=-scores["rare_recall"]).groupby("size")[_MEASURES]
    means = by_size.mean()
    errors = by_size.sem().fillna(0)
    best = means["rmse"].idxmin()
    return int(means.index[~(means > means.loc[best] + errors.loc[best]).any(axis=1)][0])


def _averaged(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    groups = scores.groupby(by, sort=False)[_MEASURES]
    table = groups.mean().join(groups.sem().add_suffix("_se"))
    return table[[name + suffix for name in _MEASURES for suffix in ("", "_se")]].reset_index()


def _summarise(scores: pd.DataFrame, strategy: str, notes: tuple[str, ...]) -> Validation:
    plain = scores[scores["outer"] < 0]
    outer = []
    for (name, fold), of_fold in plain.groupby(["strategy", "fold"], sort=False):
        inner = scores[(scores["strategy"] == name) & (scores["outer"] == fold)]
        picked = best_candidate(inner if len(inner) else of_fold)[["size", "place"]].drop_duplicates()
        outer.append(of_fold.merge(picked))
    own = plain[plain["strategy"] == strategy]
    size, place = best_candidate(own)[["size", "place"]].iloc[0]
    best = pd.concat([at_best_places(part) for _, part in plain.groupby("strategy", sort=False)])
    sizes = _averaged(best, ["strategy", "size"])
    chosen = pd.concat(outer)
    sizes["chosen"] = (sizes["strategy"] == strategy) & (sizes["size"] == size)
    nested = _averaged(chosen, ["strategy"])
    nested.insert(1, "median_size", chosen.groupby("strategy", sort=False)["size"].median().to_numpy())
    return Validation(sizes, nested, int(size), notes, place, _averaged(own[own["size"] == size], ["place"]))
