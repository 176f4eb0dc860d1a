"""What an inspection found, and the text that it prints as."""

from __future__ import annotations

from dataclasses import dataclass, field
from textwrap import indent

import pandas as pd

from genewinnow.design import vocabulary as words
from genewinnow.errors import option
from genewinnow.inspection.design import WHOLLY
from genewinnow.inspection.roles import ROLES
from genewinnow.inspection.text import examples, grid, paragraphs, shorten

_MOST_ROWS = 8
_MOST_CANDIDATES = 3


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `inspect` found. It prints as a page of text, which shows the first rows of each table.

    Attributes
    ----------
    kind
        'cells', summed 'samples', a 'bulk' table or a 'result'. The last two fill only some fields.
    summary, genes, design
        Sentences on the size of the data, the genes' names, and the pairing and control.
    matrices
        Each matrix, whether it holds counts, and whether it is used.
    columns
        Each column of the cell table, and what it holds.
    roles
        The columns that could be donor, condition, cell type, sample, batch or covariate, with evidence.
    control
        The level of the condition that reads most like a control.
    problems
        Missing values, and labels that may be misspelt.
    cells
        The number of cells for each donor, condition and cell type.
    confounded
        The batches and covariates that go along with the condition.
    commands
        Each analysis with a `line` to paste, or the `obstacle` to running it.

    Examples
    --------
    >>> import genewinnow as gw
    >>> found = gw.inspect(gw.simulate.case_control(4, 4, 20))
    >>> found.commands["command"].iloc[0]
    'de'
    """

    kind: str
    summary: tuple[str, ...]
    genes: str = ""
    matrices: pd.DataFrame = field(default_factory=pd.DataFrame)
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    roles: pd.DataFrame = field(default_factory=pd.DataFrame)
    control: str | None = None
    problems: pd.DataFrame = field(default_factory=pd.DataFrame)
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    design: tuple[str, ...] = ()
    confounded: pd.DataFrame = field(default_factory=pd.DataFrame)
    commands: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        has_labels = self.kind in ("cells", "samples")
        sections = {
            self.kind.capitalize(): paragraphs(self.summary),
            "Counts": _matrices(self.matrices),
            "Genes": paragraphs([self.genes]),
            "Columns": _roles(self.roles, self.columns) if has_labels else "",
            "Labels to check": _problems(self.problems),
            "Design": "\n\n".join(filter(None, [_groups(self.cells, self.kind), paragraphs(self.design)])),
            "Confounded with the condition": _confounded(self.confounded),
            "Commands": _commands(self.commands, self.roles),
        }
        return "\n\n".join(f"{title}\n{body}" for title, body in sections.items() if body)


def _rest(table: pd.DataFrame) -> list[str]:
    return [f"and {len(table) - _MOST_ROWS:,} more"] if len(table) > _MOST_ROWS else []


def _first_rows(table: pd.DataFrame, rows: list[list[str]], right: tuple[int, ...] = ()) -> str:
    return "\n".join(filter(None, [grid(rows, right) if rows else "", paragraphs(_rest(table))]))


def _matrices(table: pd.DataFrame) -> str:
    return _first_rows(
        table, [[shorten(part.matrix), part.verdict] for part in table[:_MOST_ROWS].itertuples()]
    )


def _problems(table: pd.DataFrame) -> str:
    return _first_rows(
        table, [[shorten(part.column), part.problem] for part in table[:_MOST_ROWS].itertuples()]
    )


def _roles(roles: pd.DataFrame, columns: pd.DataFrame) -> str:
    if columns.empty:
        return paragraphs(
            [f"The cells have no labels. Add a table with a row per cell with {option('metadata', 'TABLE')}."]
        )
    rows = []
    for role in ROLES:
        part = roles[roles["role"] == role]
        is_listed = role in (words.BATCH, words.COVARIATE)
        if part.empty:
            rows.append([role, "-", "No column fits."])
        for at, one in enumerate(part[:_MOST_CANDIDATES].itertuples()):
            mark = "?" if one.is_guess or not (one.chosen or is_listed or at) else ""
            lead = role if not at else "" if is_listed else "  or"
            rows.append([lead, shorten(one.column) + mark, f"{one.values}. Evidence: {one.evidence}."])
        if len(part) > _MOST_CANDIDATES:
            rows.append(["", "", f"Also {examples(part['column'][_MOST_CANDIDATES:])}."])
    rest = columns[~columns["column"].isin(roles["column"])]
    headings = {"groups": "Other labels", "nothing": "Empty"}
    others = [
        f"{headings.get(holds, f'With {holds}')}: {examples(part['column'], 5)}."
        for holds, part in rest.groupby("holds")
    ]
    return "\n".join(filter(None, [grid(rows), paragraphs(others)]))


def _groups(cells: pd.DataFrame, kind: str) -> str:
    """A row for each condition, and one for each of the largest cell types. `kind` is what is counted."""
    cells = cells.rename(columns={f"n_{kind}": "n"})
    parts = []
    headings = [name for name in ("condition", "cell_type") if name in cells]
    for heading in headings or cells.columns.intersection(["donor"]):
        groups = [("all", cells)] if heading == "donor" else list(cells.groupby(heading, observed=True))
        if heading == "cell_type":
            groups.sort(key=lambda group: -group[1]["n"].sum())
        elif len(groups) > 2 * _MOST_ROWS:
            groups = [(f"all {len(groups):,}", cells)]
        parts.append([heading.replace("_", " ").replace("donor", ""), kind, "donors", f"{kind} per donor"])
        parts += [[shorten(name), *_sizes(part)] for name, part in groups[:_MOST_ROWS]]
        if len(groups) > _MOST_ROWS:
            rest = pd.concat([part for _, part in groups[_MOST_ROWS:]])
            parts.append([f"{len(groups) - _MOST_ROWS:,} more", *_sizes(rest)])
        parts.append([""] * 4)
    return grid([row[: 4 if "donor" in cells else 2] for row in parts[:-1]], right=(1, 2)) if parts else ""


def _sizes(cells: pd.DataFrame) -> list[str]:
    total = f"{cells['n'].sum():,}"
    if "donor" not in cells:
        return [total, "", ""]
    sizes = cells.groupby("donor", observed=True)["n"].sum()
    return [total, f"{len(sizes):,}", f"{sizes.min():,} to {sizes.max():,}, median {sizes.median():,.0f}"]


def _confounded(table: pd.DataFrame) -> str:
    rows = [
        [
            shorten(part.column),
            "Wholly: its effect cannot be told from the condition's, unless it is a batch with two or more "
            "labels in each group."
            if part.extent == WHOLLY
            else f"Largely: it explains {part.share:.0%} of the condition, so adjusting for it costs power.",
        ]
        for part in table[:_MOST_ROWS].itertuples()
    ]
    return _first_rows(table, rows)


def _commands(commands: pd.DataFrame, roles: pd.DataFrame) -> str:
    parts = []
    guessed = roles[roles["chosen"] & roles["is_guess"]] if len(roles) else roles
    if len(guessed) and commands["line"].any():
        guesses = "; ".join(f"{part.role} '{shorten(part.column)}'" for part in guessed.itertuples())
        way = f"{option('donor')} and {option('condition')} overrule them."
        parts.append(paragraphs([f"Check the guesses first: {guesses}. {way}"]))
    if len(commands) > 1 and commands["obstacle"].nunique() == 1 and not commands["line"].any():
        return _comments([f"None can run. {commands['obstacle'].iloc[0]}"])
    for part in commands.itertuples():
        if part.line:
            parts.append("\n".join(filter(None, [indent(part.line, "  "), _comments(part.notes)])))
        else:
            parts.append(_comments([f"No {part.command}: {part.obstacle}"]))
    return "\n\n".join(parts)


def _comments(notes: list[str]) -> str:
    """Remarks between commands, marked as comments."""
    lines = grid([["", note] for note in notes]).splitlines() if notes else []
    return "\n".join(f"  # {line.strip()}" for line in lines)
