from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from support import analyse, cohort

import genewinnow as gw


@cache
def published():
    return analyse(cohort(), method="published", k=3)


def overwhelming(levels, n_each):
    """Many deep, quiet samples, in whose last level three genes rise ten thousand times or more."""
    rng = np.random.default_rng(0)
    condition = np.repeat(levels, n_each)
    mean = rng.uniform(2e5, 4e5, 300) * rng.lognormal(0, 0.001, (len(condition), 300))
    mean[condition == levels[-1], :3] *= [1e4, 1e5, 1e6]
    names = [f"d{number}" for number in range(len(condition))]
    obs = pd.DataFrame({"donor": names, "condition": condition}, names)
    return ad.AnnData(rng.poisson(mean), obs, pd.DataFrame(index=[f"g{n}" for n in range(300)]))


def log10_tail(distribution, statistic):
    first = distribution.logpdf(statistic)
    area = integrate.quad(lambda x: np.exp(distribution.logpdf(statistic * (1 + x)) - first), 0, 1)[0]
    return -(first + np.log(area * statistic)) / np.log(10)


@pytest.mark.parametrize(
    "options", [{"method": "esvd"}, {"method": "published"}, {"method": "pseudobulk", "min_log2fc": 0.3}]
)
def test_log10pvalue_is_that_of_the_pvalue(options):
    genes = analyse(cohort(), **options).genes
    np.testing.assert_allclose(genes["log10pvalue"], -np.log10(genes["pvalue"]), atol=1e-12)


def test_pvalues_of_zero_keep_their_size_in_tables_and_plots():
    result = analyse(overwhelming(["control", "case"], 400), summed=True)
    top = result.calls.iloc[:3]
    assert not top["pvalue"].any()
    assert set(top["gene"]) == {"g0", "g1", "g2"}
    expected = [log10_tail(stats.t(row.df), row.statistic) - np.log10(2) for row in top.itertuples()]
    np.testing.assert_allclose(top["log10pvalue"], expected, rtol=1e-7)
    heights = np.vstack([each.get_offsets() for each in gw.plot.volcano(result).axes[0].collections])[:, 1]
    np.testing.assert_allclose(np.sort(heights)[:-4:-1], expected, rtol=1e-6)
    beyond = result.retest(min_log2fc=1).calls["log10pvalue"].to_numpy()
    assert 330 < beyond[0] < expected[0]


def test_a_joint_test_has_an_exact_log10pvalue():
    result = analyse(overwhelming(["control", "low", "high"], 250), summed=True)
    row = result.tested_genes(contrast="condition (joint)").iloc[2]
    assert row["pvalue"] == 0
    assert row["log10pvalue"] == pytest.approx(log10_tail(stats.f(2, row["df"]), row["statistic"]), rel=1e-7)


def test_a_screens_joint_test_has_an_exact_log10pvalue():
    levels = ["control", *(f"guide{number:02}" for number in range(59))]
    result = analyse(overwhelming(levels, 8), summed=True)
    assert result.census.columns.is_screen
    found = result.genes.query("gene == 'g2'").set_index("contrast")["log10pvalue"]
    assert found["condition (joint)"] == pytest.approx(found["guide58 vs control"] - np.log10(59))


def test_the_reported_null_is_the_one_behind_the_pvalues():
    genes, [row] = published().tested_genes(), published().summary.itertuples()
    scores = stats.norm.isf(stats.t.sf(genes["statistic"], genes["df"]))
    expected = 2 * stats.norm.sf(np.abs(scores - row.null_mean) / row.null_sd)
    np.testing.assert_allclose(genes["pvalue"], expected, rtol=1e-5)
    assert row.null_estimator == "locfdr"
    default = analyse(cohort())
    assert default.summary["null_sd"].isna().all()
    assert "empirical null" not in repr(default)


def test_the_null_is_shown_in_the_summary_the_page_and_the_plot(tmp_path):
    [row] = published().summary.itertuples()
    words = f"mean {row.null_mean:.2f} and SD {row.null_sd:.2f} (locfdr)"
    published().save(tmp_path / "out")
    result = gw.load(tmp_path / "out")
    page = " ".join((tmp_path / "out" / "report.html").read_text(encoding="utf-8").split())
    assert words in repr(result)
    assert all(f"{start} {words}" in page for start in ("null has", "an empirical null of", "null had"))
    ax = gw.plot.pvalue_histogram(result).axes[0]
    assert words in ax.get_title() + ax.get_title("left")
    genes = result.tested_genes()
    before = np.histogram(2 * stats.t.sf(genes["statistic"].abs(), genes["df"]), 20, (0, 1))[0]
    [line] = [line for line in ax.lines if line.get_label() == "before the empirical null"]
    np.testing.assert_array_equal(line.get_ydata(), before)
