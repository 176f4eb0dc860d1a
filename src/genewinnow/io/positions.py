"""Where spots lie: `obsm['spatial']`, or the table that Space Ranger writes beside the counts."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from genewinnow.errors import InputError, plural
from genewinnow.io.cells.contents import Contents, is_anndata
from genewinnow.io.sources import is_path, reading
from genewinnow.status import Note

_KEYS = ("spatial", "X_spatial")
_IN_TISSUE = "in_tissue"
_COLUMNS = ("barcode", _IN_TISSUE, "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres")
_ENDINGS = (".csv", ".csv.gz", ".parquet")


def read_positions(source: object, contents: Contents) -> tuple[pd.DataFrame, list[str]]:
    """Each spot's `x` and `y`, which are missing if unknown, and whether it is `outside` the tissue."""
    obs = contents.obs
    places = np.full((len(obs), 2), np.nan)
    in_tissue = obs[_IN_TISSUE] if _IN_TISSUE in obs else pd.Series(1, obs.index)
    notes: list[str] = []
    maps = source.obsm if is_anndata(source) else contents.maps()
    if key := next((key for key in _KEYS if key in maps), None):
        places = _as_places(maps[key], key)
    elif is_path(source) and (path := _find_table(Path(source))):
        if (table := _read_table(path)) is None:
            way = "Run `pip install pyarrow` to have maps."
            notes.append(Note(f"pandas cannot read the positions in {path.name} here. {way}", "warning"))
        else:
            table = table.reindex(obs.index)
            places = table[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy(dtype=float)
            in_tissue = table[_IN_TISSUE]
            key = path.name
    places = np.where(np.isfinite(places).all(axis=1, keepdims=True), places, np.nan)
    if key and (n_lost := int(np.isnan(places[:, 0]).sum())):
        notes.append(
            Note(f"{key} has no position for {plural(n_lost, 'spot')}, which no map shows.", "warning")
        )
    outside = (pd.to_numeric(in_tissue.astype(object), errors="coerce") == 0).to_numpy()
    return pd.DataFrame({"x": places[:, 0], "y": places[:, 1], "outside": outside}), notes


def is_spatial(source: object, contents: Contents) -> bool:
    """Whether the rows have places in a tissue."""
    is_beside = is_path(source) and _find_table(Path(source)) is not None
    return is_beside or any(key in contents.maps() for key in _KEYS)


def _as_places(values: object, key: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)[:, [0, 1]]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"obsm['{key}'] must have two columns of numbers, x and y. Correct it.") from error


def _find_table(source: Path) -> Path | None:
    """The source may be the run, its `outs`, or a matrix in there as a file or a folder."""
    source = source.absolute()
    folder = source if source.is_dir() else source.parent
    homes = [folder, folder / "outs", *[folder.parent] * folder.name.endswith("bc_matrix")]
    found = (
        path
        for home in homes
        for ending in _ENDINGS
        for path in sorted(home.glob(f"spatial/tissue_positions*{ending}"))
    )
    return next(found, None)


def _read_table(path: Path) -> pd.DataFrame | None:
    """The table by barcode, or None if it is Parquet and pandas has no engine for that."""
    with reading(path):
        if path.suffix == ".parquet":
            try:
                table = pd.read_parquet(path)
            except ImportError:
                return None
        else:
            table = pd.read_csv(path, header=None, dtype=str)  # the header came with Space Ranger 2
    if table.shape[1] != len(_COLUMNS):
        raise InputError(
            f"'{path}' has {plural(table.shape[1], 'column')}, and Space Ranger writes {len(_COLUMNS)}. "
            "Copy it again."
        )
    table = table.set_axis(_COLUMNS, axis=1).drop_duplicates("barcode").set_index("barcode")
    return table.apply(pd.to_numeric, errors="coerce")
