"""CPU seconds of `find_programs` on one thread, with and without the autoencoder."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import anndata as ad
import pandas as pd
from atlas import write_atlas
from programs_support import planted
from support import show

import genewinnow as gw


def seconds(cells: ad.AnnData, **options: object) -> float:
    start = time.process_time()
    gw.find_programs(cells, donor="donor", threads=1, **options)
    return round(time.process_time() - start, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=20_000)
    parser.add_argument("--genes", type=int, default=10_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.h5ad"
        write_atlas(path, args.cells, n_genes=args.genes, n_donors=24, n_types=6, seed=0)
        cells = ad.read_h5ad(path)
    seconds(planted("own", 500, seed=0), autoencoder=True)  # loads the compiled code
    runs = {
        "default": {"autoencoder": False},
        "without stability": {"autoencoder": False, "stability": False},
        "with the autoencoder": {"autoencoder": True},
    }
    rows = [{"run": name, "seconds": seconds(cells, **options)} for name, options in runs.items()]
    show(f"{args.cells:,} cells x {args.genes:,} genes", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
