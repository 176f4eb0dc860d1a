"""One tissue that holds a planted answer to each of the three questions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.simulate.cohort import Biology, planted_changes
from genewinnow.simulate.mixtures import Tissue
from genewinnow.simulate.programs import Planting, planted_loadings

if TYPE_CHECKING:
    import anndata as ad

_SHARE_CHANGED = {"Neuron": 0.08, "Astrocyte": 0.02, "Microglia": 0.0}
_N_GENES = 1500
_N_DONORS = 16
_PROGRAMS = Planting(n_programs=4, genes_per_program=30)
_BATCH_SPREAD = 0.12
_DONOR_ACTIVITY_SPREAD = 0.15


def _tissue() -> Tissue:
    means = Tissue.draw(len(_SHARE_CHANGED), _N_GENES).means
    return Tissue(means.set_axis(list(_SHARE_CHANGED), axis="columns"))


def _donors() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "donor": [f"donor{index + 1:02d}" for index in range(_N_DONORS)],
            "condition": np.repeat(["control", "case"], _N_DONORS // 2),
            "sex": np.resize(["F", "F", "M", "M"], _N_DONORS),
            "batch": np.resize(["run1", "run2"], _N_DONORS),
        }
    )


def demo_cohort() -> ad.AnnData:
    """Sixteen donors and three cell types: in cases, one changes much, one little, and one not at all.

    Four programs vary among the cells of every type.

    Returns
    -------
    AnnData
        The counts. The truth is in `var` (a column of log2 fold changes for each type),
        `varm["true_loadings"]`, `obsm["true_activity"]` and `varm["true_means"]`.

    Examples
    --------
    >>> list(gw.simulate.demo_cohort().var.columns)
    ['Neuron', 'Astrocyte', 'Microglia']
    """
    rng = np.random.default_rng(0)
    tissue = _tissue()
    donors = _donors()
    types = tissue.means.columns
    genes = tissue.means.index
    changes = np.column_stack(
        [planted_changes(rng, Biology(_N_GENES, share_changed=share)) for share in _SHARE_CHANGED.values()]
    )
    loadings = planted_loadings(_N_GENES, _PROGRAMS, rng)
    by_batch = {batch: rng.lognormal(0, _BATCH_SPREAD, (_N_GENES, 1)) for batch in donors["batch"].unique()}

    blocks = []
    kinds = []
    activities = []
    for donor in donors.itertuples():
        means = tissue.donor_means(rng) * by_batch[donor.batch] * 2 ** (changes * (donor.condition == "case"))
        kind = np.repeat(np.arange(len(types)), rng.integers(30, 90, len(types)))
        usual = rng.normal(0, _DONOR_ACTIVITY_SPREAD, _PROGRAMS.n_programs)
        activity = rng.normal(usual, 0.5, (len(kind), len(usual)))
        log_depth = rng.normal(rng.normal(0, 0.2), 0.3, (len(kind), 1))
        mean = means.T[kind] * np.exp(log_depth + activity @ loadings.T)
        counts = rng.negative_binomial(tissue.shape, tissue.shape / (tissue.shape + mean))
        blocks.append(sparse.csr_matrix(counts.astype(np.int32)))
        kinds.append(kind)
        activities.append(activity)

    obs = donors.loc[donors.index.repeat(list(map(len, kinds)))]
    obs = obs.assign(cell_type=types[np.concatenate(kinds)]).astype("category")
    obs.index = pd.Index([f"cell{index}" for index in range(len(obs))], dtype=object)
    from anndata import AnnData  # slow to import

    return AnnData(
        sparse.vstack(blocks, "csr"),
        obs,
        pd.DataFrame(changes, genes, types),
        obsm={"true_activity": np.vstack(activities)},
        varm={"true_loadings": loadings, "true_means": tissue.means},
    )


def demo_bulk() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Bulk samples of twelve new donors of the tissue of `demo_cohort`.

    Returns
    -------
    bulk : DataFrame
        Counts, genes × samples.
    fractions : DataFrame
        The true cell fractions, samples × types.

    Examples
    --------
    >>> bulk, fractions = gw.simulate.demo_bulk()
    >>> fractions.shape
    (12, 3)
    """
    return _tissue().bulk()
