"""The simulated inputs, each written when a row first needs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

SEED = 2718  # used nowhere else


@dataclass(frozen=True)
class Size:
    cells: int
    genes: int
    donors: int
    types: int
    samples: int


SIZES = {"small": Size(2500, 2500, 12, 4, 12), "large": Size(20_000, 10_000, 24, 6, 100)}


class Inputs:
    """The files of one size. A cold run finds them written, so nothing heavy is imported here."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.size = folder, SIZES[folder.name]

    def file(self, name: str) -> Path:
        """The path of one of `_WRITERS`."""
        if not (path := self.folder / name).exists():
            _WRITERS[name](self, path)
        return path

    @cached_property
    def cells(self) -> Any:
        import anndata as ad

        return ad.read_h5ad(self.file("cells.h5ad"))

    @cached_property
    def quarter(self) -> Any:
        """Every fourth cell, for the formats that are slow to write."""
        return self.cells[::4].copy()

    @cached_property
    def bulk(self) -> Any:
        import pandas as pd

        return pd.read_csv(self.file("bulk.tsv"), sep="\t", index_col=0)


def _atlas(inputs: Inputs, path: Path) -> None:
    import h5py
    from atlas import write_atlas

    size = inputs.size
    write_atlas(path, size.cells, n_genes=size.genes, n_donors=size.donors, n_types=size.types, seed=SEED)
    with h5py.File(path, "a") as file:  # the peers' SciPy fails on indices of two widths
        file["X/indptr"] = file["X"].pop("indptr")[:].astype("int32")


def _several(inputs: Inputs, path: Path) -> None:
    path.mkdir()
    for donor, rows in inputs.cells.obs.groupby("donor", observed=True).indices.items():
        inputs.cells[rows].copy().write_h5ad(path / f"{donor}.h5ad")


def _tenx_h5(inputs: Inputs, path: Path) -> None:
    import h5py
    import numpy as np

    cells, names = inputs.quarter, inputs.quarter.var_names
    features = {"id": names, "name": names, "feature_type": ["Gene Expression"] * len(names)}
    texts = {f"features/{key}": own for key, own in (features | {"genome": ["any"] * len(names)}).items()}
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix")
        for key, kind in (("data", np.int32), ("indices", np.int64), ("indptr", np.int64)):
            values = getattr(cells.X, key).astype(kind)
            group.create_dataset(key, data=values, chunks=True, compression=1, shuffle=True)
        group["shape"] = cells.shape[::-1]
        for key, values in (texts | {"barcodes": cells.obs_names}).items():
            group[key] = np.array(list(values), "S")


def _tenx_folder(inputs: Inputs, path: Path) -> None:
    from isal import igzip
    from scipy.io import mmwrite

    path.mkdir()
    cells = inputs.quarter
    with igzip.open(path / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, cells.X.T.astype(int))
    features = (f"{gene}\t{gene}\tGene Expression" for gene in cells.var_names)
    for name, lines in (("barcodes", cells.obs_names), ("features", features)):
        (path / f"{name}.tsv.gz").write_bytes(igzip.compress("\n".join([*lines, ""]).encode()))


def _text(inputs: Inputs, path: Path) -> None:
    import numpy as np

    cells = inputs.quarter
    counts = cells.X.T.astype(np.int32).toarray()
    numerals = np.arange(counts.max() + 1).astype(str).astype(object)
    with path.open("w") as file:
        print("gene", *cells.obs_names, sep=",", file=file)
        for gene, row in zip(cells.var_names, counts, strict=True):
            print(gene, ",".join(numerals[row]), sep=",", file=file)


def _seurat(inputs: Inputs, path: Path) -> None:
    from timing.peers import in_r

    in_r("write_seurat", inputs.file("10x"), path)


def _bulk(inputs: Inputs, path: Path) -> None:
    """Mixtures of the types' mean cells, on a platform that measures each gene differently."""
    import numpy as np
    import pandas as pd
    from support import sum_cells

    rng, size = np.random.default_rng(SEED), inputs.size
    sums = sum_cells(inputs.cells, ["cell_type"])[0]
    means = (sums / sums.mean(axis=0)) @ rng.dirichlet(np.ones(size.types), size.samples).T
    means *= rng.lognormal(0, 0.6, (size.genes, 1)) * rng.lognormal(0, 0.15, means.shape)
    table = pd.DataFrame(rng.poisson(500 * means), inputs.cells.var_names)
    table.add_prefix("sample").to_csv(path, sep="\t", index_label="gene")


_WRITERS: dict[str, Callable[[Inputs, Path], object]] = {
    "cells.h5ad": _atlas,
    "gzip.h5ad": lambda inputs, path: inputs.quarter.write_h5ad(path, compression="gzip", compression_opts=1),
    "cells.zarr": lambda inputs, path: inputs.cells.write_zarr(path),
    "several": _several,
    "10x.h5": _tenx_h5,
    "10x": _tenx_folder,
    "cells.csv": _text,
    "seurat.rds": _seurat,
    "bulk.tsv": _bulk,
}
