"""Batches that are nested in the arms, and so are random effects: the replicates are then whole batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.design.contrasts import Columns, Contrast
from genewinnow.stats.matrices import independent_columns, is_estimable, membership

FEWEST_PER_ARM = 2
_FEWEST_BY_CHOICE = 4  # with fewer batches, what fixed effects leave of a contrast is the better test
_MOST_STRAY_SHARE = 0.2  # of the cells in a sample's main batch
_FEWEST_CELLS = 3
_FEWEST_PAIRED = 3  # two would leave one degree of freedom
_TINY = 1e-6
# What fixed effects for a batch leave of a contrast, from the worst to the best.
_NOTHING, _ONE_UNIT, _REPLICATED = range(3)


def without_strays(batch: pd.Categorical, sample: Ints, n_cells: Ints | None) -> pd.Categorical:
    """Give a sample's main batch to the few cells that it has in another. Lines may hold `n_cells`."""
    weights = None if n_cells is None else n_cells.astype(float)
    sizes = (membership(sample, weights) @ membership(batch.codes).T).toarray()
    is_stray = sizes < np.maximum(_MOST_STRAY_SHARE * sizes.max(axis=1, keepdims=True), _FEWEST_CELLS)
    is_stray &= sizes < sizes.max(axis=1, keepdims=True)
    codes = np.where(is_stray[sample, batch.codes], sizes.argmax(axis=1)[sample], batch.codes)
    return pd.Categorical.from_codes(codes, dtype=batch.dtype)


def choose_random(
    matrix: Floats,
    columns: Columns,
    contrasts: Sequence[Contrast],
    batches: Mapping[str, pd.Categorical],
    sample: Ints,
    sheet: pd.DataFrame,
) -> tuple[tuple[str, ...], pd.Categorical | None]:
    """The batches to fit as a random effect, and each sample's unit; nothing if fixed effects serve better.

    `matrix` and `sheet`, with the `donor`, `condition` and `arm`, have a row for each sample.
    `batches` and `sample` have a value for each cell.
    """
    member = sheet.groupby(["donor", "condition"], sort=False).ngroup().to_numpy()
    condition = (pd.get_dummies(sheet["arm"]) if columns.levels else sheet[["condition"]]).to_numpy(float)
    condition = condition[np.unique(member, return_index=True)[1]]
    random: tuple[str, ...] = ()
    unit = None
    # Once pools are the units, a site may prove to compare no more than one pool with another.
    while True:
        codes = pd.factorize(sheet["donor"])[0] if unit is None else unit.codes
        left = {
            name: _left_by(name, matrix, columns, contrasts, codes) for name in batches if name not in random
        }
        needed = tuple(name for name in left if left[name] == _NOTHING)
        wanted = tuple(name for name in left if left[name] < _REPLICATED)
        for names in filter(None, dict.fromkeys([wanted, needed])):
            found = _units([batches[name] for name in random + names], member[sample], condition)
            if found is not None and _is_usable(found[member], sheet, is_needed=names == needed):
                random += names
                unit = found[member]
                break
        else:
            return random, None if unit is None else _paired(unit, sheet)


def _left_by(batch: str, matrix: Floats, columns: Columns, contrasts: Sequence[Contrast], unit: Ints) -> int:
    """The most that fixed effects for a batch leave of any contrast."""
    without = matrix * ~(columns.is_batch & columns.is_adjustment)
    fixed = np.where(columns.of_term(batch), matrix, without)
    before = _support(without, contrasts, unit)
    after = _support(fixed, contrasts, unit)
    return _REPLICATED if before == after else max(after)


def _support(matrix: Floats, contrasts: Sequence[Contrast], unit: Ints) -> list[int]:
    """Whether each contrast can be estimated, and whether it still can without any one unit."""
    kept = independent_columns(matrix)
    basis, triangle = np.linalg.qr(matrix[:, kept])
    fitted_exactly = [np.empty((0, basis.shape[1]))]
    for each in np.flatnonzero(np.bincount(unit, np.sum(basis**2, axis=1)) > 1 - _TINY):
        _, leverage, directions = np.linalg.svd(basis[unit == each], full_matrices=False)
        fitted_exactly.append(directions[leverage > 1 - _TINY])
    support = []
    for contrast in contrasts:
        weights = np.linalg.solve(triangle.T, contrast.weights[:, kept].T)
        rests_on_one = np.linalg.norm(np.vstack(fitted_exactly) @ weights) > _TINY * np.linalg.norm(weights)
        if is_estimable(matrix, contrast.weights):
            support.append(_ONE_UNIT if rests_on_one else _REPLICATED)
        else:
            support.append(_NOTHING)
    return support


def _is_usable(unit: pd.Categorical, sheet: pd.DataFrame, is_needed: bool) -> bool:
    """Whether the arms have replicates. Where fixed effects would do, the units must also be better."""
    codes = pd.Series(unit.codes, sheet.index)
    per_arm = codes.groupby(sheet["arm"]).nunique()
    is_replicated = (per_arm >= FEWEST_PER_ARM).sum() >= min(2, len(per_arm))
    keeps_pairs = codes.groupby(sheet["donor"]).nunique().max() == 1
    return is_replicated and (is_needed or (keeps_pairs and codes.nunique() >= _FEWEST_BY_CHOICE))


def _units(batches: Sequence[pd.Categorical], member: Ints, condition: Floats) -> pd.Categorical | None:
    """The unit of each member, which is a donor under one condition. `condition` has a row for each.

    Batches that share a member or a coarser label are one unit, but only if they hold the same mix of
    conditions: otherwise the unit would pass off the difference between them as a precise effect.
    There are no units if a member lies in batches that must stay apart.
    """
    batches = sorted(batches, key=lambda batch: len(batch.categories))
    cells = pd.DataFrame(dict(enumerate(batch.codes for batch in batches)))
    finest = cells.groupby(list(cells.columns)).ngroup().to_numpy()
    links = np.unique(member * (finest.max() + 1) + finest, return_index=True)[1]
    member = member[links]
    batches = [batch[links] for batch in batches]
    mixes = pd.DataFrame(condition[member]).groupby(finest[links]).transform("mean").round(9)
    mix = mixes.groupby(list(mixes.columns)).ngroup()
    if mix.groupby(member).nunique().max() > 1:
        return None
    joined = _joined(batches, member)
    unit = pd.factorize(joined * len(mix) + mix)[0]

    def labels_in_unit(batch: pd.Categorical) -> pd.Series:
        ordered = pd.Series(np.asarray(batch), unit).iloc[np.argsort(batch.codes)]
        return ordered.groupby(level=0).unique().map(" + ".join)[unit]

    names = labels_in_unit(batches[0]).to_numpy(object)
    is_split = mix.groupby(joined).transform("nunique") > 1
    for batch in batches[1:]:
        names = np.where(is_split, names + ", " + labels_in_unit(batch).to_numpy(object), names)
    order = np.argsort(batches[0].codes, kind="stable")
    return pd.Categorical(names[np.unique(member, return_index=True)[1]], pd.unique(names[order]))


def _paired(unit: pd.Categorical, sheet: pd.DataFrame) -> pd.Categorical:
    """Join the units that hold the same donors under different conditions, if all units pair up so.

    Each joined unit then holds the whole comparison, so its error comes from the spread between them.
    """
    is_complete = sheet.groupby("donor")["condition"].nunique().min() == sheet["condition"].nunique()
    joined = _joined([unit], pd.factorize(sheet["donor"])[0])
    batches = pd.DataFrame({"joined": joined, "condition": sheet["condition"].to_numpy(), "unit": unit})
    batches = batches.drop_duplicates()
    has_one_of_each = not (batches.duplicated(["joined", "condition"]) | batches.duplicated("unit")).any()
    if not (is_complete and has_one_of_each and joined.max() + 1 >= _FEWEST_PAIRED):
        return unit
    names = batches["unit"].astype(object).groupby(batches["joined"]).agg(" + ".join)
    return pd.Categorical.from_codes(joined, names.to_numpy())


def _joined(batches: Sequence[pd.Categorical], member: Ints) -> Ints:
    """One number for the entries that a chain of shared members or labels connects."""
    from scipy.sparse.csgraph import connected_components

    links = sparse.vstack([membership(codes) for codes in (member, *(batch.codes for batch in batches))])
    graph = sparse.bmat([[None, links.T], [links, None]])
    return connected_components(graph, directed=False)[1][: len(member)].astype(np.int64)
