"""What a result keeps of the bulk table: the genes it shares with the reference, at two bytes a value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.errors import InputError
from genewinnow.running.threads import spans

VALUES_PER_CHUNK = 400_000


@dataclass(frozen=True)
class SharedBulk:
    """The fitted samples on the shared `genes`, which are positions in the reference.

    A count is `levels` (genes × samples) times the gene's `mean` times the sample's `depth`. `rna` has the
    samples' shares of RNA by type, and last that of unknown content if it was estimated. `platform`
    numbers the samples' platforms, of which 0 is the largest.
    """

    genes: Ints
    levels: Floats
    mean: Floats
    depth: Floats
    rna: Floats
    platform: Ints


def keep_bulk(counts: Floats, present: Mask, rna: Floats, platforms: np.ndarray) -> SharedBulk:
    """Pack the counts of the fitted samples, reference genes × samples."""
    genes = np.flatnonzero(present)
    depth = present.astype(counts.dtype) @ counts
    depth = depth / np.median(depth)
    mean = (counts @ (1 / depth))[genes] / len(depth)
    levels = np.empty((len(genes), len(depth)), dtype=np.float16)
    for span in spans(len(genes), VALUES_PER_CHUNK // len(depth) + 1):
        relative = counts[genes[span]] / depth / np.maximum(mean[span, None], 1e-300)
        levels[span] = np.minimum(relative, np.finfo(np.float16).max)
    codes = pd.factorize(platforms)[0]
    by_size = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return SharedBulk(genes, levels, mean, depth, rna, by_size[codes])


def require_kept(bulk: SharedBulk | None) -> SharedBulk:
    """Refuse a result that did not keep its bulk."""
    if bulk is None:
        raise InputError(
            "This result holds only the panel's genes, as do those of spots and those that were saved by "
            "genewinnow 0.2.0 or earlier. For the types' expression, run `deconvolve` on the bulk again."
        )
    return bulk
