"""Writing cells in the formats of other tools."""

import gzip
import io

import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite


def gene_ids(cells):
    return [f"ENSG{int(name[4:]):011}" for name in cells.var_names]


def barcodes(n_cells):
    letters = np.array(list("ACGT"))[np.arange(n_cells)[:, None] // 4 ** np.arange(16) % 4]
    return ["".join(row) + "-1" for row in letters]


def _kinds(cells):
    return list(cells.var.get("feature_types", ["Gene Expression"] * cells.n_vars))


def write_folder(cells, folder, version=3, prefix="", suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    matrix = io.BytesIO()
    mmwrite(matrix, sparse.coo_matrix(cells.X.T))
    features = zip(*[gene_ids(cells), cells.var_names, _kinds(cells)][:version], strict=True)
    files = {
        "matrix.mtx": matrix.getvalue(),
        "barcodes.tsv": "".join(f"{name}\n" for name in cells.obs_names).encode(),
        "features.tsv" if version == 3 else "genes.tsv": "\n".join(map("\t".join, features)).encode(),
    }
    for name, content in files.items():
        (folder / f"{prefix}{name}{suffix}").write_bytes(gzip.compress(content, 1) if suffix else content)
    return folder


def write_h5(cells, path, version=3):
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = {"genes": gene_ids(cells), "gene_names": cells.var_names}
    if version == 3:
        texts = {"id": gene_ids(cells), "name": cells.var_names, "feature_type": _kinds(cells)}
        texts = {f"features/{key}": values for key, values in texts.items()}
    with h5py.File(path, "w") as file:
        group, matrix = file.create_group("matrix" if version == 3 else "hg19"), sparse.csr_matrix(cells.X)
        for key in ("data", "indices", "indptr"):
            group.create_dataset(key, data=getattr(matrix, key), compression="gzip", shuffle=True)
        group["shape"] = cells.shape[::-1]
        for key, values in (texts | {"barcodes": cells.obs_names}).items():
            group[key] = np.array(list(values), "S")
    return path


def write_old_h5ad(cells, path, form):
    """As anndata 0.6 wrote it, with the counts in `raw` and nothing of use in X."""

    def records(index, **columns):
        return np.rec.fromarrays([np.array(list(index), "S"), *columns.values()], names=["index", *columns])

    labels = {name: pd.Categorical(cells.obs[name]) for name in ("donor", "condition")}
    with h5py.File(path, "w") as file:
        file["obs"] = records(cells.obs_names, **{name: own.codes for name, own in labels.items()})
        for name, own in labels.items():
            file[f"uns/{name}_categories"] = np.array(list(own.categories), "S")
        file["obsm"] = np.ones(cells.n_obs, [("X_pca", "f4", 5), ("X_umap", "f4", 2)])
        file["X"], file["var"] = np.full((cells.n_obs, 2), -0.5), records("ab")
        file["raw.var"], matrix = records(cells.var_names), cells.X.asformat(form)
        for key in ("data", "indices", "indptr"):
            file[f"raw.X/{key}"] = getattr(matrix, key)
        file["raw.X"].attrs.update(h5sparse_format=form, h5sparse_shape=cells.shape)
    return path


def write_text(cells, path, by_genes=True, **options):
    table = cells.to_df().T if by_genes else cells.to_df()
    table.to_csv(path, **{"sep": "\t" if ".tsv" in path.suffixes else ","} | options)
    return path
