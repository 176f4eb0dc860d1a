"""Cells with planted gene programs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats
from genewinnow.running.threads import spans
from genewinnow.settings import documented, require, setting

if TYPE_CHECKING:
    import anndata as ad


@documented()
@dataclass(frozen=True)
class Planting:
    """The programs to plant, and the noise around them.

    The first half of the programs mark cell types, and the rest are graded activities of any cell.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> faint = gw.simulate.Planting(n_programs=4, strength=0.5)
    """

    n_programs: int = setting(8, "The number of programs.")
    genes_per_program: int = setting(25, "The genes in each program.")
    strength: float = setting(1.2, "The mean log fold change at an activity of one.")
    share_repressed: float = setting(0.0, "The share of genes that go down with their program.")
    overlap: float = setting(0.15, "The share of a program's genes that the one before has too.")
    nested: bool = setting(
        False, "Every second type is a subtype of the one before, and has its markers too."
    )
    imbalance: float = setting(0.3, "The standard deviation of the types' log shares.")
    case_only: bool = setting(False, "The last program is active in case donors alone.")
    n_donors: int = setting(8, "The number of donors.")
    n_batches: int = setting(2, "The number of batches.")
    donor_sd: float = setting(0.1, "The standard deviation of log expression between donors.")
    batch_sd: float = setting(0.05, "The standard deviation of log expression between batches.")
    mean_count: float = setting(0.6, "The mean count of a gene in a cell.")
    depth_sd: float = setting(0.4, "The standard deviation of the cells' log depths.")
    dispersion: float = setting(0.2, "The genes' mean negative binomial dispersion.")
    ambient: float = setting(0.0, "The share of each cell's counts that are ambient RNA.")
    dropout: float = setting(0.0, "The chance that a count is lost.")


def planted_programs(
    n_cells: int, n_genes: int, planting: Planting | None = None, *, seed: int = 0
) -> ad.AnnData:
    """Simulate negative binomial counts of cells with planted gene programs.

    Parameters
    ----------
    n_cells : int
        The number of cells.
    n_genes : int
        The number of genes.
    planting : Planting, optional
        The programs and the noise.
    seed : int, default 0
        The seed of the random draws.

    Returns
    -------
    AnnData
        The counts. The truth is in `varm["true_loadings"]` and `obsm["true_activity"]`.

    Raises
    ------
    InputError
        If the programs need more genes than `n_genes`.

    Examples
    --------
    >>> gw.simulate.planted_programs(100, 300).varm["true_loadings"].shape
    (300, 8)
    """
    plan = planting or Planting()
    rng = np.random.default_rng(seed)
    needed = plan.n_programs * plan.genes_per_program
    require(n_genes >= needed, "n_genes", n_genes, f"at least the {needed} genes of the programs")
    donor = rng.integers(plan.n_donors, size=n_cells)
    batch = donor // 2 % plan.n_batches
    is_case = donor % 2 == 1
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
    depth = rng.lognormal(0, plan.depth_sd, (n_cells, 1))
    blocks = []
    for cells in spans(n_cells, 1000):
        rate = np.exp(level + activity[cells] @ loadings.T + by_donor[donor[cells]] + by_batch[batch[cells]])
        mean = depth[cells] * ((1 - plan.ambient) * rate + plan.ambient * rate.mean(axis=0))
        counts = rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * mean))
        if plan.dropout:
            counts *= rng.random(counts.shape) >= plan.dropout
        blocks.append(sparse.csr_matrix(counts, dtype=np.float32))

    columns = {"donor": donor, "batch": batch, "type": kind}
    obs = pd.DataFrame({name: np.char.add(name, codes.astype(str)) for name, codes in columns.items()})
    obs["condition"] = np.where(is_case, "case", "control")
    obs.index = [f"cell{at}" for at in range(n_cells)]
    var = pd.DataFrame(index=[f"GENE{at:04d}" for at in range(n_genes)])
    truth = {"obsm": {"true_activity": activity}, "varm": {"true_loadings": loadings}}
    from anndata import AnnData  # slow to import

    return AnnData(sparse.vstack(blocks, format="csr"), obs.astype("category"), var, **truth)


def planted_loadings(n_genes: int, plan: Planting, rng: np.random.Generator) -> Floats:
    """Genes × programs: the log fold change at an activity of one."""
    loadings = np.zeros((n_genes, plan.n_programs))
    genes = rng.permutation(n_genes)
    stride = plan.genes_per_program - int(plan.overlap * plan.genes_per_program)
    for program in range(plan.n_programs):
        members = genes[program * stride :][: plan.genes_per_program]
        loadings[members, program] = plan.strength * rng.triangular(0.4, 1, 1.6, len(members))
    return loadings * np.where(rng.random((n_genes, 1)) < plan.share_repressed, -1, 1)
