"""Cells with planted gene programs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats
from genewinnow.running.threads import spans
from genewinnow.settings import require

if TYPE_CHECKING:
    import anndata as ad


@dataclass(frozen=True)
class Planting:
    """The first half of the programs mark cell types, and the rest are graded activities of any cell."""

    n_programs: int = 8
    genes_per_program: int = 25
    strength: float = 1.2  # the mean log fold change at an activity of one
    share_repressed: float = 0.0
    overlap: float = 0.15  # share of a program's genes that the one before has too
    nested: bool = False  # every second type is a subtype of the one before, and has its markers too
    imbalance: float = 0.3  # sd of the types' log shares
    case_only: bool = False  # the last program is active in case donors alone
    n_donors: int = 8
    n_batches: int = 2
    donor_sd: float = 0.1
    batch_sd: float = 0.05
    mean_count: float = 0.6
    depth_sd: float = 0.4
    dispersion: float = 0.2
    ambient: float = 0.0  # share of each cell's counts that come from the average cell
    dropout: float = 0.0  # chance that a count is lost


def planted_programs(
    n_cells: int, n_genes: int, planting: Planting | None = None, *, seed: int = 0
) -> ad.AnnData:
    """Negative binomial counts. The truth is in `varm['true_loadings']` and `obsm['true_activity']`."""
    plan, rng = planting or Planting(), np.random.default_rng(seed)
    needed = plan.n_programs * plan.genes_per_program
    require(n_genes >= needed, "n_genes", n_genes, f"at least the {needed} genes of the programs")
    donor = rng.integers(plan.n_donors, size=n_cells)
    batch, is_case = donor // 2 % plan.n_batches, donor % 2 == 1
    n_types = plan.n_programs // 2
    shares = rng.lognormal(0, plan.imbalance, n_types + 1)
    kind = rng.choice(n_types + 1, n_cells, p=shares / shares.sum())
    activity = np.minimum(rng.gamma(1.2, 0.4, (n_cells, plan.n_programs)), 1.6)
    activity[:, :n_types] = kind[:, None] == np.arange(n_types)
    if plan.nested:
        activity[:, : n_types - 1 : 2] += activity[:, 1:n_types:2]
    if plan.case_only:
        activity[:, -1] *= is_case

    loadings = planted_loadings(n_genes, plan, rng)
    level = rng.normal(0, 1.2, n_genes)
    level += np.log(plan.mean_count / np.exp(level).mean())
    by_donor = rng.normal(0, plan.donor_sd, (plan.n_donors, n_genes))
    by_batch = rng.normal(0, plan.batch_sd, (plan.n_batches, n_genes))
    dispersion = np.maximum(rng.gamma(3, plan.dispersion / 3, n_genes), 1e-6)
    depth, blocks = rng.lognormal(0, plan.depth_sd, (n_cells, 1)), []
    for cells in spans(n_cells, 1000):
        rate = np.exp(level + activity[cells] @ loadings.T + by_donor[donor[cells]] + by_batch[batch[cells]])
        mean = depth[cells] * ((1 - plan.ambient) * rate + plan.ambient * rate.mean(axis=0))
        counts = rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * mean))
        if plan.dropout:
            counts *= rng.random(counts.shape) >= plan.dropout
        blocks.append(sparse.csr_matrix(counts, dtype=np.float32))

    columns = {"donor": donor, "batch": batch, "type": kind}
    obs = pd.DataFrame({name: np.char.add(name, codes.astype(str)) for name, codes in columns.items()})
    obs["condition"], obs.index = np.where(is_case, "case", "control"), [f"cell{at}" for at in range(n_cells)]
    var = pd.DataFrame(index=[f"GENE{at:04d}" for at in range(n_genes)])
    truth = {"obsm": {"true_activity": activity}, "varm": {"true_loadings": loadings}}
    from anndata import AnnData  # slow to import

    return AnnData(sparse.vstack(blocks, format="csr"), obs.astype("category"), var, **truth)


def planted_loadings(n_genes: int, plan: Planting, rng: np.random.Generator) -> Floats:
    """Genes × programs: the log fold change at an activity of one."""
    loadings, genes = np.zeros((n_genes, plan.n_programs)), rng.permutation(n_genes)
    stride = plan.genes_per_program - int(plan.overlap * plan.genes_per_program)
    for program in range(plan.n_programs):
        own = genes[program * stride :][: plan.genes_per_program]
        loadings[own, program] = plan.strength * rng.triangular(0.4, 1, 1.6, len(own))
    return loadings * np.where(rng.random((n_genes, 1)) < plan.share_repressed, -1, 1)
