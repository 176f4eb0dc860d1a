"""What Cell Ranger writes, and the tools that copy it: Matrix Market folders and .h5 files."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.errors import InputError, listing, plural
from genewinnow.genes import holds_ids, is_symbol_heading
from genewinnow.io.cells.contents import GENE, Contents, LeftOut, by_rows
from genewinnow.io.cells.stacked import genes_per_cell, take_rows
from genewinnow.io.cells.stored import open_matrix, open_store
from genewinnow.io.sources import is_path, open_bytes
from genewinnow.io.text import open_text

NAME_LIST = re.compile(r".*(barcodes|features)\.[tc]sv(\.gz)?", re.IGNORECASE)
_WORDS = {"barcodes": "barcodes|cells", "features": "features|genes"}
_ROLES = "matrix|counts?|barcodes|cells|features|genes"
_SAMPLES = "per_sample_outs"
# Where a run's folder keeps its cells. The .h5 comes first, as it is the quicker to read.
_IN_A_RUN = (
    "*filtered_feature_bc_matrix.h5",
    "filtered_gene_bc_matrices_h5.h5",
    "*filtered_feature_bc_matrix",
    "filtered_gene_bc_matrices*",
    "cell_feature_matrix.h5",  # Xenium
    "cell_feature_matrix",
    _SAMPLES,  # cellranger multi
    "outs",
    "count",
    "*Solo.out",  # STARsolo
    "filtered",
    "counts_filtered",  # kb-python
    "counts_unfiltered",
    "af_quant",  # alevin-fry
    "alevin",
)
# Of the matrices that a tool writes side by side, the one with all counts.
_MAIN = re.compile(r"(matrix|cells_x_genes(\.total)?)\.mtx(\.gz)?")
_BESIDE_MAIN = re.compile(r"cells_x_genes\.|UniqueAndMult-")
_VAR_COLUMNS = {"id": "gene_ids", "feature_type": "feature_types", "genome": "genome"}


def is_matrix_market(path: Path) -> bool:
    """Whether a file is named as a Matrix Market file is."""
    return path.name.lower().endswith((".mtx", ".mtx.gz"))


def list_matrices(folder: Path) -> list[Path]:
    """The matrices of cells in a folder, or in a run's folder the subfolders that lead to them."""
    files = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    found = _unpacked_first([path for path in files if is_matrix_market(path)])
    if all(_BESIDE_MAIN.match(path.name) or _MAIN.fullmatch(path.name) for path in found):
        found = [path for path in found if _MAIN.fullmatch(path.name)] or found
    for pattern in _IN_A_RUN:
        found = found or [path for path in files if path.match(pattern)]
    if folder.name.endswith("Solo.out"):  # with and without introns, which is for the user to choose
        found = [path for path in files if path.is_dir() and path.name.startswith("Gene")]
    if folder.name == _SAMPLES:
        found = [path for path in files if path.is_dir()]
    if not found and folder.name.endswith("gene_bc_matrices"):
        found = [path for path in files if path.is_dir()]  # one for each genome
    return found


def samples_of_run(source: object) -> list[Path]:
    """The folders of the samples, if the source is a run of cellranger multi that has several."""
    if not is_path(source):
        return []
    path = Path(source)
    for folder in (path / "outs" / _SAMPLES, path / _SAMPLES, path):
        if folder.name == _SAMPLES and folder.is_dir() and len(samples := list_matrices(folder)) > 1:
            return samples
    return []


def find_matrix(folder: Path) -> Path:
    """The one matrix of cells in a folder, which may be a whole run's."""
    found = list_matrices(folder)
    files = sorted(folder.iterdir())
    if len(found) > 1:
        raise InputError(
            f"'{folder}' holds several matrices: {listing((path.name for path in found), 4)}. "
            "Name the one to read, or each of them if they are samples."
        )
    if not found and (folder / "quants_mat.gz").exists():
        raise InputError(
            f"'{folder}' holds alevin's binary EDS format, which is not read. Count again with Matrix Market "
            "output: alevin-fry's use-mtx, or salmon alevin's dumpMtx."
        )
    if not found:
        raise InputError(
            f"The folder '{folder}' holds no matrix.mtx, no filtered matrix of a run and no Zarr "
            f"store (it has {listing((path.name for path in files), 4) or 'no files'}). "
            "Name the files of cells."
        )
    return find_matrix(found[0]) if found[0].is_dir() else found[0]


def _unpacked_first(paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.suffix != ".gz" or path.with_suffix("") not in paths]


def read_matrix_market(path: Path) -> Contents:
    """A matrix, with the lists of barcodes and features beside it."""
    from scipy.io import mminfo, mmread  # slow to import

    shape = mminfo(path)[:2]
    barcodes, features = _find_lists(path)
    cells = _read_list(barcodes)
    genes = _read_list(features)
    symbols = features.with_name(features.name.replace(".genes.", ".genes.names."))  # from kb-python
    if symbols != features and symbols.exists() and len(names := _read_list(symbols)) == len(genes):
        genes = pd.concat([genes, names], axis=1, ignore_index=True)
    # Cell Ranger writes genes × cells and no headers, but others do either.
    fits = [
        (n_genes, n_cells, is_by_genes)
        for (n_genes, n_cells), is_by_genes in ((shape, True), (shape[::-1], False))
        if len(genes) - n_genes in (0, 1) and len(cells) - n_cells in (0, 1)
    ]
    if not fits:
        raise InputError(
            f"'{path}' is {shape[0]:,} × {shape[1]:,}, but '{features.name}' lists "
            f"{plural(len(genes), 'gene')} and '{barcodes.name}' {plural(len(cells), 'cell')}. "
            "Check that the three files are whole, and from one sample."
        )
    if path.name.startswith(("cells_x_genes", "quants_mat")):  # matters if the matrix is square
        fits.reverse()
    n_genes, n_cells, is_by_genes = max(fits, key=lambda fit: fit[:2] == (len(genes), len(cells)))
    obs = _as_obs(_headed(cells, n_cells))
    var = _as_var(_headed(genes, n_genes))

    def matrix() -> Any:
        with open_bytes(path) as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # either of SciPy's sparse classes will do
            # Given a stream that can seek, SciPy does so after a fault, and aborts if it is closed by then.
            values = mmread(SimpleNamespace(read=stream.read))
        return sparse.csr_matrix(by_rows(values.T if is_by_genes else values))

    return Contents({"X": matrix}, obs, lambda _: var)


def _find_lists(matrix: Path) -> tuple[Path, Path]:
    """The lists of barcodes and of features."""
    for end in ("", ".gz"):  # as Parse's pipeline names them
        cells, genes = (matrix.with_name(f"{name}.csv{end}") for name in ("cell_metadata", "all_genes"))
        if (
            matrix.name.removesuffix(".gz") in ("count_matrix.mtx", "DGE.mtx")
            and cells.exists()
            and genes.exists()
        ):
            return cells, genes
    stem = matrix.name.partition(".")[0]
    for ends in ((".barcodes.txt", ".genes.txt"), ("_rows.txt", "_cols.txt")):  # kb-python, alevin-fry
        cells, genes = (matrix.with_name(stem + end) for end in ends)
        if cells.exists() and genes.exists():
            return cells, genes
    return _companion(matrix, "barcodes"), _companion(matrix, "features")


def _companion(matrix: Path, kind: str) -> Path:
    """The list named like the matrix. Samples may share one list of features, but never of barcodes."""

    def rest(path: Path) -> str:
        return re.sub(rf"\.(mtx|[tc]sv|txt)(\.gz)?$|^gsm\d+|{_ROLES}|[\W_]", "", path.name.lower())

    is_list = re.compile(rf"(?!\.).*({_WORDS[kind]}).*\.([tc]sv|txt)(\.gz)?", re.IGNORECASE).fullmatch
    files = sorted(matrix.parent.iterdir())
    lists = _unpacked_first([path for path in files if is_list(path.name)])
    found = [path for path in lists if rest(path) == rest(matrix)]
    if len(found) > 1:  # GEO's own numbers may be all that tells samples apart
        found = [path for path in found if path.name[:10] == matrix.name[:10]] or found
    if len(found) > 1:
        found = [path for path in found if re.search(rf"({_WORDS[kind]})\.", path.name.lower())]
    if not found and (kind == "features" or len(_unpacked_first(list(filter(is_matrix_market, files)))) == 1):
        found = lists
    if len(found) != 1:
        raise InputError(
            f"'{matrix}' needs one list of its {kind} beside it, and has "
            f"{listing(p.name for p in found) or 'none'}. "
            f"Name the list like the matrix, as in 'A_matrix.mtx.gz' and 'A_{kind}.tsv.gz'."
        )
    return found[0]


def _read_list(path: Path) -> pd.DataFrame:
    with open_text(path) as text:
        delimiter = "," if ".csv" in path.suffixes else "\t"
        return pd.read_csv(text, sep=delimiter, header=None, dtype=object, na_filter=False)


def _headed(table: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Take a surplus first row as the header, and drop a column that only counts the rows."""
    if len(table) == n_rows:
        return table
    table = table.iloc[1:].set_axis(table.iloc[0].tolist(), axis=1)
    is_counter = table.shape[1] > 1 and table.columns[0] == "" and table.iloc[:, 0].str.isdecimal().all()
    return table.iloc[:, 1:] if is_counter else table


def _as_obs(table: pd.DataFrame) -> pd.DataFrame:
    labels = [at for at, name in enumerate(table.columns) if at and isinstance(name, str)]
    return table.iloc[:, labels].set_axis(pd.Index(table.iloc[:, 0].to_numpy(), dtype=object))


def _as_var(table: pd.DataFrame) -> pd.DataFrame:
    """Cell Ranger lists ids, symbols and feature types. A saved `var` has its names first, then anything."""
    first, *others = (values for _, values in table.items())
    symbols = [column for column in others if is_symbol_heading(str(column.name))]
    # Where a species has few symbols, ids stand in for them in the second column too.
    second = [column for column in others[:1] if holds_ids(first.tolist()) or not holds_ids(column.tolist())]
    names = next(filter(_could_be_symbols, [*symbols, *second]), first)
    ids = [column for column in (first, *others) if holds_ids(column.tolist())] or (
        [] if names is first else [first]
    )
    kinds = [column for column in others if (column == GENE).any()] or [
        column for column in others if column.name == 2
    ]
    columns = {"gene_ids": ids, "feature_types": kinds}
    return pd.DataFrame(
        {name: found[0].to_numpy() for name, found in columns.items() if found},
        pd.Index(names.to_numpy(), dtype=object),
    )


def _could_be_symbols(values: pd.Series) -> bool:
    """Not numbers, and not labels that many genes share."""
    is_text = pd.to_numeric(values, errors="coerce").isna().mean() > 0.5
    return bool(is_text and 5 * values.nunique() > len(values))


def matrix_groups(path: Path) -> list[str]:
    """The groups of an HDF5 file that are laid out as Cell Ranger's: 'matrix', or one for each genome."""
    with open_store(path) as file:
        if "obs" in file:
            return []
        groups = [name for name in file if not hasattr(file[name], "shape")]
        return [name for name in groups if {"barcodes", "indptr", "shape"} <= set(file[name])]


def read_h5(path: Path, groups: list[str]) -> Contents:
    """An .h5 file of Cell Ranger 2 or later, or of CellBender."""
    if len(groups) > 1:
        raise InputError(
            f"'{path}' holds a matrix for each of {listing(groups)}. Give the folder of one genome instead."
        )
    with open_store(path) as file:
        group = file[groups[0]]
        barcodes = decoded(group["barcodes"][:])
        shape = group["shape"][:][::-1]
        var = _read_features(group)
        is_denoised = "droplet_latents" in file or "latent_cell_probability" in group
    matrix: Any = open_matrix(path, groups[0], shape)
    notes = []
    # CellBender lists the droplets that it found empty too, with no counts.
    if is_denoised and len(barcodes) == shape[0] and not (is_cell := genes_per_cell(matrix) > 0).all():
        matrix = take_rows(matrix, np.flatnonzero(is_cell))
        barcodes = barcodes[is_cell]
        notes.append(LeftOut(int((~is_cell).sum()), "droplet", "that CellBender found empty"))
    matrices: dict[str, Callable[[], Any]] = {"X": lambda: matrix}
    return Contents(matrices, pd.DataFrame(index=pd.Index(barcodes, dtype=object)), lambda _: var, (*notes,))


def _read_features(group: Any) -> pd.DataFrame:
    if "features" in group:
        features = group["features"]
        names = features["name"]
        columns = {n: features[k] for k, n in _VAR_COLUMNS.items() if k in features}
    else:
        names = group["gene_names"]
        columns = {"gene_ids": group["genes"]} if "genes" in group else {}
    values = {name: decoded(column[:]) for name, column in columns.items()}
    return pd.DataFrame(values, pd.Index(decoded(names[:]), dtype=object))


def decoded(values: np.ndarray) -> np.ndarray:
    """HDF5's strings of bytes as text, and anything else as it is."""
    if values.dtype.kind not in "SO":
        return values
    return np.array([one.decode() if isinstance(one, bytes) else one for one in values.tolist()], object)
