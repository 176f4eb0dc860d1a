"""Write a simulated atlas of any size, a donor at a time: 10 cell types, 6 programs and planted effects.

python benchmarks/atlas.py FILE.h5ad|FILE.zarr --cells 1000000 [--gzip] [--shuffled]

A cell's molecules come from its donor's profile for its type, and from the programs in shares of its own.
`varm['log2fc']` holds the planted effect in each type, and `varm['programs']` the programs' genes.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import h5py
import numba
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

from genewinnow.io.cells.stored import open_store

N_TYPES, N_PROGRAMS, CELLS_PER_WRITE = 10, 6, 5000
DEPTH = 2230  # gives about 1,500 genes a cell


@numba.njit
def _alias_table(rates):
    """Walker's table, which draws a gene in constant time."""
    share, other = rates * (len(rates) / rates.sum()), np.arange(len(rates)).astype(np.int32)
    low, high = list(np.flatnonzero(share < 1)), list(np.flatnonzero(share >= 1))
    while low and high:
        small, large = low.pop(), high[-1]
        other[small] = large
        share[large] -= 1 - share[small]
        if share[large] < 1:
            low.append(high.pop())
    return share.astype(np.float32), other


@numba.njit
def _draw_cells(shares, others, sources, molecules, rng):
    """`sources` are each cell's rows of the tables, and `molecules` how many it takes from each."""
    n_genes = shares.shape[1]
    data, indices = np.empty(molecules.sum() + 1, np.float32), np.empty(molecules.sum() + 1, np.int32)
    indptr, row, at = np.zeros(len(sources) + 1, np.int64), np.zeros(n_genes, np.float32), 0
    for cell in range(len(sources)):
        for source, number in zip(sources[cell], molecules[cell]):  # noqa: B905
            share, other = shares[source], others[source]
            for _ in range(number):
                point = rng.random() * n_genes
                gene = int(point)
                row[gene + (point - gene >= share[gene]) * (other[gene] - gene)] += 1
        for gene in range(n_genes):
            data[at], indices[at] = row[gene], gene
            at += row[gene] > 0
        row[:] = 0
        indptr[cell + 1] = at
    return data[:at], indices[:at], indptr


def simulate(
    n_cells: int, n_genes: int, n_donors: int, n_types: int, shuffled: bool, seed: int
) -> tuple[ad.AnnData, Iterator[sparse.csr_matrix]]:
    """The atlas without its counts, and the counts in pieces."""
    rng = np.random.default_rng(seed)
    level = rng.normal(0, 1.75, n_genes)
    of_type = level + rng.normal(0, 0.25, (n_types, n_genes)) + 2 * (rng.random((n_types, n_genes)) < 0.01)
    log2fc = (rng.random((n_types, n_genes)) < 0.03) * rng.choice([-0.4, 0.4], (n_types, n_genes))
    programs = np.exp(np.minimum(level, 3)) * (rng.random((N_PROGRAMS, n_genes)) < 150 / n_genes)

    def profiles() -> Iterator[np.ndarray]:
        for donor in range(n_donors):
            own = rng.normal(0, 0.15, n_genes) + rng.normal(0, 0.15, (n_types, n_genes))
            yield from np.exp(of_type + own + donor % 2 * np.log(2) * log2fc)
        yield from programs

    shares, others = map(np.array, zip(*map(_alias_table, profiles()), strict=True))
    donor = np.arange(n_cells) * n_donors // n_cells
    donor = rng.permutation(donor) if shuffled else donor
    frequency = 0.8 ** (np.arange(n_types) * min(N_TYPES / n_types, 1))
    kind = rng.choice(n_types, n_cells, p=frequency / frequency.sum())
    activity = 0.02 * rng.lognormal(0, 0.3, (n_donors, N_PROGRAMS))

    def pieces() -> Iterator[sparse.csr_matrix]:
        for start in range(0, n_cells, CELLS_PER_WRITE):
            own, types = donor[start : start + CELLS_PER_WRITE], kind[start : start + CELLS_PER_WRITE]
            sources = np.tile(np.arange(-1, N_PROGRAMS) + n_donors * n_types, (len(own), 1))
            sources[:, 0] = own * n_types + types
            parts = np.column_stack([np.full(len(own), 0.88), rng.gamma(0.7, activity[own] / 0.7)])
            molecules = rng.poisson(DEPTH * rng.lognormal(0, 0.35, (len(own), 1)) * parts)
            yield sparse.csr_matrix(_draw_cells(shares, others, sources, molecules, rng), (len(own), n_genes))

    def labels(codes: np.ndarray, prefix: str) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, [f"{prefix}{code}" for code in range(codes.max() + 1)])

    obs = {
        "donor": labels(donor, "donor"),
        "cell_type": labels(kind, "type"),
        "condition": pd.Categorical.from_codes(donor % 2, ["control", "case"]),
    }
    atlas = ad.AnnData(
        obs=pd.DataFrame(obs, pd.Index([f"cell{cell}" for cell in range(n_cells)], dtype=object)),
        var=pd.DataFrame(index=pd.Index([f"gene{gene}" for gene in range(n_genes)], dtype=object)),
        varm={"log2fc": log2fc.T, "programs": programs.T},
    )
    return atlas, pieces()


def write_atlas(
    path: Path,
    n_cells: int,
    *,
    n_genes: int = 20_000,
    n_donors: int = 200,
    n_types: int = N_TYPES,
    gzip: bool = False,
    shuffled: bool = False,
    seed: int = 0,
) -> Path:
    """Write the atlas, unless the path exists."""
    if path.exists():
        return path
    atlas, pieces = simulate(n_cells, n_genes, n_donors, n_types, shuffled, seed)
    draft, is_zarr = path.with_name(f"draft-{path.name}"), path.suffix == ".zarr"
    (atlas.write_zarr if is_zarr else atlas.write_h5ad)(draft)
    root = zarr.open_group(draft, mode="a", use_consolidated=False) if is_zarr else h5py.File(draft, "a")
    # About the chunks that AnnData gives a matrix of this size when it is written at once.
    options = {"chunks": (700_000 if is_zarr else 180_000,)} | ({"compression": "gzip"} if gzip else {})
    group = root.create_group("X")
    create = group.create_array if is_zarr else group.create_dataset
    growing = {} if is_zarr else {"maxshape": (None,)}
    arrays = [
        create(name, shape=(0,), dtype=dtype, **options, **growing)
        for name, dtype in (("data", np.float32), ("indices", np.int32))
    ]
    ends = [np.zeros(1, np.int64)]
    for piece in pieces:
        first = int(ends[-1][-1])
        for array, values in zip(arrays, (piece.data, piece.indices), strict=True):
            array.resize((first + len(values),))
            array[first:] = values
        ends.append(first + piece.indptr[1:].astype(np.int64))
    create("indptr", data=np.concatenate(ends))
    root["X"].attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": atlas.shape})
    zarr.consolidate_metadata(root.store) if is_zarr else root.close()
    return draft.rename(path)


def atlas_file(folder: Path, n_cells: int, kind: str = "plain") -> Path:
    """The standard atlas as a 'plain', 'gzip' or 'shuffled' .h5ad file, or as 'zarr'."""
    path = folder / f"{n_cells}-{kind}.{'zarr' if kind == 'zarr' else 'h5ad'}"
    return write_atlas(path, n_cells, gzip=kind == "gzip", shuffled=kind == "shuffled")


def read_labels(path: Path) -> ad.AnnData:
    """An atlas without its counts."""
    with open_store(path) as root:
        return ad.AnnData(**{key: ad.io.read_elem(root[key]) for key in ("obs", "var", "varm")})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--shuffled", action="store_true", help="do not keep each donor's cells together")
    options = parser.parse_args()
    write_atlas(options.path, options.cells, gzip=options.gzip, shuffled=options.shuffled)
