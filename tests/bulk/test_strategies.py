import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import tissues
from tissues import TISSUE, TYPES, cells, rmse, select

import genewinnow as gw
from genewinnow.bulk.panel.page.methods import describe_methods
from genewinnow.bulk.search import validation
from genewinnow.bulk.settings import GENERATORS, STRATEGIES
from genewinnow.simulate.screening import COVARIANCE, ClassedTissue

GENES = list(TISSUE.means.index)
SHORT = gw.SearchSettings(generations=8, population=20, resamples=4)
TREE = {"first": TYPES[:2], "all": ["first", TYPES[2]]}


def small(strategy, data=None, **options):
    size = None if strategy == "all-genes" else 24
    return select(
        cells() if data is None else data, **{"strategy": strategy, "size": size, "search": SHORT} | options
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_obeys_the_user_and_deconvolves(strategy):
    flat = tissues.panel().genes.nlargest(1, "padj")["gene"].tolist()
    options = {"include": flat, "exclude": tissues.panel().selected[:6]}
    panel = small(strategy, threads=1, **options)
    assert set(flat) <= set(panel.selected)
    assert panel.genes.set_index("gene").loc[options["exclude"], "reason"].eq("excluded by the user").all()
    assert len(set(panel.selected)) == panel.genes["selected"].sum() == len(panel.selected)
    assert len(panel.selected) == 24 or strategy in ("condition-number", "all-genes")
    assert panel.selected == small(strategy, threads=3, **options).selected
    bulk, truth = TISSUE.bulk(12, platform_spread=0.1)
    assert rmse(gw.deconvolve(bulk, panel), truth) < 0.07


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_copes_with_thin_references(strategy):
    two = cells()[cells().obs["cell_type"].isin(TYPES[:2]), :30].copy()
    assert 2 <= len(small(strategy, two, donor=None).selected) <= 30
    assert len(small(strategy, tissues.profiles(), cell_type=None, donor=None).selected) >= 6
    assert small(strategy, quality=gw.QualitySettings(min_gene_count=1e9), donor=None).selected == []


@pytest.mark.parametrize("generator", GENERATORS)
def test_each_generator_proposes_genes(generator):
    search, sets = gw.SearchSettings(generator=generator, resamples=6), {"best": tissues.panel().selected[:8]}
    panel = small("four-scores", search=search, gene_sets=sets)
    assert panel.genes["proposed_by"][panel.genes["selected"]].str.contains(generator).sum() >= 3


@pytest.mark.parametrize(
    ("criterion", "column", "sign"), [("A", "robust_a", -1), ("D", "robust_d", 1), ("E", "robust_e", 1)]
)
def test_information_beats_markers_by_its_own_criterion(criterion, column, sign):
    scores = small("information", search=gw.SearchSettings(criterion)).criteria.set_index("panel")[column]
    assert sign * scores["information"] > sign * scores["markers"]


def test_the_front_is_not_dominated_and_information_chooses_on_it():
    panel = small("pareto", search=None)
    front = panel.front
    assert len(front) > 1
    assert front["condition_number"].is_monotonic_increasing
    assert (front["log10_overlap"].diff().dropna() < 0).all()
    assert front["genes"][front["robust_a"].idxmin()].split(",") == panel.selected
    assert (
        front["condition_number"].min() < small("effect-size", criteria=True).criteria["condition_number"][0]
    )


def test_a_users_list_is_scored():
    panel = select(cells(), genes=GENES[:12], criteria=True)
    assert list(panel.criteria["panel"]) == ["given", "markers"]
    assert panel.criteria["condition_number"][0] == pytest.approx(np.linalg.cond(panel.signature))
    assert panel.criteria.notna().all(axis=None)
    assert len(panel.separation) == 6
    assert tissues.panel().criteria.empty


def test_a_users_list_is_recorded_as_given(tmp_path):
    select(cells(), genes=GENES[:12]).save(tmp_path / "panel", report=False)
    panel = gw.load(tmp_path / "panel")
    gw.deconvolve(TISSUE.bulk(2)[0], panel).save(tmp_path / "fit", report=False)
    own, fit = (json.loads((tmp_path / name / "run.json").read_text()) for name in ("panel", "fit"))
    for settings in (own["settings"], fit["panel"]["settings"]):
        assert (settings["strategy"], settings["genes"]) == ("given", GENES[:12])
    assert "12 genes was given beforehand" in describe_methods(panel)[0]


def test_a_panel_of_another_size_says_why():
    panel = small("variance-ratio", size=5000)
    assert f"Only {(panel.genes['status'] == 'tested').sum():,} genes could be chosen" in repr(panel)
    assert "Only 5 genes could be chosen" in repr(small("variance-ratio", exclude=panel.selected[5:]))
    panel = small("condition-number", size=100)
    assert f"up to 100 markers, that of {len(panel.selected)} genes is the best" in repr(panel)
    assert "4 cell types need at least 4" in repr(small("markers", size=3))
    assert "need at least" not in repr(small("markers", size=4))


def test_the_methods_count_excluded_genes():
    flat = tissues.panel().genes.nlargest(1, "padj")["gene"].tolist()
    panel = small("variance-ratio", exclude=flat + tissues.panel().selected[:6])
    assert "barred 7 genes" in describe_methods(panel)[0]


def test_a_tree_without_a_header_does_not_lose_a_type_in_silence(tmp_path):
    (tmp_path / "tree.csv").write_text("type1,a\ntype2,a\ntype3,b\ntype4,b\n")
    assert "no parent for 'type1'. " in repr(small("markers", lineage=tmp_path / "tree.csv"))


@pytest.mark.parametrize(("criterion", "counts"), [("A", True), ("D", False)])
def test_a_tree_is_said_to_count_only_where_it_does(criterion, counts):
    search = gw.SearchSettings(criterion)
    panel, plain = (small("information", search=search, lineage=tree) for tree in (TREE, None))
    assert (panel.selected != plain.selected) == counts
    assert ("lineages of a given tree counted" in describe_methods(panel)[0]) == counts
    assert ("--criterion D does not aim" in repr(panel)) != counts


def test_covariance_alone_tells_twins_apart():
    rng = np.random.default_rng(0)
    tissue = ClassedTissue.draw(True, 0, rng)
    reference, search = tissue.cells(300, rng), gw.SearchSettings(platform_spread=0, bulk_cells=100)
    values, truth = tissue.bulk(rng.dirichlet([0.5, 0.5, 0.2, 0.2], 16), 100, rng)
    bulk = pd.DataFrame(values, tissue.genes, [f"s{n}" for n in range(16)])
    truth, errors = pd.DataFrame(truth, bulk.columns, TYPES), {}
    for strategy in ("effect-size", "information"):
        panel = select(reference, strategy=strategy, size=120, search=search)
        kept = tissue.genes[tissue.classes == COVARIANCE].isin(panel.selected).mean()
        assert kept >= 0.8 if strategy == "information" else kept < 0.1
        errors[strategy] = rmse(gw.deconvolve(bulk, panel, solver="ml", unknown=False), truth)
    assert errors["information"] < 0.75 * errors["effect-size"]


def test_gene_sets_are_covered_softly():
    genes = tissues.panel().genes
    sets = {"weak": tissues.panel().selected[-20:], "flat": list(genes["gene"][genes["padj"] > 0.3])}
    assert list(small("markers", gene_sets=sets).gene_sets["n_selected"]) == [0, 0]
    for cover, found in ((2, 2), (20, 6)):
        panel = small("information", gene_sets=sets, search=gw.SearchSettings(cover=cover))
        assert list(panel.gene_sets["n_selected"]) == [found, 0]
        assert (panel.genes["gene_sets"][panel.genes["selected"]] == "weak").sum() == found


def test_a_lineage_has_its_markers_and_its_fractions(tmp_path):
    panel = small("markers", lineage=TREE)
    assert panel.selected != small("markers").selected
    table = pd.DataFrame(
        {"type": TYPES[:3], "parent": ["first", "first", "all"], "top": ["all", "all", None]}
    )
    table.to_csv(tmp_path / "tree.csv", index=False)
    assert small("markers", lineage=tmp_path / "tree.csv").lineage == panel.lineage

    bulk, truth = TISSUE.bulk(20)
    gw.deconvolve(bulk, panel).save(tmp_path / "out", report=False)
    result = gw.load(tmp_path / "out")
    own, fractions = result.lineages.set_index("lineage"), result.fractions
    np.testing.assert_allclose(own.loc["first", "fraction"], fractions[TYPES[:2]].sum(axis=1))
    np.testing.assert_allclose(
        own.loc[TYPES[0], "share_of_parent"], fractions[TYPES[0]] / fractions[TYPES[:2]].sum(axis=1)
    )
    total, first = truth[TYPES[:2]].sum(axis=1).to_numpy(), own.loc["first"]
    assert ((first["ci_low"] <= total) & (total <= first["ci_high"])).mean() >= 0.8
    assert (tmp_path / "out" / "lineages.tsv").exists()


@cache
def automatic():
    return select(
        cells()[:, :130].copy(), strategy="effect-size", size="auto", search=gw.SearchSettings(folds=3)
    )


def test_the_size_comes_from_the_validation(tmp_path):
    panel = automatic()
    assert (
        panel.sizes["size"][panel.sizes["chosen"]].tolist() == [len(panel.selected)] == [panel.settings.size]
    )
    assert list(panel.validation["strategy"]) == ["effect-size", "markers"]
    panel.save(tmp_path / "out", report=False)
    assert repr(gw.load(tmp_path / "out")) == repr(panel)


def test_no_fold_sees_the_donors_that_score_it(monkeypatch):
    seen, score = [], validation._score
    data = cells()[:, :150].copy()
    bulk = data.to_df().groupby(data.obs["donor"]).sum().T * 50

    def spy(pool, genes, types, bulks):
        scored = {
            name for name in bulk if any(np.array_equal(bulk[name], own) for own in bulks.platforms[0].T)
        }
        seen.append((set(pool.screened.cells.donor.categories), scored))
        return score(pool, genes, types, bulks)

    monkeypatch.setattr(validation, "_score", spy)
    panel = select(data, size="auto", matched=bulk)
    assert all(len(scored) == 1 and not trained & scored for trained, scored in seen)
    assert {len(trained) for trained, _ in seen} == {2, 3}
    assert panel.validation["rmse"][0] < 0.06


def test_validation_chooses_among_the_panels_of_a_front(monkeypatch):
    def prefer_ill_conditioned(pool, genes, types, bulks):
        error = 1 / np.linalg.cond(pool.model(genes).mean)
        return {"rmse": error, "worst_type_rmse": error, "rare_recall": 1.0}

    monkeypatch.setattr(validation, "_score", prefer_ill_conditioned)
    panel = small("pareto", validate=True)
    last = panel.front.iloc[-1]
    assert len(panel.front) > 2
    assert (last["chosen"], last["place"], last["genes"].split(",")) == (
        True,
        "least overlap",
        panel.selected,
    )
    assert panel.front["rmse"].min() == last["rmse"] == panel.sizes["rmse"][0] < panel.front["rmse"][0]
    assert "the middle of the front" in describe_methods(panel)[0]


def test_the_smallest_size_within_one_standard_error_wins():
    scores = pd.DataFrame({"size": np.repeat([10, 20, 40], 2), "rmse": [5, 7, 2.5, 3.3, 1, 3.0]})
    scores = scores.assign(worst_type_rmse=1.0, rare_recall=np.nan)
    assert validation.one_standard_error(scores) == 20
    assert validation.one_standard_error(scores.assign(rare_recall=[0, 0, 0.5, 0.5, 0.9, 1])) == 40


def test_validation_without_donors_says_what_it_is_worth():
    panel = small("markers", donor=None, validate=True)
    assert any("held out cells, not donors" in note for note in panel.notes)
    assert (
        small("markers", tissues.profiles(4), cell_type=None, donor=None, validate=True).validation["rmse"][0]
        < 0.2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "large"}, "whole number"),
        ({"include": ["nope"]}, "Correct --include"),
        ({"exclude": ["nope"]}, "Too few genes of --exclude"),
        ({"include": GENES[:2], "exclude": GENES[1:3]}, "cannot be both"),
        ({"include": GENES[:9], "size": 5}, "Raise --size"),
        ({"genes": GENES[:9], "strategy": "pareto"}, "fixes the panel"),
        ({"seed_genes": GENES[:1]}, "does nothing"),
        ({"strategy": "all-genes", "size": 9}, "Leave out --size"),
        ({"strategy": "information", "size": 3000}, "at most 2,000"),
        ({"search": gw.SearchSettings(cover=1)}, "needs --gene-sets"),
        (
            {"strategy": "four-scores", "search": gw.SearchSettings(generator="group-lasso")},
            "groups from --gene-sets",
        ),
        ({"matched": pd.DataFrame()}, "Add --size auto"),
        ({"lineage": {"a": ["tpye1"]}}, "Did you mean 'type1'"),
        ({"lineage": {"a": ["tpye1"]}, "size": "auto"}, "^'tpye1' is not a cell type"),
        ({"size": 3, "validate": True}, "^--validate needs a gene for each of the 4 types"),
        ({"lineage": {"a": ["type1", "b"], "b": ["a"]}}, "descends from itself"),
        ({"lineage": {"a": ["type1"], "b": ["type1"]}}, "two parents"),
        ({"lineage": {"type1": ["type2"]}, "strategy": "effect-size"}, "also a parent"),
    ],
)
def test_faults_name_their_cure(options, message):
    with pytest.raises(gw.InputError, match=message):
        select(cells(), **options)
