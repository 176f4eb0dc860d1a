"""Run in a peer's own environment: `poisson_pca.py PEER COUNTS.npz RANK SECONDS`.

Prints, as JSON, pairs of seconds and Σ(Aη − exp η) until the time is used up.
"""

import json
import sys
import time
import warnings

import numpy as np
from scipy import sparse


def fastglmpca(counts, rank, budget):
    from fastglmpca import PoissonGLMPCA

    times = []

    def until_spent(iterations):
        for iteration in iterations:
            times.append(time.perf_counter() - started)
            if times[-1] > budget and iteration >= 3:
                return
            yield iteration

    started = time.perf_counter()
    model = PoissonGLMPCA(n_pcs=rank, tol=1e-9, progress_bar=False).fit(counts, custom_iterator=until_spent)
    return list(zip(times, model.loglik_history_, strict=False))


def glmpca_fast(counts, rank, budget):
    from glmpca_fast import fit_poisson

    dense, trace = counts.toarray(), []
    while not trace or trace[-1][0] < budget / 2:
        started = time.perf_counter()
        fit = fit_poisson(dense, rank, max_iter=2 ** len(trace), tol=0, penalty=0.2)
        seconds = time.perf_counter() - started
        eta = fit["factors"] @ fit["loadings"].T + fit["intercept"]
        trace.append((seconds, float((dense * eta - np.exp(eta)).sum(dtype=float))))
    return trace


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer, path, rank, budget = sys.argv[1:]
    fit = {"fastglmpca": fastglmpca, "glmpca-fast": glmpca_fast}[peer]
    print(json.dumps(fit(sparse.load_npz(path), int(rank), float(budget))))
