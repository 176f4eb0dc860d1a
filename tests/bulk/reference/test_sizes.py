"""RNA per cell, where depth shows it and where it does not."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import write
from tissues import TISSUE, TYPES, cells, numbers, panel, profiles, rmse, select

import genewinnow as gw

BULK, TRUTH = TISSUE.bulk(6, platform_spread=0.3)
PLANTED = TISSUE.means.sum()


def relative(sizes):
    return np.asarray(sizes / np.exp(np.log(sizes).mean()))


def thinned(data, which):
    """Some cells at a fifth of their depth."""
    kept = np.where(which, 0.2, 1)[:, None]
    data.X = sparse.csr_matrix(np.random.default_rng(0).binomial(data.to_df().astype(int), kept))
    return data


@pytest.mark.parametrize("told_by", ["donor", "file"])
def test_depth_across_studies_is_no_size(told_by, tmp_path):
    data = cells()
    other = (data.obs["cell_type"] == "type1").to_numpy()
    data = thinned(data, other)
    data.obs["study"] = np.where(other, "b", "a")
    if told_by == "file":
        made = select(
            [write(data[own].copy(), tmp_path / f"{at}.h5ad") for at, own in enumerate([other, ~other])],
            donor=None,
        )
    else:
        data.obs["donor"] = data.obs["donor"].astype(str) + data.obs["study"].astype(str)
        made = select(data)
    sizes = made.reference.cell_sizes
    np.testing.assert_allclose(relative(sizes.values), [1, *relative(PLANTED[1:])], rtol=0.12)
    assert sizes.error[0] > 10 * sizes.error[1:].max()
    assert "RNA per cell cannot be measured for 'type1'" in repr(made)


@pytest.mark.parametrize("told_by", ["donor", "batch"])
def test_a_shallow_study_of_one_shared_type_changes_no_size(told_by):
    data = cells()
    other = ((data.obs["cell_type"] == "type1") & (data.obs["donor"] != data.obs["donor"].iloc[0])).to_numpy()
    data.obs["study"] = np.where(other, "b", "a")
    if told_by == "donor":
        data.obs["donor"] = data.obs["donor"].astype(str) + data.obs["study"]
    sizes = select(thinned(data, other), batch="study" if told_by == "batch" else None).reference.cell_sizes
    np.testing.assert_allclose(relative(sizes.values), relative(PLANTED), rtol=0.15)
    assert not any(sizes.sources)


def test_reads_without_umis_show_no_size():
    data = cells()
    data.X = data.X * 30
    made = select(data)
    np.testing.assert_allclose(relative(made.reference.cell_sizes.values), 1)
    assert "reads without UMIs" in repr(gw.deconvolve(BULK, made))
    assert not any(panel().reference.cell_sizes.sources)
    given = gw.deconvolve(BULK, made, cell_sizes=PLANTED)
    assert rmse(given, TRUTH) < 0.04
    assert "reads without UMIs" not in repr(given)


def test_given_sizes_turn_sorted_profiles_into_cells():
    result = gw.deconvolve(BULK, profiles(), cell_sizes=dict(PLANTED), unknown=False)
    assert rmse(result, TRUTH) < 0.04
    rna = result.estimates.pivot(index="sample", columns="cell_type", values="rna_fraction") / PLANTED
    np.testing.assert_allclose(numbers(result), rna.div(rna.sum(axis=1), axis=0))
    assert result.panel.counts_cells


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"type1": 1}, "no size for 'type2'"),
        (dict.fromkeys(TYPES, 1) | {"type2": 0}, "above 0 for 'type2'"),
        (dict.fromkeys(TYPES, 1) | {"type3": "big"}, "above 0 for 'type3'"),
        (pd.Series(1, [*TYPES, "type1"]), "'type1' twice"),
        (pd.DataFrame(np.ones((4, 3))), "two columns"),
        ([1, 2, 3, 4], "must map each cell type"),
    ],
)
def test_bad_sizes_are_refused(sizes, message):
    with pytest.raises(gw.InputError, match=message):
        gw.deconvolve(BULK, panel(), cell_sizes=sizes)


def test_the_x_chromosome_must_be_named_to_be_dropped():
    data = cells()
    with pytest.raises(gw.InputError, match="needs a column 'chromosome'"):
        select(data, drop_x_chromosome=True)
    data.var["chromosome"] = ["chrX"] * 7 + ["chr1"] * 493
    assert (select(data, drop_x_chromosome=True).genes["reason"] == "on the X chromosome").sum() == 7
