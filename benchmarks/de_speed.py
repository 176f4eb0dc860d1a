"""Time and memory of `de`, by command and by call, beside the peers that are installed.

Python peers live in environments of their own: pass `--peer NAME=PYTHON` for any of fastglmpca,
glmpca-fast, edgepython and pydeseq2.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from support import ARMS, HAS_R, PEERS, best_of, command, output_of, run_peer, show, yardstick

import genewinnow as gw
from genewinnow.de.fit.model import CellCovariates
from genewinnow.de.fit.optimise import optimise
from genewinnow.de.fit.start import start
from genewinnow.de.fit.tiles import Tiles
from genewinnow.simulate import Biology, case_control

DESIGN = {**ARMS, "covariates": ["sex", "age"], "batch": "batch"}
OPTIONS = (
    "--donor donor --condition condition --control control --covariate sex --covariate age --batch batch"
)


def commands(files: dict[str, Path], scratch: Path) -> None:
    def de(name: str) -> str:
        return f"de {files[name]} {OPTIONS} -o {scratch / 'out'} --overwrite --quiet"

    command(de("small"))
    records = [
        {"command": "--help", **command("--help")},
        {"command": "small, first run", **command(de("small"), NUMBA_CACHE_DIR=str(scratch / "numba"))},
    ]
    variants = (
        "",
        "-k 30",
        "-k 30 --no-checks",
        "-k 30 --no-report",
        "--method published",
        "--method pseudobulk",
    )
    for name in files:
        for extra in (*variants, "--method pseudobulk --no-checks"):
            records.append({"command": f"{name} {extra}".strip(), **command(f"{de(name)} {extra}")})
    show("Whole commands", pd.DataFrame(records))


def convergence(cells: ad.AnnData) -> None:
    records = []
    for method in ("esvd", "published"):
        fits = [gw.FitSettings(30, tolerance=gw.FitSettings.tolerance / halving) for halving in (1, 2)]
        results = [
            gw.differential_expression(cells, **DESIGN, method=method, fit=f, checks=False) for f in fits
        ]
        usual, tighter = (set(result.calls["gene"]) for result in results)
        steps = [len(result.cell_type().embedding.convergence.objective) - 1 for result in results]
        records.append(
            {"method": method, "iterations": steps, "calls": len(usual), "changed": len(usual ^ tighter)}
        )
    show("Halving the tolerance", pd.DataFrame(records))


def pseudobulk(files: dict[str, Path], peers: dict[str, str]) -> None:
    records = []
    for name, path in files.items():
        cells = ad.read_h5ad(path)
        record: dict[str, object] = {"cohort": name}
        for label, checks in (("pseudobulk", True), ("without checks", False)):
            options = {**DESIGN, "method": "pseudobulk", "checks": checks}
            record[label] = best_of(4, lambda c=cells, o=options: gw.differential_expression(c, **o))
        for peer in ("voom", "edgeR") if HAS_R else ():
            runs = [
                run_peer(peer, cells, ["donor"], "condition + sex + age + batch", "condition")
                for _ in range(2)
            ]
            record[peer] = round(min(run.attrs["seconds"] for run in runs), 2)
        for peer in sorted(peers.keys() & {"edgepython", "pydeseq2"}):
            record[peer] = round(
                float(output_of(peers[peer], PEERS / "python_pseudobulk.py", peer, path).split()[-1]), 2
            )
        records.append(record)
    show("Seconds from cells in memory to p-values", pd.DataFrame(records))


def fit_alone(files: dict[str, Path], peers: dict[str, str], scratch: Path) -> None:
    records = []
    for name, rank in (("small", 10), ("small", 30)):  # on the large cohort the peers take many minutes
        counts = ad.read_h5ad(files[name]).X.astype(np.float32)
        counts = counts[:, np.asarray(counts.sum(axis=0)).ravel() > 0]
        sparse.save_npz(scratch / "counts.npz", counts, compressed=False)
        started, settings = time.perf_counter(), gw.FitSettings(rank)
        tiles = Tiles.of(counts)
        values = np.column_stack([np.ones(counts.shape[0]), np.log(tiles.cell_totals)]).astype(np.float32)
        first = start(tiles, CellCovariates(values, ("1", "depth"), *np.zeros((2, 2), bool)), settings)
        begun = time.perf_counter() - started
        objective = optimise(tiles, values, first, settings)[1].objective
        times = np.linspace(begun, time.perf_counter() - started, len(objective) + 1)[1:]
        for peer in sorted(peers.keys() & {"fastglmpca", "glmpca-fast"}):
            arguments = (peer, scratch / "counts.npz", rank, max(6 * times[-1], 10))
            trace = json.loads(output_of(peers[peer], PEERS / "poisson_pca.py", *arguments))
            # Ours includes its penalty, which counts against it.
            theirs = [(seconds, -likelihood / np.prod(counts.shape)) for seconds, likelihood in trace]
            common = max(min(loss for _, loss in theirs), objective[-1])
            record = {"cohort": name, "rank": rank, "peer": peer, "our last loss": round(objective[-1], 4)}
            record["loss both reach"] = round(common, 4)
            record["our seconds"] = round(times[np.argmax(objective <= common)], 2)
            record["its seconds"] = round(min(seconds for seconds, loss in theirs if loss <= common), 2)
            records.append(record)
    show("The fit alone, to the same Poisson loss per count", pd.DataFrame(records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="commands, convergence, pseudobulk, fit; by default all")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    options = parser.parse_args()
    peers = dict(peer.split("=", 1) for peer in options.peer)
    outside = yardstick("cohort")
    large = (
        outside.cortex_sized()
        if outside
        else case_control(16, 15, 430, Biology(n_genes=6599, mean_count=0.6))
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        files = {"small": scratch / "small.h5ad", "large": scratch / "large.h5ad"}
        case_control(8, 8, 150, Biology(n_genes=2000), seed=11).write_h5ad(files["small"])
        large.write_h5ad(files["large"])
        parts = {
            "commands": lambda: commands(files, scratch),
            "convergence": lambda: convergence(large),
            "pseudobulk": lambda: pseudobulk(files, peers),
            "fit": lambda: fit_alone(files, peers, scratch),
        }
        for part in options.parts or parts:
            parts[part]()


if __name__ == "__main__":
    main()
