"""What cannot be tested gets its reason, the rest goes on, and nothing vanishes."""

import numpy as np
import pytest
from scipy import stats
from support import (
    NUMBERS,
    analyse,
    assert_recovers,
    cohort,
    refusal,
    said,
    simulate,
    typed_cohort,
    with_matrix,
)

from genewinnow import CohortLimits, InputError


@pytest.fixture(scope="module")
def patchy():
    """'T' is whole, 'rare' has one case, 'tangled' has a run for each arm, and 'nameless' has no donors."""
    cells = typed_cohort(("T", "rare", "tangled", "nameless"))
    obs = cells.obs
    obs["batch"] = obs["batch"].where(
        obs["cell_type"] != "tangled", obs["condition"].map({"case": "run1", "control": "run2"})
    )
    obs["donor"] = obs["donor"].where(obs["cell_type"] != "nameless")
    return cells[(obs["cell_type"] != "rare") | (obs["condition"] == "control") | (obs["donor"] == "donor06")]


@pytest.mark.parametrize("method", ["esvd", "published", "pseudobulk"])
def test_untestable_cell_types_get_their_reason(patchy, method):
    options = {"batch": "batch", "method": method, "checks": True, "shuffles": 2}
    result = analyse(patchy, cell_type="cell_type", **options)
    status = result.summary.set_index("cell_type")["status"]
    assert "too few donors: 'case' has 1" in status["rare"]
    assert "'batch' is confounded with 'condition'" in status["tangled"]
    assert "too few donors" in status["nameless"]
    assert result.genes.groupby("cell_type").size().to_dict() == dict.fromkeys(status.index, 200)
    assert set(result.genes.query("cell_type == 'rare'")["status"]) == {status["rare"]}
    assert result.donors["n_cells"].sum() == patchy.obs["donor"].notna().sum()
    assert set(result.donors.query("status == 'used'")["cell_type"]) == {"T"}
    alone = analyse(cohort(), **options)
    np.testing.assert_allclose(result.tested_genes()[NUMBERS], alone.tested_genes()[NUMBERS], 1e-6)


@pytest.mark.parametrize("method", ["esvd", "pseudobulk"])
def test_a_retest_finds_other_cell_types_testable_as_a_fresh_run_does(patchy, method):
    options = {"cell_type": "cell_type", "batch": "batch", "covariates": "sex", "method": method}
    again = analyse(patchy, **options).retest(contrast="sex")
    fresh = analyse(patchy, contrast="sex", **options)
    assert again.summary.equals(fresh.summary)
    assert len(again.tested_genes("tangled")) > 150
    with pytest.raises(InputError, match="not a tested cell type"):
        fresh.retest(contrast="case - control").tested_genes("tangled")


def test_with_no_testable_cell_type_each_reason_is_given(patchy):
    message = refusal(patchy[patchy.obs["cell_type"] != "T"], cell_type="cell_type", batch="batch")
    assert "'rare': too few donors" in message
    assert "'tangled': 'batch' is confounded" in message


def test_a_level_with_one_donor_does_not_stop_the_others():
    cells = simulate(
        {"donor": range(9), "condition": ["control", "low"] * 4 + ["high"]}, x="condition == 'low'"
    )
    result = analyse(cells, checks=True, shuffles=2)
    status = result.summary.set_index("contrast")["status"]
    assert status["low vs control"] == "tested"
    assert "'high' has 1" in status["high vs control"]
    assert len(result.genes) == 3 * cells.n_vars
    assert "too few donors with this condition: donor '8'" in said(result)


def test_a_donor_with_too_few_cells_is_listed_and_named():
    cells = cohort()
    cells = cells[(cells.obs["donor"] != "donor03") | (cells.obs.groupby("donor").cumcount() < 2)]
    result = analyse(cells)
    assert result.donors.set_index("donor")["status"]["donor03"] == "fewer than 3 cells"
    assert "fewer than 3 cells: donor 'donor03'" in said(result)
    assert analyse(cells, limits=CohortLimits(min_cells_per_donor=2)).summary["n_donors"].item() == 10


def test_rare_genes_keep_their_rows():
    counts = cohort().X.toarray()
    counts[:, 0] = np.arange(250) < 9
    cells = with_matrix(cohort(), counts)
    assert analyse(cells).genes.loc[0, ["status", "mean_count"]].tolist() == ["too few counts", 9 / 250]
    assert analyse(cells, method="published").genes["status"][0] == "tested"
    assert "too few genes" in refusal(cells[:, :5])


def test_the_fdr_is_given_within_each_cell_type_and_across_all():
    genes = analyse(typed_cohort(), cell_type="cell_type").genes.query("status == 'tested'")

    def by_definition(rows):
        """The least rate at which a list that holds the gene meets its threshold."""
        weighted = rows["pvalue_weighted"].to_numpy()
        k = stats.rankdata(weighted, "max")
        rates = weighted * len(weighted) * (k + 0.5) / k**2
        return np.clip([rates[weighted >= own].min() for own in weighted], rows["pvalue"], 1)

    for _, rows in genes.groupby("cell_type"):
        np.testing.assert_allclose(rows["padj"], by_definition(rows))
    np.testing.assert_allclose(genes["padj_all"], by_definition(genes))


def test_cells_of_equal_depth_can_be_fitted():
    cells, rng = cohort(), np.random.default_rng(0)
    counts = np.array([rng.multinomial(500, cell / cell.sum()) for cell in cells.X.toarray()])
    assert_recovers(analyse(with_matrix(cells, counts), method="esvd"), cells.var["true_log2fc"])
