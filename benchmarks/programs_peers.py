"""Speed beside structboost and cNMF, and fidelity to structboost. Times are CPU seconds on one thread.

With --share below 1 the peers do that share of their iterations or replicates, and their time is scaled up.
"""

from __future__ import annotations

import argparse
import time

import anndata as ad
import numpy as np
import pandas as pd
from programs_support import default_source, planted, run_peer, score_lists
from support import show

import genewinnow as gw

RANKS, REPLICATES = list(range(5, 11)), 20


def z_scored(cells: ad.AnnData) -> ad.AnnData:
    """The values that structboost is given."""
    counts = cells.X.toarray()
    logs = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))[:, (counts > 0).sum(axis=0) >= 3]
    return ad.AnnData((logs - logs.mean(axis=0)) / logs.std(axis=0, ddof=1))


def boosting_gap(x: np.ndarray, python: str) -> float:
    """The largest difference of a coefficient, with mandatory columns and an offset."""
    rng = np.random.default_rng(0)
    targets = x[:, :40] @ rng.normal(size=(40, 5)) + rng.normal(size=(len(x), 5))
    offset = rng.normal(size=(x.shape[1], 5)) * (rng.random((x.shape[1], 5)) < 0.01)
    given = {"x": x, "targets": targets, "mandatory_features": np.array([3, 70]), "beta_init": offset.T}
    theirs = run_peer(python, "allboost", given, stepno=50)["coefficients"].T
    ours = gw.boost(x, targets, gw.BoostingSettings(steps=50), mandatory=[[3, 70]], offset=offset)
    return float(np.abs(ours.coefficients - theirs).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with structboost and cnmf")
    parser.add_argument("--cells", type=int, default=2000)
    parser.add_argument("--genes", type=int, default=1000)
    parser.add_argument("--share", type=float, default=1, help="of structboost's iterations")
    parser.add_argument("--replicates", type=int, default=REPLICATES, help="of cNMF at each rank")
    args = parser.parse_args()
    cells, python = planted(default_source(), args.cells, args.genes, seed=40), args.peer_python
    gw.find_programs(planted("own", 400, 300, seed=0), threads=1)  # imports and compiled code
    started = time.process_time()
    result = gw.find_programs(cells, donor="donor", threads=1)
    ours = time.process_time() - started
    effort = {"iterations": round(1000 * args.share), "runs": round(300 * args.share)}
    structboost = run_peer(python, "structboost", cells, n_genes=args.genes, **effort)
    cnmf = run_peer(python, "cnmf", cells, ranks=RANKS, replicates=args.replicates, consensus=False)
    seconds = {"genewinnow": ours, "structboost": structboost["seconds"] / args.share}
    seconds["cNMF"] = cnmf["seconds"] * REPLICATES / args.replicates
    rows = [
        {"method": name, "seconds": round(s, 2), "ratio": round(s / ours, 1)} for name, s in seconds.items()
    ]
    show(f"{args.cells:,} cells × {args.genes:,} genes", pd.DataFrame(rows))
    if args.share < 1:
        return
    truth, scaled = cells.varm["true_loadings"], z_scored(cells)
    print("genewinnow", score_lists(truth, result.weights().to_numpy()))
    print("structboost", score_lists(truth, structboost["lists"]))
    started = time.process_time()
    model = gw.fit_autoencoder(scaled, scaled=True)
    print(f"Fit alone: {time.process_time() - started:.1f} s, against {structboost['fit_seconds']:.1f} s")
    shares = np.array([model.quality.explained, structboost["explained"]]) / model.linear_ceiling
    print(f"Share of the linear ceiling: {shares[0]:.3f}, against {shares[1]:.3f}")
    print(f"Largest difference in boosting: {boosting_gap(scaled.X.astype(float), python):.1e}")


if __name__ == "__main__":
    main()
