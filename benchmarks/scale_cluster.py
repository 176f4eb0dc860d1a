"""The analyses on a Dask cluster of separate processes: their answers, and the bytes that travel.

python benchmarks/scale_cluster.py FOLDER

The file has 300,000 cells, in the blocks of the million-cell atlas: 4,096 cells, and 5,000 cells a donor.
"""

from __future__ import annotations

import argparse
import os
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cloudpickle
import numpy as np
import pandas as pd
import psutil
from atlas import write_atlas
from support import ARMS, show

import genewinnow as gw
from genewinnow.counts.counts import Counts
from genewinnow.running import dask_cluster

LABELS = {"donor": "donor", "cell_type": "cell_type"}
ANALYSES: dict[str, tuple[Callable[..., Any], str]] = {
    "pseudobulk": (partial(gw.differential_expression, **ARMS | LABELS, method="pseudobulk"), "genes"),
    "de": (partial(gw.differential_expression, **ARMS | LABELS, where="cell_type=type5"), "genes"),
    "programs": (partial(gw.find_programs, donor="donor", covariates="cell_type"), "scores"),
    "panel": (partial(gw.select_panel, **LABELS), "genes"),
}
_KILL_AT_BLOCK = 20


class Watch:
    """Stands in for `Counts.map_blocks`, weighs what goes each way, and may kill a worker."""

    def __init__(self, victim: int | None) -> None:
        self.victim, self.blocks, self.map_blocks = victim, 0, Counts.map_blocks
        self.sizes: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))

    def __call__(
        self, counts: Counts, function: Any, cells: Any = None, label: str = "Reading cells"
    ) -> Iterator[Any]:
        sizes = self.sizes[label]
        sizes["function, once"].append(len(cloudpickle.dumps(function)))
        sizes["sent a block"] += [len(pickle.dumps(piece)) for piece in counts.pieces(cells)]
        for summary in self.map_blocks(counts, function, cells, label):
            sizes["returned a block"].append(len(pickle.dumps(summary)))
            self.blocks += 1
            if self.victim and self.blocks == _KILL_AT_BLOCK:
                psutil.Process(self.victim).kill()
            yield summary


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(), round(time.perf_counter() - started, 1)


def main(path: Path) -> None:
    runs, traffic = [], []
    with dask_cluster.start_local(2) as cluster, cluster.get_client() as client:
        for name, (analyse, table) in ANALYSES.items():
            client.wait_for_workers(2)
            local, record = timed(partial(analyse, path))
            record = {"analysis": name, "threads, s": record}
            for heading in ("cluster", "worker killed"):
                watch = Watch(min(client.run(os.getpid).values()) if heading == "worker killed" else None)
                with patch.object(
                    Counts, "map_blocks", lambda *given, watch=watch, **named: watch(*given, **named)
                ):
                    result, record[f"{heading}, s"] = timed(partial(analyse, path, scheduler=client))
                record[f"{heading}: identical"] = getattr(result, table).equals(getattr(local, table))
            assert watch.blocks > _KILL_AT_BLOCK
            runs.append(record)
            for label, sizes in watch.sizes.items():
                megabytes = {f"{key}, MB": round(np.mean(own) / 1e6, 3) for key, own in sizes.items()}
                traffic.append({"analysis": name, "pass": label, **megabytes})
    show("Answers and times", pd.DataFrame(runs))
    show("Bytes moved", pd.DataFrame(traffic))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(write_atlas(parser.parse_args().folder / "cluster.h5ad", 300_000, n_donors=60))
