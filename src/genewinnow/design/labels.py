"""What a column of the cell table means: labels or numbers, and which values are missing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.errors import InputError, as_text, listing, not_found, option

_BLANK = frozenset({"", "nan", "NaN", "<NA>"})
_NOT_AVAILABLE = frozenset({"NA", "N/A", "n/a", "#N/A"})
_NAMES_A_GROUPING = re.compile(
    r"(batch|run|lane|pool|plate|chip|site|cent(er|re)|cohort|cluster|library|region|group)"
    r"[\s._-]*(id|no|nr|num|number)?$",
    re.IGNORECASE,
)
_GENOTYPE = re.compile(r"(([a-z])\2 ?)+|([a-z]\w*)/\3")  # as in AA, AaBb or Sod/sod
_MOST_CODES = 12
_MANY_VALUES = 30  # too many for each to have clearly fewer cells than the last
_FEWEST_STEPS = 4
_CLEAR_STEP = 2.5  # standard errors
_STEADY_FALL = 0.7  # a rank correlation
_THIN_END = 2  # cells
_THIN_SHARE = 0.03  # of the cells at the peak
MOST_DONORS = 10_000
MOST_LABELS = 50_000
_MAY_BE_NUMBERS = ("covariates", "formula")
_MOST_BY_ROLE = {"donor": MOST_DONORS} | dict.fromkeys(
    ("cell_type", "condition", "sample", "batch", *_MAY_BE_NUMBERS), MOST_LABELS
)


@dataclass(frozen=True)
class Caller:
    """How the analysis that asks differs from `de`.

    `names` has its options for the roles that it calls otherwise, such as {'donor': 'subject'}; an
    empty name says that it has no such option. `table` is what its messages call the table. With
    `guesses_control`, a control that was not named is the level that reads most like one. With
    `as_published`, batches are always fixed effects and covariates' levels are sorted, as in eSVD2.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    table: str = "the cell table"
    guesses_control: bool = False
    as_published: bool = False

    def option(self, role: str, value: object = None) -> str:
        """The caller's option for a role, spelt for a message."""
        return option(self.names.get(role, role) or "formula", value)  # a formula can give any role

    def offers(self, role: str) -> bool:
        """Whether advice may name this role's option."""
        return self.names.get(role) != ""


DE = Caller()


def own_name(table: pd.DataFrame, name: str) -> str:
    """A column's name as the table spells it, if only letter case differs and that leaves no doubt."""
    alike = {other for other in table.columns if as_text(other).casefold() == as_text(name).casefold()}
    return alike.pop() if len(alike) == 1 and name not in table.columns else name


def column(table: pd.DataFrame, name: str, role: str, what: str = "", caller: Caller = DE) -> pd.Series:
    """Look up the column that the option for a role names. `what` is the table, in a message."""
    what = what or caller.table
    if (name := own_name(table, name)) not in table.columns:
        if table.columns.empty:
            raise InputError(
                f"{what.capitalize()} has no columns, so '{name}' ({caller.option(role)}) is not among them. "
                f"Add labels with {caller.option('metadata')}."
            )
        raise not_found(name, f"a column of {what} ({caller.option(role)})", table.columns)
    values = table[name]
    if isinstance(values, pd.DataFrame):
        raise InputError(f"{what.capitalize()} has several columns called '{name}'. Rename all but one.")
    _require_few_values(values, role, caller)
    return values


def _require_few_values(values: pd.Series, role: str, caller: Caller) -> None:
    """Refuse barcodes and measurements as labels. Merely sorting a million of them takes many seconds."""
    most = _MOST_BY_ROLE.get(role, len(values))
    if len(values) <= most or (count := values.nunique()) <= most:
        return
    first = values.dropna().iloc[:100].astype(str)
    if role in _MAY_BE_NUMBERS and first.str.fullmatch(r"[-+\d\s.,eE]+").any():
        return
    raise InputError(
        f"Column '{values.name}' has {count:,} different values, such as {listing(first.unique()[:2])}. "
        f"That is past the limit for {caller.option(role)}. Name a column whose labels many cells share."
    )


def columns(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Some covariates' columns, under the names that were given."""
    return pd.DataFrame({name: column(table, name, "covariates").array for name in names}, table.index)


def as_labels(values: pd.Series, keep: Collection[str] = ()) -> pd.Categorical:
    """Read a column as text labels in sorted order. Blanks, and 'NA' unless in `keep`, are missing."""
    codes, distinct = pd.factorize(values)
    array = np.asarray(distinct)  # as a Python float, float32's 0.1 would read 0.10000000149
    texts = [as_text(value) for value in (array if array.dtype.kind == "f" else distinct)]
    levels = sorted(set(texts) - _BLANK - (_NOT_AVAILABLE - set(keep)), key=_natural_order)
    position = {level: index for index, level in enumerate(levels)}
    recoded = np.array([*(position.get(text, -1) for text in texts), -1])[codes]
    return pd.Categorical.from_codes(recoded, pd.Index(levels, dtype=object))


def in_given_order(labels: pd.Categorical, values: pd.Series) -> pd.Categorical:
    """Give labels the order of the factor that they were read from, unless that is merely alphabetical."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return labels
    given = [as_text(level) for level in values.cat.categories.to_numpy()]
    if given == sorted(given) and not values.cat.ordered:
        return labels
    order = dict.fromkeys([*given, *labels.categories])
    return labels.reorder_categories([level for level in order if level in labels.categories])


def as_identifiers(values: pd.Series) -> pd.Categorical:
    """Read donor or sample names, among which 'NA' may be somebody's initials, but 'None' is nobody."""
    names = as_labels(values, keep={"NA"})
    return names.remove_categories("None") if "None" in names.categories else names


def _natural_order(text: str) -> tuple[list[str | int], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))], text


def require_one_spelling(labels: pd.Categorical, name: str) -> None:
    """Refuse labels that differ only in how they were typed, unless they are written as genotypes are."""
    spellings: dict[str, list[str]] = {}
    for label in labels.remove_unused_categories().categories:
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        spellings.setdefault(plain, []).append(label)
    for plain, alike in spellings.items():
        is_case = len({label.casefold() for label in alike}) == 1
        if len(alike) > 1 and not (is_case and _GENOTYPE.fullmatch(plain)):
            raise InputError(
                f"Column '{name}' has {listing(alike)}, which differ only in "
                f"{'letter case' if is_case else 'spacing, a full stop or the form of their letters'}. "
                "Spell them alike if they are one group. If they are different groups, give them distinct "
                f"names or pass {option('exact_labels', True)}."
            )


def find_level(labels: pd.Categorical, wanted: object, name: str, role: str) -> str:
    """Match a level as typed, so that 0 finds '0' or '0.0', and 'false' finds False."""
    text = as_text(wanted)
    levels = list(labels.categories)
    if text in levels:
        return text
    if text.capitalize() in levels and set(levels) <= {"True", "False"}:
        return text.capitalize()
    same_number = np.flatnonzero(_parse_numbers(levels) == _parse_numbers([text])[0])
    if len(same_number) == 1:
        return levels[same_number[0]]
    raise not_found(text, f"a value of column '{name}' ({DE.option(role)})", levels)


def _parse_numbers(texts: Collection[str]) -> np.ndarray:
    with_points = pd.Series([text.replace(",", ".") for text in texts], dtype=object)
    return pd.to_numeric(with_points, errors="coerce").to_numpy(dtype=float)


def parse_numbers(labels: pd.Categorical) -> np.ndarray:
    """Each label as a number, with a decimal point or comma; NaN for the others."""
    return np.append(_parse_numbers(labels.categories), np.nan)[labels.codes]


def as_numbers(values: pd.Series, name: str, caller: Caller = DE) -> np.ndarray | None:
    """Read a column as numbers, also from text; None if it holds labels."""
    if pd.api.types.is_bool_dtype(values):
        return None
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan)
    labels = as_labels(values)
    texts = labels.categories
    parsed = np.isfinite(_parse_numbers(texts))
    if parsed.all():
        thousands = [text for text in texts if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text)]
        if thousands and len(thousands) == sum("," in text for text in texts):
            raise InputError(
                f"In column '{name}', the comma of '{thousands[0]}' may mark thousands or decimals. "
                "Write the numbers without commas."
            )
        return parse_numbers(labels)
    if parsed.sum() >= 2 and parsed.mean() > 0.5:
        raise InputError(
            f"Column '{name}' holds numbers, but also {listing(texts[~parsed])}. Replace that with "
            f"a number, or pass the column {as_groups(name, caller)} if its values are labels."
        )
    return None


def as_groups(name: str, caller: Caller) -> str:
    """How to have a column of numbers fitted as groups."""
    if caller.offers("batch"):
        return f"with {caller.option('batch')}"
    return f"as factor({name}) in {caller.option('formula')}"


def looks_like_codes(numbers: np.ndarray, name: str) -> bool:
    """Whether whole numbers stand for groups: by the column's name, or by running 1, 2, 3 ..."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < 3 or np.any(distinct != np.round(distinct)):
        return False
    counted_off = distinct[0] in (0, 1) and np.all(np.diff(distinct) == 1) and len(distinct) <= _MOST_CODES
    return bool(counted_off or _NAMES_A_GROUPING.search(name))


def looks_measured(labels: pd.Categorical, is_named_so: bool = False) -> bool:
    """Whether labels are numbers that thin out from a peak to single cells, as a measurement's values do.

    How many cells a donor has does not follow from the donor's number, and donors' cells lie together.
    A column that `is_named_so`, like 'percent_mt', may have been cut off before it thins out.
    """
    numbers = _parse_numbers(labels.categories)
    if len(numbers) < _FEWEST_STEPS or np.isnan(numbers).any():
        return False
    order = np.argsort(numbers)
    sizes = np.bincount(labels.codes[labels.codes >= 0], minlength=len(numbers))[order]
    changes_by_chance = 1 - np.sum((sizes / max(sizes.sum(), 1)) ** 2)
    if np.mean(np.diff(labels.codes) != 0) < changes_by_chance / 2:
        return False
    if len(sizes) < _MANY_VALUES:
        is_thin = min(sizes[0], sizes[-1]) <= max(_THIN_END, _THIN_SHARE * sizes.max())
        return _falls_step_by_step(sizes) and bool(is_thin or is_named_so)
    density = pd.Series(sizes / np.maximum(np.gradient(numbers[order]), np.finfo(float).tiny))
    tenth = len(sizes) // 10
    peak = density.rolling(2 * tenth + 1, center=True, min_periods=1).median().argmax()
    distance = pd.Series(np.abs(np.arange(len(sizes)) - peak))
    is_thin = min(np.median(sizes[:tenth]), np.median(sizes[-tenth:])) <= _THIN_END
    falls = density.nunique() > 1 and density.rank().corr(distance.rank()) < -_STEADY_FALL
    return bool(falls and (is_thin or is_named_so))


def _falls_step_by_step(sizes: Ints) -> bool:
    """Whether numbers of cells fall several times on the way out from their peak, and never rise."""
    # The roots of counts differ by chance with a variance of a half.
    steps = np.diff(np.sqrt(2 * sizes)) * np.where(np.arange(len(sizes) - 1) < sizes.argmax(), 1, -1)
    return bool(np.sum(steps > _CLEAR_STEP) >= _FEWEST_STEPS and steps.min() > -_CLEAR_STEP)


def select_cells(obs: pd.DataFrame, conditions: Sequence[str]) -> Mask:
    """Apply COL=VALUE conditions. Those on one column are alternatives; all columns must match."""
    allowed: dict[str, Mask] = {}
    for condition in conditions:
        name, equals, value = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"{option('where')} takes COL=VALUE, as in region=cortex, not '{condition}'.")
        labels = as_labels(column(obs, name, "where"), keep={value})
        allowed[name] = allowed.get(name, False) | (labels == find_level(labels, value, name, "where"))
    keep = np.all([np.ones(len(obs), dtype=bool), *allowed.values()], axis=0)
    if not keep.any():
        raise InputError(f"No cell meets all of {listing(conditions)}. Loosen {option('where')}.")
    return keep
