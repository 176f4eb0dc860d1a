"""`Result`: what every analysis's result does alike."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints
from genewinnow.errors import InputError, not_found, plural
from genewinnow.genes import GeneNames
from genewinnow.io.archive import Migration, Outline, write_archive
from genewinnow.io.folder import MODEL, key_path, require_writable, result_folder
from genewinnow.io.gsea import RANKS, write_ranks
from genewinnow.io.sources import PathLike
from genewinnow.io.tables import write_table
from genewinnow.results.masking import masked, write_key
from genewinnow.results.rows import NUMBER, Column, Keyed, Table
from genewinnow.status import as_note

if TYPE_CHECKING:
    import anndata as ad

_ROWS_SHOWN = 5
_ATTRIBUTES = "Attributes\n----------\n"


@dataclass(frozen=True, repr=False)
class Result(Keyed):
    """The tables, the fitted model and the notes of a run.

    Every analysis returns a subclass of this, and so does `load`.

    Attributes
    ----------
    notes : tuple of str
        What was assumed, left out or looks odd. Each has a `kind`.

    Examples
    --------
    >>> import genewinnow as gw
    >>> issubclass(gw.DEResult, gw.Result)
    True
    """

    # A subclass names the `COMMAND` that makes it, the `KEY` that it has in an AnnData, and its `TABLES`.
    # Those join the attributes in its docstring. For each older format version, `MIGRATIONS` has the steps
    # that bring a stored outline to the next version. Those of today's version run on every folder.
    COMMAND: ClassVar[str]
    KEY: ClassVar[str] = ""
    TABLES: ClassVar[Mapping[str, Table]]
    MIGRATIONS: ClassVar[Mapping[int, Sequence[Migration]]] = {}

    notes: tuple[str, ...] = field(default=(), kw_only=True)

    def __init_subclass__(cls) -> None:
        cls.KEYS = {name: table.keys for name, table in cls.TABLES.items() if table.keys}
        cls.WIDE = tuple(name for name in cls.KEYS if cls.TABLES[name].wide)
        tables = "".join(_document(name, table) for name, table in cls.TABLES.items())
        cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").replace(_ATTRIBUTES, _ATTRIBUTES + tables)

    def __post_init__(self, _made: Any) -> None:
        super().__post_init__(_made)
        vars(self)["notes"] = tuple(map(as_note, self.notes))

    def __repr__(self) -> str:
        return "\n".join(self.in_order(whole=False)._summary())

    def _repr_html_(self) -> str:
        """For notebooks: the answer and its leading rows, then the notes, then the start of each table."""
        result = self.in_order(whole=False)
        lines = result._summary()
        answer = "\n".join(line for line in lines if line not in self.notes)
        parts = [f'<div style="white-space: pre-wrap">{escape(answer)}</div>']
        if (leading := result._leading_rows()) is not None and len(leading[1]):
            parts.append(_as_html(*leading, plural(len(leading[1]), "row"), is_open=True))
        if notes := [f"<li>{escape(line)}</li>" for line in lines if line in self.notes]:
            parts.append(f"<ul>{''.join(notes)}</ul>")
        for name, declared in self.TABLES.items():
            table = vars(self).get(name)
            if table is not None and len(table):
                parts.append(
                    _as_html(name, table, f"{plural(len(table), 'row')}, one for each {declared.row}")
                )
        return "\n".join(parts)

    @classmethod
    def describe(cls, table: str) -> pd.DataFrame:
        """Say what the columns of a table mean.

        Parameters
        ----------
        table : str
            The table's name, such as 'genes'.

        Returns
        -------
        pandas.DataFrame
            A row for each column, with its `dtype`, its `meaning`, and whether it is `optional`.

        Raises
        ------
        InputError
            If there is no such table.

        Examples
        --------
        >>> import genewinnow as gw
        >>> gw.DEResult.describe("genes").loc["ci_low", "meaning"]
        'The lower end of the 95% interval'
        """
        if table not in cls.TABLES:
            raise not_found(table, "a table of this result", cls.TABLES)
        columns = _all_columns(cls.TABLES[table])
        return pd.DataFrame(list(columns.values()), pd.Index(list(columns), name="column"))

    def save(
        self, folder: PathLike, *, overwrite: bool = False, report: bool = True, mask_donors: bool = False
    ) -> None:
        """Write a result folder, whole or not at all. `genewinnow.load` opens it.

        Parameters
        ----------
        folder : str or path
            Where the tables, `run.json`, the model and the report go.
        overwrite : bool
            Replace an older result there. Other files are never replaced.
        report : bool
            Write `report.html`.
        mask_donors : bool
            Give donors, samples and cells numbers in place of their names, in all that is written. The key
            goes beside the folder, into `<folder>.key.tsv`. The result in memory keeps its names.

        Raises
        ------
        InputError
            If the folder is taken or cannot be written, or a table has lost rows in place.
        """
        self._as_saved(Path(folder), overwrite, mask_donors)._save(Path(folder), overwrite, report)

    def _as_saved(self, folder: Path, overwrite: bool, mask_donors: bool) -> Self:
        """The result that goes into a folder. The key of a masked one is written first."""
        result = self.in_order()._to_share()
        if not mask_donors:
            return result
        require_writable(folder, overwrite)
        result, key = masked(result)
        write_key(key, key_path(folder))
        return result._after_masking()

    def _save(self, folder: Path, overwrite: bool, report: bool, **more: pd.DataFrame) -> None:
        result = self.in_order()
        record = {"command": self.COMMAND, **result._record(), "notes": list(result.notes)}
        with result_folder(folder, record, overwrite) as draft:
            result._write_files(draft)
            for name, table in more.items():
                write = write_ranks if name.endswith(RANKS) else write_table
                write(table, draft / name)
            write_archive(result, draft / MODEL)
            if report:
                result._write_report(draft / "report.html")

    def annotate(self, adata: ad.AnnData, key: str | None = None) -> None:
        """Write the result into an AnnData. Only calls of this name change your data.

        The notes of each class of result say what goes where.

        Parameters
        ----------
        adata : anndata.AnnData
            The data that were analysed.
        key : str, optional
            What the new entries are named after. By default it is 'de', 'programs', 'autoencoder', 'panel'
            or 'fractions'.

        Raises
        ------
        InputError
            If the AnnData has other cells or genes, or a table has lost rows in place.
        """
        self.in_order()._annotate(adata, safe_key(self.KEY if key is None else key))

    # A subclass fills in what follows. Each is called on a result whose tables are in order.

    def _summary(self) -> list[str]:
        """The lines of the closing summary."""
        raise NotImplementedError

    def _leading_rows(self) -> tuple[str, pd.DataFrame] | None:
        """The name of a table that answers the question, and its main columns, best row first."""
        return None

    def _record(self) -> dict[str, Any]:
        """The settings, the input and what was dropped, for `run.json`."""
        raise NotImplementedError

    def _write_report(self, path: Path) -> None:
        raise NotImplementedError

    def _annotate(self, adata: ad.AnnData, key: str) -> None:
        raise InputError("This result is about no AnnData. Read its tables, or save it.")

    def _table(self, name: str) -> pd.DataFrame | None:
        """A declared table, as it is saved."""
        return getattr(self, name)

    def _write_files(self, folder: Path) -> None:
        for name, declared in self.TABLES.items():
            table = self._table(name)
            if table is not None and (len(table) or declared.file):
                write_table(table, folder / (declared.file or f"{name}.tsv"))

    def _to_share(self) -> Self:
        """The result without what a folder must not hold."""
        return self

    def _after_masking(self) -> Self:
        """The result with the labels that are made of names made again."""
        return self


def _as_html(name: str, table: pd.DataFrame, size: str, is_open: bool = False) -> str:
    """A table's first rows, under a line that opens them."""
    rows = table.head(_ROWS_SHOWN).to_html(index=False, na_rep="", border=0, float_format="{:.4g}".format)
    heading = f"<summary><code>{name}</code>: {escape(size)}</summary>"
    return f"<details{' open' * is_open}>{heading}{rows}</details>"


def _all_columns(table: Table) -> dict[str, Column]:
    further = {"...": Column(NUMBER, table.wide)} if table.wide else {}
    return {**table.columns, **further}


def _document(name: str, table: Table) -> str:
    """A table as an attribute in a docstring."""
    columns = "".join(
        f"    - `{label}`: {column.meaning}.\n" for label, column in _all_columns(table).items()
    )
    return f"{name} : pandas.DataFrame\n    A row for each {table.row}.\n\n{columns}"


def mark_set_notes(outline: Outline) -> None:
    """Notes had no kinds. The words of format 1 no longer change, so they can be read here."""
    outline["notes"] = [
        {"text": note, "kind": "gene sets"} if " of the gene sets matched " in note else note
        for note in outline["notes"]
    ]


def with_symbols(table: Outline, names: Outline) -> Outline:
    """A stored table of genes of format 1, with the column of symbols that it lacked."""
    symbols = {"codes": table["gene_index"]["values"], "distinct": GeneNames(**names).shown, "kind": "str"}
    return {"gene": table["gene"], "symbol": symbols, **table}


def as_record(*settings: Any) -> dict[str, Any]:
    """Several dataclasses of settings as one JSON object."""
    return {name: value for part in settings for name, value in asdict(part, dict_factory=_as_json).items()}


def _as_json(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has neither NumPy's numbers nor infinity."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in items}
    return {name: "inf" if value == math.inf else value for name, value in plain.items()}


def gene_positions(genes: Sequence[str], adata: ad.AnnData) -> Ints:
    """Where the AnnData's genes are among a result's, which are more if the counts came from `raw`."""
    known = pd.Index(genes)
    if len(known) == adata.n_vars and (known == adata.var_names).all():
        return np.arange(len(known))
    if not known.is_unique or not adata.var_names.isin(known).all():
        raise other_data()
    return known.get_indexer(adata.var_names)


def other_data() -> InputError:
    """The error for annotating an AnnData that was not the one analysed."""
    return InputError(
        "This AnnData does not have the cells and genes that the result came from. Annotate the one "
        "that was analysed, before subsetting or reordering it, or join the result's tables yourself."
    )


def safe_key(label: str) -> str:
    """AnnData's keys cannot hold '/', or be one of a few names."""
    return f"{label}_" if label in (".", "..", "_index") else label.replace("/", "_")


def distinct_keys(labels: list[str]) -> list[str]:
    """Safe keys, of which no two have become alike. Repeats are numbered as AnnData numbers them."""
    keys = [safe_key(label) for label in labels]
    taken = set(keys)
    for at, key in enumerate(keys):
        if key in keys[:at]:
            keys[at] = next(f"{key}-{number}" for number in count(1) if f"{key}-{number}" not in taken)
            taken.add(keys[at])
    return keys


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, which every version of AnnData can write."""
    text = table.select_dtypes(exclude=["number", "boolean"]).columns
    stored = table.assign(**{name: pd.Categorical(table[name].to_numpy(dtype=object)) for name in text})
    return stored.set_axis(pd.Index(table.index.astype(str), dtype=object))
