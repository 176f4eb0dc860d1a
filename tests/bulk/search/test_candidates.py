import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import genewinnow as gw
from genewinnow.bulk.reference.covariance import LowRank
from genewinnow.bulk.search import classifiers, network
from genewinnow.simulate.screening import COVARIANCE, ClassedTissue


def labelled():
    """Three types, told apart by the first six of 40 genes."""
    kinds = np.arange(240) % 3
    values = np.random.default_rng(0).normal(size=(240, 40))
    values[:, :6] += 1.5 * np.tile(np.eye(3), 2)[kinds]
    return stats.zscore(values), kinds


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_elastic_net_is_that_of_scikit_learn():
    values, kinds = labelled()
    [ours] = classifiers.multinomial_path(values, kinds, [0.05], steps=400)
    model = LogisticRegression(C=1 / (240 * 2 * 0.05), l1_ratio=0.5, solver="saga", tol=1e-8, max_iter=5000)
    np.testing.assert_allclose(ours, model.fit(values, kinds).coef_.T, atol=2e-3)


def test_each_generator_finds_the_planted_genes():
    (values, kinds), rng = labelled(), np.random.default_rng(0)
    halves = [rng.permutation(240)[:120] for _ in range(8)]
    for scores in (
        classifiers.stability(lambda own: classifiers.elastic_net(values[own], kinds[own], 6), halves, 6),
        classifiers.discriminant(values, kinds, 10),
        classifiers.berm(values, kinds, list(rng.integers(240, size=(20, 240))), 6),
    ):
        assert scores[:6].min() > scores[6:].max()


def test_the_group_lasso_takes_groups_whole():
    scores = classifiers.elastic_net(*labelled(), 8, np.arange(40) // 8)
    assert list(np.flatnonzero(scores)) == list(range(8))


def test_a_markov_boundary_is_the_neighbours_in_a_chain():
    values = np.random.default_rng(0).normal(size=(1500, 30))
    for gene in range(1, 8):
        values[:, gene] = 0.8 * values[:, gene - 1] + 0.6 * values[:, gene]
    values = stats.zscore(values)
    assert [sorted(network.markov_boundary(values, gene)) for gene in (0, 4, 20)] == [[1], [3, 5], []]


def test_links_restore_a_covariance_that_factors_miss():
    truth = np.diag([1.0, 4, 1, 1, 1])
    truth[0, 1] = truth[1, 0] = -1.4
    counts = np.random.default_rng(0).multivariate_normal(np.zeros(5), truth, 5000)
    plain = LowRank(np.diag(truth), np.empty((5, 0)))
    found = network.with_links(plain, counts, np.zeros(5000, dtype=int), np.array([[0, 1], [2, 3]]))
    np.testing.assert_allclose(found.dense(), truth, atol=0.08)
    assert found.factors.shape[1] == 1


def test_links_are_the_planted_pairs_and_no_others():
    rng = np.random.default_rng(0)
    tissue = ClassedTissue.draw(True, 0, rng, scale=5)
    cells, linked = tissue.cells(160, rng), list(tissue.genes[tissue.classes == COVARIANCE])
    options = {"cell_type": "cell_type", "donor": "donor", "strategy": "four-scores", "size": 30}
    panel = gw.select_panel(cells, seed_genes=linked[:1], search=gw.SearchSettings(network=True), **options)
    assert sorted(panel.links[["gene", "other"]].to_numpy().ravel()) == linked
    assert "seed genes" in panel.genes.set_index("gene")["proposed_by"][linked[1]]

    cells.X = cells.X[rng.permutation(cells.n_obs)]
    assert gw.select_panel(cells, search=gw.SearchSettings(network=True), **options).links.empty
