"""Fidelity to structboost: its lists, its fit and its boosting, on the same cells."""

from __future__ import annotations

import argparse

import anndata as ad
import numpy as np
from programs_support import default_source, planted, run_peer, score_lists

import genewinnow as gw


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
    parser.add_argument("--peer-python", required=True, help="a Python with structboost")
    python = parser.parse_args().peer_python
    cells = planted(default_source(), seed=40)
    structboost = run_peer(python, "structboost", cells)
    truth = cells.varm["true_loadings"]
    scaled = z_scored(cells)
    print("genewinnow", score_lists(truth, gw.find_programs(cells, donor="donor").weights().to_numpy()))
    print("structboost", score_lists(truth, structboost["lists"]))
    model = gw.fit_autoencoder(scaled, scaled=True)
    shares = np.array([model.quality.explained, structboost["explained"]]) / model.linear_ceiling
    print(f"Share of the linear ceiling: {shares[0]:.3f}, against {shares[1]:.3f}")
    print(f"Largest difference in boosting: {boosting_gap(scaled.X.astype(float), python):.1e}")


if __name__ == "__main__":
    main()
