"""The test of donors in parts, as for an atlas, against the same test of all genes at once."""

import numpy as np
from scipy import stats

import genewinnow as gw
from genewinnow.bulk.panel import screen


def test_parts_give_each_gene_nearly_the_statistic_of_the_whole(monkeypatch):
    cells = gw.simulate.Tissue.draw(n_types=3, n_genes=1500).cells()

    def tested():
        panel = gw.select_panel(cells, cell_type="cell_type", donor="donor", size=30)
        return panel.genes.dropna(subset="statistic").set_index("gene").sort_index()

    whole = tested()
    n_rows = len(cells.obs.groupby(["donor", "cell_type"], observed=True))
    monkeypatch.setattr(screen, "_MOST_SUMS_AT_ONCE", 0)
    monkeypatch.setattr(screen, "_SUMS_PER_PART", n_rows * len(whole) // 2 + 1)
    parts = tested()
    assert parts.index.equals(whole.index)
    assert not np.array_equal(parts["statistic"], whole["statistic"])
    assert stats.spearmanr(parts["statistic"], whole["statistic"]).statistic > 0.97
    assert ((parts["padj"] <= 0.05) == (whole["padj"] <= 0.05)).mean() > 0.95
