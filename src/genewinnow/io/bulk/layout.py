"""What a sheet's rows and columns mean: genes, samples, annotation or totals."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.errors import InputError, as_text, listing
from genewinnow.genes import GeneNames, as_names, from_columns, holds_ids, is_symbol_heading
from genewinnow.io.bulk.columns import in_other_units, reasons_against
from genewinnow.io.bulk.sheet import Sheet
from genewinnow.io.bulk.units import one_unit
from genewinnow.io.names import ANNOTATION, HEADS_NAMES, STAR_ROWS, heading_key, is_total, read_genes
from genewinnow.io.text import is_missing, is_number, to_numbers

_COORDINATES = {"start", "end", "stop"}
_COUNT_COLUMNS = {"expectedcount", "numreads", "estcounts", "unstranded"}  # RSEM, Salmon, kallisto, GDC
_TRANSCRIPT = re.compile(r"ENS[A-Z]*T\d+(\.\d+)?(_PAR_Y)?")
_HEADS_SAMPLES = re.compile(r"(sample|celltype|donor|patient)s?(id|name)?")
_PROBE = 200
_ADD_SYMBOLS = "Add a column 'symbol' with each row's gene symbol. Rows of one gene are then summed."
_OTHER_IDS = (
    ("Entrez ids or row numbers", r"\d+", _ADD_SYMBOLS),
    ("transcript ids", rf"{_TRANSCRIPT.pattern}|[NX][MR]_\d+(\.\d+)?", _ADD_SYMBOLS),
    ("a microarray's probes", r"\d+(_[a-z])?_at|ILMN_\d+|A_\d+_P\d+", _ADD_SYMBOLS),
)
AMOUNTS = "counts or TPM"
_FILE_ENDING = re.compile(
    r"([._-]?(ReadsPerGene\.out|genes\.results|quant(\.genes)?\.sf|^abundance|(genes)?\.fpkm_tracking|_series_matrix)|\.(htseq|counts?))?"
    r"(\.(tab|tsv|csv|txt|gct|xls[xm]?|ods))?(\.gz)?$",
    re.IGNORECASE,
)
_ALIGNMENT_ENDING = re.compile(
    r"([._-]?Aligned(\.\w+)?\.out|[._](sorted|sort|markdup|dedup))*\.(bam|sam|cram)$", re.IGNORECASE
)
_HIGHEST_LOG = 30  # log2 of a billion reads


@dataclass(frozen=True)
class BulkTable:
    """One table's genes x samples, checked but not yet matched. Genes and samples may repeat.

    A column with one of the `reasons` is no sample, and its values are zeros.
    """

    where: str
    genes: GeneNames
    samples: list[str]
    values: Floats
    reasons: list[str]
    notes: list[str]


def interpret(sheet: Sheet, path: Path | None, known: GeneNames | None, amounts: str = AMOUNTS) -> BulkTable:
    """Find a sheet's genes, samples and values.

    `known` helps to tell which way round it is. `amounts` is what messages ask for.
    """
    notes = list(sheet.notes)
    cells = _without_empty_rows(sheet.cells, notes)
    headings = sheet.headings or [""] * cells.shape[1]
    is_text = _text_columns(cells, headings)
    if is_text.all() or cells.empty:
        raise InputError(
            f"No column of {sheet.where} holds a sample's values (it has {listing(headings)}). Give a table "
            f"with gene names and a column of {amounts} for each sample."
        )
    texts = {at: _by_gene(as_names(cells[at])) for at in np.flatnonzero(is_text).tolist()}
    hits = _Hits(known)
    numeric = np.flatnonzero(~is_text).tolist()
    across = [headings[at] for at in numeric]
    if known is None:
        is_transposed = bool(_HEADS_SAMPLES.fullmatch(heading_key(headings[0]))) and len(across) > len(cells)
    else:
        is_transposed = hits(across) > max(map(hits, texts.values()))

    if is_transposed:
        if hits(headings[:1]) and all(map(is_number, texts[0])):
            raise InputError(
                f"The rows of {sheet.where} have no sample names: its first column is the gene "
                f"'{headings[0]}'. Add a first column that names the samples."
            )
        used = [_sample_column(texts, headings)]
        if known is not None:  # a gene's column may hold nothing but faults
            numeric = sorted(numeric + [at for at in texts if at not in used and headings[at] in known.names])
            across = [headings[at] for at in numeric]
        names = [_typed(cell) for cell in cells[used[0]].tolist()]
        columns = [across]
        values = to_numbers(cells[numeric], sheet.where, sheet.delimiter).T
        notes.append("Rows were read as samples, and columns as genes.")
    else:
        used = _gene_columns(texts, headings, hits)
        if 0 not in used and _is_sample(headings[0], texts[0]):
            numeric = [0, *numeric]
            across = [headings[0], *across]
        columns = [texts[at] for at in used]
        if used == [0] and _is_sample(headings[0], columns[0]) and len(set(columns[0])) < 0.95 * len(cells):
            raise InputError(
                f"The rows of {sheet.where} have no gene names: its first column is the sample "
                f"'{headings[0]}'. Add a first column that names the genes."
            )
        values = to_numbers(cells[numeric], sheet.where, sheet.delimiter)
        kept, names = _samples(sheet, across, columns[0], path, notes)
        if (is_repeat := in_other_units(values, kept)).any():
            notes.append("Some columns repeat the samples in another unit. Their counts were read.")
            kept = np.array(kept)[~is_repeat].tolist()
            names = [name for name, repeats in zip(names, is_repeat, strict=True) if not repeats]
        if len(kept) < len(numeric):
            numeric = [numeric[at] for at in kept]
            values = values[:, kept]
    read = {*used, *numeric}
    left_out = [name or f"column {at + 1}" for at, name in enumerate(headings) if at not in read]
    if left_out:
        notes.append(f"Columns that hold no samples' values were left out: {listing(left_out)}.")

    genes, is_gene = read_genes(columns, known, notes)
    is_sample = _are_not_totals(names, values, notes)
    names = [name or f"sample {at + 1}" for at, name in enumerate(names)]
    if not (is_gene.all() and is_sample.all()):
        values = values[np.ix_(is_gene, is_sample)]
        names = [name for name, keep in zip(names, is_sample, strict=True) if keep]
    reasons = reasons_against(values, names)
    if any(reasons):
        values = np.where(np.array(reasons) == "", values, 0)
    table = BulkTable(sheet.where, genes, names, values, reasons, notes)

    def as_typed(gene: int, sample: int) -> str:
        place = np.flatnonzero(is_gene)[gene], np.flatnonzero(is_sample)[sample]
        row, column = place[::-1] if is_transposed else place
        return _typed(cells[numeric[column]].iat[row])

    _check(table, as_typed, amounts)
    return table


class _Hits:
    """Estimates how many of some names are known genes, from a spread of them."""

    def __init__(self, known: GeneNames | None) -> None:
        keys = () if known is None else known.names + known.symbols + known.ids
        self._keys = set(map(str.lower, set(keys))) - {""}

    def __call__(self, names: list[str]) -> int:
        step = max(len(names) // 1000, 1)
        found = self._count(names[::step])
        # A spread can miss every gene of a small panel.
        return step * found if found > 10 or step == 1 else self._count(names)

    def _count(self, names: list[str]) -> int:
        probe = from_columns(names)
        found = {
            name
            for name, *keys in zip(probe.names, probe.names, probe.symbols, probe.ids, strict=True)
            if not self._keys.isdisjoint(map(str.lower, keys))
        }
        return len(found)


def _by_gene(names: list[str]) -> list[str]:
    """GENCODE names a transcript 'transcript|gene|…|symbol|length|type|', which shows its gene."""
    if not (names and names[0].count("|") >= 5 and _TRANSCRIPT.match(names[0])):
        return names
    fields = (name.split("|") for name in names)
    return [f"{parts[1]}|{parts[5]}" if len(parts) > 5 else "|".join(parts) for parts in fields]


def require_gene_names(genes: GeneNames, known: GeneNames | None, where: str) -> None:
    """Name the kinds of id that are not translated, where the known genes do not have them too."""
    if known is None or not set(genes.names[:_PROBE]).isdisjoint(known.names):
        return
    names = genes.names[:: max(len(genes.names) // _PROBE, 1)]
    for kind, pattern, way_out in _OTHER_IDS:
        if 2 * sum(bool(re.fullmatch(pattern, name)) for name in names) > len(names):
            raise InputError(f"The rows of {where} are named by {kind}, like {listing(names[:3])}. {way_out}")


def _typed(cell: object) -> str:
    return "" if pd.isna(cell) else as_text(cell)


def _without_empty_rows(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Also drops remarks: rows with words and no values. A gene with no values is a fault, found later."""
    if cells.shape[1] < 2:
        return cells
    rows = cells[cells[cells.shape[1] - 1].isna().to_numpy()]
    dropped = []
    remarks = []
    for at, row in zip(rows.index, rows.to_numpy(dtype=object), strict=True):
        words = [text for text in map(_typed, row) if text]
        if not words or (not any(map(is_number, words[1:])) and re.search(r"^#|\w:? \w", words[0])):
            dropped.append(at)
            remarks += words[:1]
    if remarks:
        notes.append(f"Rows of text with no values were left out: {listing(remarks, 3)}.")
    return cells.drop(index=dropped) if dropped else cells


def _text_columns(cells: pd.DataFrame, headings: list[str]) -> Mask:
    """Columns of names or annotation. A sample with a few bad values is still a sample."""
    keys = [re.sub("^gene(?=chr|str|start|end|desc)", "", heading_key(heading)) for heading in headings]
    has_loci = any(key.startswith(("chr", "seqname", "strand")) and ANNOTATION.fullmatch(key) for key in keys)
    is_text = np.array([bool(ANNOTATION.fullmatch(k)) or (has_loci and k in _COORDINATES) for k in keys])
    is_text[0] = True
    step = max(len(cells) // _PROBE, 1)
    for at, dtype in enumerate(cells.dtypes):
        if dtype.kind not in "iuf" and not is_text[at]:
            typed = list(map(_typed, cells[at].dropna().tolist()[::step]))
            given = [text for text in typed if not is_missing(text)]
            is_text[at] = 10 * sum(map(is_number, given)) < len(given) or set(typed) == {"-"}
    return is_text


def _gene_columns(texts: dict[int, list[str]], headings: list[str], hits: _Hits) -> list[int]:
    """The column that names the genes, and then one that adds their symbols or ids."""
    ids = [at for at, names in texts.items() if holds_ids(names)]
    others = [at for at in texts if at not in ids]

    def merit(at: int) -> tuple[int, bool, bool]:
        are_words = not all(is_number(name) for name in texts[at][:_PROBE] if name)
        return hits(texts[at]) if len(texts) > 1 else 0, is_symbol_heading(headings[at]), are_words

    symbols = sorted(others, key=merit, reverse=True)[:1]
    if ids and symbols:
        found, is_headed, are_words = merit(symbols[0])
        is_likely = are_words and (
            symbols[0] == 0 or heading_key(headings[symbols[0]]) in ("description", "gene")
        )
        if not (is_headed or is_likely or (are_words and found)):
            symbols = []
    return sorted(ids[:1] + symbols)


def _is_sample(heading: str, cells: list[str]) -> bool:
    """Whether a first column that does not name the genes holds values, and not row numbers or ids."""
    if not heading or HEADS_NAMES.fullmatch(heading) or ANNOTATION.fullmatch(heading_key(heading)):
        return False
    counts_rows = all(map(str.isdecimal, cells)) and (np.diff(list(map(float, cells))) > 0).all()
    return not counts_rows and 2 * sum(map(is_number, cells)) > len(cells)


def _sample_column(texts: dict[int, list[str]], headings: list[str]) -> int:
    """The column headed 'sample', or else the first."""
    return next((at for at in texts if re.fullmatch("samples?(id|name)?", heading_key(headings[at]))), 0)


def _samples(
    sheet: Sheet, headings: list[str], genes: list[str], path: Path | None, notes: list[str]
) -> tuple[list[int], list[str]]:
    """Which columns of numbers are samples, and their names."""
    name = sample_of_file(path)
    count = len(headings)
    counts = [at for at, heading in enumerate(headings) if heading_key(heading) in _COUNT_COLUMNS]
    if len(counts) == 1:
        notes.append(f"The column '{headings[counts[0]]}' was read as the sample's counts.")
        return counts, [name]
    if sheet.headings is None and count == 3 and STAR_ROWS[0] in genes[:4]:
        notes.append("Of STAR's three columns, the unstranded counts were read.")
        return [0], [name]
    if sheet.headings is None:
        if count == 1:
            return [0], [name]
        notes.append("There is no header, so the samples are numbered in the order of their columns.")
        return list(range(count)), [f"{name}_{at + 1}" for at in range(count)]
    if path is not None and not all(headings):
        raise InputError(
            f"In {sheet.where}, a column of numbers has no name in the header ({listing(headings)}). Name "
            "every sample, and check that no row has more values than the header."
        )
    if chosen := one_unit(headings):
        notes.append(f"Of each sample's columns, the one with {chosen.unit} was read.")
        return chosen.columns, [sample or name for sample in _shorten_paths(chosen.samples)]
    return list(range(count)), _shorten_paths(headings)


def _are_not_totals(names: list[str], values: Floats, notes: list[str]) -> Mask:
    """A sample may be called 'Total', so it must also be the sum of the others."""
    keep = np.ones(len(names), dtype=bool)
    for at, name in enumerate(names):
        if len(names) > 1 and is_total(name):
            rest = np.delete(values, at, axis=1).sum(axis=1)
            if np.isclose(values[:, at], rest, rtol=0.01, atol=0.01).mean() > 0.9:
                keep[at] = False
                notes.append(f"'{name}' is the sum of the samples and was left out.")
    return keep


def _check(table: BulkTable, as_typed: Callable[[int, int], str], amounts: str) -> None:
    values = table.values
    where = table.where
    if not values.size:
        raise InputError(f"There are no genes in {where}. Give a table of genes by samples.")
    linear = f"Give {amounts}, from before any log, scaling or batch correction."
    if not (values.min() >= 0 and values.max() < np.inf):
        bad = np.argwhere(~np.isfinite(values) | (values < 0))
        gene, sample = bad[0]
        typed = as_typed(gene, sample)
        if values[gene, sample] < 0:
            fault = f"a negative value ({typed})"
            way_out = linear
        elif is_missing(typed):
            fault = "a missing value"
            way_out = "Fill it in (0 if there were no reads), or remove the gene."
        else:
            fault = f"'{typed}', which is not a finite number,"
            way_out = "Correct it, or remove the gene."
        more = f" In all, {len(bad):,} values cannot be used." if len(bad) > 1 else ""
        raise InputError(
            f"In {where}, gene '{table.genes.names[gene]}' has {fault} in sample '{table.samples[sample]}'."
            f"{more} {way_out}"
        )
    if len(rounded := _rounded_logs(values)):
        raise InputError(
            f"The values of sample {listing(table.samples[at] for at in rounded)} in {where} look "
            f"log-transformed and rounded: they are even and small. {linear}"
        )
    if (some := logged_among_linear(values)) or looks_logged(values):
        largest = (values[:, some] if some else values).max()
        which = f"of sample {listing(table.samples[at] for at in some)} " if some else ""
        raise InputError(
            f"The values {which}in {where} look log-transformed: they are fractional and the largest is "
            f"{largest:.3g}. {linear} For log2(x + 1), that is 2**value - 1."
        )


def sample_of_file(path: Path | None) -> str:
    """Name a sample after its file, or its folder where the tool names all files alike."""
    if path is None:
        return "sample"
    return _FILE_ENDING.sub("", path.name, count=1) or path.absolute().parent.name


def _shorten_paths(headings: Sequence[str]) -> list[str]:
    """Shorten the alignment paths that featureCounts writes, as far as they stay distinct."""
    if not all(_ALIGNMENT_ENDING.search(heading) for heading in headings):
        return list(headings)
    paths = [re.split(r"[/\\]", _ALIGNMENT_ENDING.sub("", heading).rstrip("/\\")) for heading in headings]
    for names in ([parts[-1] for parts in paths], ["/".join(parts[-2:]) for parts in paths]):
        if all(names) and len(set(names)) == len(names):
            return names
    return list(headings)


def looks_logged(values: Floats) -> bool:
    """Logs are small, fractional and even. Linear amounts as small as that are dominated by a few genes."""
    if not 1 < values.max(initial=0) <= _HIGHEST_LOG:
        return False
    held = values[values > 0]
    totals = values.sum(axis=0)
    are_percentages = np.allclose(totals[totals > 0], 100, rtol=0.005)
    if are_percentages or np.mean(held != np.round(held)) < 0.5:
        return False
    return bool(held.std() < 2 * held.mean())


def _rounded_logs(values: Floats) -> Ints:
    """The samples of small whole numbers in which few are 1. Counts as small as that are mostly 1."""
    small = np.flatnonzero(values.max(axis=0) <= _HIGHEST_LOG)
    some = values[:, small]
    detected = np.count_nonzero(some, axis=0)
    is_even = (some % 1 == 0).all(axis=0) & (detected >= 100) & ((some == 1).sum(axis=0) < 0.45 * detected)
    some = some[:, is_even]
    if some.shape[1] > 1:  # logs are far steadier from sample to sample than counts of their size
        is_sure = some.var(axis=1, ddof=1).sum() < 0.5 * some.mean(axis=1).sum()
    else:
        is_sure = np.count_nonzero(some) >= 5000
    return small[is_even & is_sure]


def logged_among_linear(values: Floats) -> list[int]:
    """The samples that are logged though others are not. A failed library is small too, but sparse."""
    is_small = values.max(axis=0) <= _HIGHEST_LOG
    if is_small.all() or not is_small.any():
        return []
    detected = np.count_nonzero(values, axis=0)
    suspects = np.flatnonzero(is_small & (2 * detected >= np.median(detected[~is_small])))
    return [at for at in suspects.tolist() if looks_logged(values[:, [at]])]
