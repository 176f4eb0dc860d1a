"""Run in a peer's own environment: `python_pseudobulk.py PEER CELLS.h5ad`.

Prints the seconds from cells in memory to p-values.
"""

import sys
import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse


def edgepython(counts, donors):
    import edgepython as ep

    design = pd.get_dummies(donors, drop_first=True).astype(float).assign(intercept=1.0)
    tested = [name.startswith("condition") for name in design].index(True)
    fit = ep.glm_ql_fit(ep.calc_norm_factors(ep.make_dgelist(counts.T)), design.to_numpy(), robust=True)
    return ep.glm_ql_ftest(fit, coef=tested)


def pydeseq2(counts, donors):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    table = pd.DataFrame(counts.astype(int), donors.index)
    fit = DeseqDataSet(counts=table, metadata=donors, design="~" + "+".join(donors), quiet=True, n_cpus=2)
    fit.deseq2()
    DeseqStats(fit, contrast=["condition", "case", "control"], quiet=True, n_cpus=2).summary()


def seconds(test, cells):
    started = time.perf_counter()
    donor = pd.factorize(cells.obs["donor"])[0]
    counts = (
        sparse.csr_matrix((np.ones(len(donor), np.float32), (donor, np.arange(len(donor))))) @ cells.X
    ).toarray()
    test(counts[:, counts.sum(axis=0) >= 10], cells.obs.drop_duplicates("donor").drop(columns="donor"))
    return time.perf_counter() - started


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer, path = sys.argv[1:]
    cells, test = ad.read_h5ad(path), {"edgepython": edgepython, "pydeseq2": pydeseq2}[peer]
    print(
        min(seconds(test, cells) for _ in range(2 if peer == "edgepython" else 1))
    )  # the first run compiles
