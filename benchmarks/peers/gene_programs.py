"""Run in the peers' own environment: `gene_programs.py PEER IN OUT.npz OPTIONS_AS_JSON`."""

import json
import sys
import tempfile
import time
import warnings

import anndata as ad
import numpy as np


def structboost(path, seed=0, n_genes=1000, iterations=1000, runs=300):
    """The published recipe: log-normalised, variable genes, z-scored; a fit, then stability selection."""
    import scanpy as sc
    import structboost as peer

    cells = ad.read_h5ad(path)
    genes = np.flatnonzero(np.asarray((cells.X > 0).sum(axis=0)).ravel() >= 3)
    lists, cells = np.zeros((cells.n_vars, 10)), cells[:, genes].copy()
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    if cells.n_vars > n_genes:
        chosen = sc.pp.highly_variable_genes(cells, n_top_genes=n_genes, inplace=False)["highly_variable"]
        genes, cells = genes[chosen.to_numpy()], cells[:, chosen.to_numpy()].copy()
    sc.pp.scale(cells)
    started = time.process_time()
    model = peer.BAE(cells.n_vars).fit(cells, max_iterations=iterations, seed=seed, verbose=False)
    fitted = time.process_time()
    lists[genes] = model.stability_selection(cells, n_runs=runs, seed=seed, verbose=False).stable_encoder()
    seconds = time.process_time() - started
    explained = 1 - np.mean((model.reconstruct(cells) - cells.X) ** 2) / np.mean(cells.X**2)
    return {"lists": lists, "seconds": seconds, "fit_seconds": fitted - started, "explained": explained}


def cnmf(path, seed=0, ranks=(10,), replicates=20, top=50, consensus=True):
    """A sweep over `ranks`, then the consensus at the last, whose top genes are the lists."""
    from cnmf import cNMF

    cells = ad.read_h5ad(path)
    names = cells.var_names
    with tempfile.TemporaryDirectory() as folder:
        cells[:, np.asarray((cells.X > 0).sum(axis=0)).ravel() >= 3].copy().write_h5ad(f"{folder}/cells.h5ad")
        model = cNMF(folder, "run")
        options = {"n_iter": replicates, "seed": seed + 1, "num_highvar_genes": min(2000, len(names))}
        model.prepare(f"{folder}/cells.h5ad", list(ranks), **options)
        started = time.process_time()
        model.factorize()
        answer = {"seconds": time.process_time() - started}
        if consensus:
            model.combine()
            model.consensus(ranks[-1], density_threshold=2.0, show_clustering=False, build_ref=False)
            scores = model.load_results(ranks[-1], 2.0)[1].reindex(names).fillna(0)
            answer["lists"] = (scores.rank(ascending=False) <= top).to_numpy(float)
    return answer


def allboost(path, **options):
    import structboost as peer

    given = np.load(path)
    arrays = {name: given[name] for name in ("mandatory_features", "beta_init") if name in given}
    return {"coefficients": peer.allboost(given["x"], given["targets"], **arrays, **options)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, source, target, options = sys.argv[1:]
    run = {"structboost": structboost, "cnmf": cnmf, "allboost": allboost}[name]
    np.savez(target, **run(source, **json.loads(options)))
