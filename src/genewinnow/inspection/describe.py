"""From the tables of cells and of genes to those of an inspection."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.design import labels
from genewinnow.design import vocabulary as words
from genewinnow.design.samples import describe_pairing
from genewinnow.design.summed import rows_stand_alone
from genewinnow.errors import InputError, option, plural
from genewinnow.genes import GeneNames, holds_ids
from genewinnow.inspection.columns import Grouping, read_columns
from genewinnow.inspection.design import count_cells, find_confounders, thin_out
from genewinnow.inspection.proposals import (
    Proposal,
    control_of,
    propose_de,
    propose_panel,
    propose_programs,
    propose_proportions,
)
from genewinnow.inspection.result import Inspection
from genewinnow.inspection.roles import Roles, assign_roles
from genewinnow.inspection.text import examples

_MOST_SUMMED = 20_000  # rows
_MOST_BULK = 2000


@dataclass(frozen=True)
class CellLabels:
    """The cell table. `joined(cells, keys)` is some of its rows, had the metadata been joined on `keys`.

    Its rows are samples if it is `summed`. A table without genes may give each row's number of cells.
    """

    obs: pd.DataFrame
    joined: Callable[[Ints, Sequence[str]], pd.DataFrame]
    keys: tuple[str, ...] = ()
    summed: bool = False
    n_cells: Ints | None = None
    has_genes: bool = True


def describe_labels(
    found: Inspection, given: CellLabels, donor: str | None, condition: str | None
) -> tuple[Inspection, list[Proposal]]:
    """Add what the labels show, and propose the analyses."""
    obs = given.obs
    noun = "cell" if not given.summed else "sample" if given.has_genes else "row"
    groupings, columns = read_columns(obs, given.summed, donor and labels.own_name(obs, donor))
    if donor is not None and donor == condition:
        raise InputError(
            f"{option('donor')} and {option('condition')} are both '{donor}'. Name two different columns."
        )
    roles = assign_roles(
        groupings, _named(obs, groupings, donor, "donor"), _named(obs, groupings, condition, "condition")
    )
    few = thin_out(roles, len(obs))
    cells = count_cells(roles, noun if given.has_genes else "cell", given.n_cells)

    def table_for(keys: Sequence[str]) -> pd.DataFrame:
        return given.joined(few, keys)

    de, pairing = propose_de(roles, table_for, given.keys, given.summed, given.has_genes)
    confounded = find_confounders(roles, few)
    control, about_control = control_of(roles)
    design = [pairing or _pairing(cells), about_control]
    if {words.DONOR, words.CONDITION} <= set(roles.chosen) and confounded.empty:
        design.append("No batch or covariate here is confounded with the condition.")
    found = replace(
        found,
        columns=columns,
        roles=_tabulate(roles),
        control=control,
        problems=_problems(roles, groupings, noun),
        cells=cells,
        design=tuple(filter(None, design)),
        confounded=confounded,
    )
    if not given.has_genes:
        return found, [replace(propose_proportions(de, roles, table_for), notes=de.notes)]
    if given.summed:
        return found, [de]
    proposals = [de, propose_programs(de, roles, table_for, len(obs)), propose_panel(roles, table_for)]
    if words.CELL_TYPE in roles.chosen and not de.obstacle:
        proposals.insert(1, propose_proportions(de, roles, table_for))
    return found, proposals


def labels_look_summed(obs: pd.DataFrame, donor: str | None) -> bool:
    """Whether the likely donor, condition and cell type leave each row nearly alone, as `de` would find."""
    if len(obs) > _MOST_SUMMED:
        return False
    # Only its name can tell a column with a donor on each row from one of barcodes.
    for one_row_each in (True, False) if len(obs) <= _MOST_BULK else (False,):
        groupings = read_columns(obs, one_row_each)[0]
        given = next((each for each in groupings if donor and each.name == labels.own_name(obs, donor)), None)
        roles = assign_roles(groupings, given)
        unit = roles.column(words.DONOR)
        if unit and (unit is given or not one_row_each or unit.kind in (words.DONOR, words.SAMPLE)):
            return rows_stand_alone(obs, [unit.name, *map(roles.name, (words.CONDITION, words.CELL_TYPE))])
    return False


def likely_keys(obs: pd.DataFrame, headings: Sequence[str], donor: str | None) -> tuple[str, ...]:
    """The columns that a metadata table with these headings may have a row for each value of."""
    groupings, _ = read_columns(obs)
    roles = assign_roles(groupings)
    units = [
        roles.name(words.SAMPLE),
        donor and labels.own_name(obs, donor),
        roles.name(words.DONOR),
        *headings[:1],
    ]
    keys = [name for name in dict.fromkeys(units) if name is not None and name in obs.columns]
    return tuple(keys or [each.name for each in groupings if each.size > 1])


def _named(obs: pd.DataFrame, groupings: list[Grouping], name: str | None, role: str) -> Grouping | None:
    if name is None:
        return None
    name = str(labels.column(obs, name, role).name)
    for each in groupings:
        if each.name == name:
            return each
    raise InputError(
        f"Column '{name}' is empty or differs from cell to cell, so it cannot be {option(role)}. "
        "Name a column that describes donors or samples."
    )


def _pairing(cells: pd.DataFrame) -> str:
    """The pairing of a study that `de` would refuse."""
    if not {"donor", "condition"} <= set(cells):
        return ""
    rows = cells[["donor", "condition"]].astype(str).assign(sample="")
    return describe_pairing(rows)


def _tabulate(roles: Roles) -> pd.DataFrame:
    rows = [
        (
            role,
            each.name,
            each is roles.chosen.get(role),
            each.is_guess,
            _values(each.column),
            "; ".join(each.evidence),
        )
        for role, candidates in roles.candidates.items()
        for each in candidates
    ]
    table = pd.DataFrame(rows, columns=["role", "column", "chosen", "is_guess", "values", "evidence"])
    return table.astype({"chosen": bool, "is_guess": bool})


def _values(column: Grouping) -> str:
    count = plural(len(column.levels), "value")
    if column.numbers is not None and np.isfinite(column.numbers).all() and len(column.levels) > 3:
        return f"{count} from {column.numbers.min():.10g} to {column.numbers.max():.10g}"
    return (
        examples(column.levels) if len(column.levels) <= 3 else f"{count}, like {examples(column.levels[:2])}"
    )


def _problems(roles: Roles, groupings: list[Grouping], noun: str) -> pd.DataFrame:
    """Holes and doubtful spellings, in the columns that the commands use first."""
    chosen = {each.name for each in roles.chosen.values()}
    possible = {each.name for candidates in roles.candidates.values() for each in candidates}
    donor = roles.column(words.DONOR)
    rows = []
    for column in sorted(groupings, key=lambda each: (each.name not in chosen, each.name not in possible)):
        missing = column.labels.isna()
        if missing.any() and column.name in possible:
            whose = donor.labels[missing].dropna().unique() if donor and donor.name != column.name else ()
            of = f", of donor {examples(whose)}" if len(whose) else ""
            fate = " Analyses that use it drop them." if column.name in chosen else ""
            if column.nobodies:
                fate = f" Names like {examples(column.nobodies)} are no one person.{fate}"
            rows.append((column.name, f"No value for {plural(int(missing.sum()), noun)}{of}.{fate}"))
        if column.name in chosen and (blanks := words.placeholders(column.levels)):
            cells = plural(int(column.labels.isin(blanks).sum()), noun)
            rows.append((column.name, f"{examples(blanks)} ({cells}) will count as a group like any other."))
        if not column.is_fractional and (alike := near_duplicates(column.levels)):
            more = f" So may {plural(len(alike) - 2, 'more set')}." if len(alike) > 2 else ""
            sets = "; ".join(examples(spellings) for spellings in alike[:2])
            rows.append((column.name, f"These may be one label, spelt in several ways: {sets}.{more}"))
    return pd.DataFrame(rows, columns=["column", "problem"])


def near_duplicates(levels: Sequence[str]) -> list[tuple[str, ...]]:
    """Sets of labels that differ only in case, separators, a plural or leading zeros."""
    alike: dict[str, list[str]] = {}
    for level in levels:
        plain = re.sub(r"(?<![\d.,])0+(?=\d)", "", level.casefold())
        # Signs stay, as in 'CD4-', and so does what parts two numbers.
        plain = re.sub(r"(?<=[^\W\d])[\s_.-]+(?=\w)|(?<=[\d+])[\s_]+(?=[^\W\d])", "", plain)
        alike.setdefault(re.sub(r"(?<=[a-z]{4})s$", "", plain), []).append(level)
    return [tuple(spellings) for spellings in alike.values() if len(spellings) > 1]


def describe_genes(genes: GeneNames) -> str:
    """The kind of names, what else the genes can be matched by, and any repeats."""
    names = pd.Index(genes.names, dtype=object)
    half = len(names) / 2
    has_ids = sum(map(bool, genes.ids)) > half
    symbols = [symbol for symbol in genes.symbols if re.search(r"[^\W\d]", symbol)]
    if holds_ids(genes.names):
        kind = "Ensembl ids"
        also = "symbols" if len(symbols) > half else ""
    elif sum(name.isdecimal() for name in genes.names) > half:
        kind = "numbers"
        also = "symbols" if len(symbols) > half else "Ensembl ids" if has_ids else ""
    else:
        kind = "symbols"
        also = "Ensembl ids" if has_ids else ""
    shown = examples(genes.names[:: max(len(names) // 3, 1)][:3])
    sentences = [f"Named by {kind}, such as {shown}."]
    if also:
        sentences.append(f"Their {also} are given too.")
    elif kind != "symbols":
        sentences.append("There are no symbols, so gene sets and bulk tables must use these names too.")
    if len(repeated := names[names.duplicated()].unique()):
        sentences.append(f"Repeated: {plural(len(repeated), 'name')}, {examples(repeated)}.")
    return " ".join(sentences)


def describe_features(var: pd.DataFrame) -> str:
    """What stands among the genes without being one, such as antibodies or guides."""
    kinds = var["feature_types"].value_counts() if "feature_types" in var else pd.Series()
    others = kinds[(kinds > 0) & (kinds.index != "Gene Expression")]
    if not kinds.get("Gene Expression") or others.empty:
        return ""
    return f"Analyses leave out {plural(int(others.sum()), 'feature')} of type {examples(others.index)}."
