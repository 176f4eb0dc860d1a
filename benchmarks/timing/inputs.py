"""The simulated inputs, each written when a row first needs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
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
    guides: int


SIZES = {"small": Size(2500, 2500, 12, 4, 12, 20), "large": Size(20_000, 10_000, 24, 6, 100, 100)}
_USUAL = Size(20_000, 3000, 16, 4, 30, 20)
GROWN = {"usual": _USUAL} | {
    name: replace(_USUAL, **{name: 10 * size}) for name, size in vars(_USUAL).items()
}


class Inputs:
    """The files of one size. A cold run finds them written, so nothing heavy is imported here."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.size = folder, (SIZES | GROWN)[folder.name]
        folder.mkdir(parents=True, exist_ok=True)
        self._read: dict[str, Any] = {}

    def file(self, name: str) -> Path:
        """The path of one of `_WRITERS`."""
        if not (path := self.folder / name).exists():
            _WRITERS[name](self, path)
        return path

    def read(self, name: str) -> Any:
        """An .h5ad file or a table, in memory."""
        if name not in self._read:
            import anndata as ad
            import pandas as pd

            reader = ad.io.read_h5ad if name.endswith(".h5ad") else partial(pd.read_table, index_col=0)
            self._read[name] = reader(self.file(name))
        return self._read[name]

    @property
    def cells(self) -> Any:
        return self.read("cells.h5ad")

    @cached_property
    def quarter(self) -> Any:
        """Every fourth cell, for the formats that are slow to write."""
        return self.cells[::4].copy()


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


def _sheet(inputs: Inputs, path: Path) -> None:
    rows = (f"sample{at}\t{('control', 'case')[at % 2]}\n" for at in range(inputs.size.samples))
    path.write_text("sample\tcondition\n" + "".join(rows))


def _added_up(cells: Any, row: Any, members: Any) -> Any:
    """Each of the cells at `members` added to its row."""
    import numpy as np
    from scipy import sparse

    shape = (row.max() + 1, cells.n_obs)
    return sparse.csr_matrix((np.ones(len(row), np.float32), (row, members)), shape) @ cells.X


def _summed(inputs: Inputs, path: Path) -> None:
    import anndata as ad
    import numpy as np

    cells = inputs.cells
    row = cells.obs.groupby(["cell_type", "donor"], observed=True).ngroup().to_numpy()
    obs = cells.obs.iloc[np.unique(row, return_index=True)[1]]
    ad.AnnData(_added_up(cells, row, np.arange(len(row))), obs, cells.var).write_h5ad(path)


def _spots(inputs: Inputs, path: Path) -> None:
    """A quarter as many spots as cells, on a grid, each of five cells."""
    import anndata as ad
    import numpy as np

    cells = inputs.cells
    spot = np.arange(cells.n_obs // 4)
    members = np.random.default_rng(SEED).integers(cells.n_obs, size=5 * len(spot))
    spots = ad.AnnData(_added_up(cells, np.repeat(spot, 5), members).sorted_indices(), var=cells.var)
    spots.obsm["spatial"] = np.column_stack(np.divmod(spot, int(len(spot) ** 0.5))).astype(float)
    spots.write_h5ad(path)


def _screen(inputs: Inputs, path: Path) -> None:
    from genewinnow.simulate.perturbations import planted_screen

    planted_screen(inputs.size.guides, inputs.size.genes // 2, seed=SEED).write_h5ad(path)


def _gene_sets(inputs: Inputs, path: Path) -> None:
    """A set for every ten genes, of 15 to 200 of them."""
    import numpy as np

    rng, genes = np.random.default_rng(SEED), inputs.cells.var_names
    with path.open("w") as file:
        for number in range(len(genes) // 10):
            members = rng.choice(genes, rng.integers(15, 201), replace=False)
            print(f"set{number}", "", *members, sep="\t", file=file)


_WRITERS: dict[str, Callable[[Inputs, Path], object]] = {
    "cells.h5ad": _atlas,
    "summed.h5ad": _summed,
    "screen.h5ad": _screen,
    "spots.h5ad": _spots,
    "sets.gmt": _gene_sets,
    "sheet.tsv": _sheet,
    "cells.zarr": lambda inputs, path: inputs.cells.write_zarr(path),
    "several": _several,
    "10x.h5": _tenx_h5,
    "10x": _tenx_folder,
    "cells.csv": _text,
    "seurat.rds": _seurat,
    "bulk.tsv": _bulk,
}
