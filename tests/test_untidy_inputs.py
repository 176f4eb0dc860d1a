"""Data as users have it: each kind, through each command that it applies to.

Each case runs from Python, and one of its commands on the command line. BOTH_WAYS=1 runs all both ways.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from everyday import GENES, IDS, N_CELLS, Outcome, bulk, cells, in_python, on_command_line, panel, result_of
from scipy import sparse
from support import log_normalised, shared_file, with_matrix

import genewinnow as gw

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique", "ignore:.*shallower or deeper")

ALL = "de programs score panel deconvolve"
LABELLED, COMPARING, TYPED = "de programs panel deconvolve", "de programs", "panel deconvolve"
AGES = [34.5, 51, 47, 62, 29, 55]
NUMBERED = [1, 2, 3] * 2
X = cells().X.toarray()


@dataclass(frozen=True)
class Case:
    """`like` is the tidy case with the same numbers; `error` and `says` are words of the message."""

    data: Callable[[], object] = cells
    commands: str = ALL
    options: dict = field(default_factory=dict)
    like: str | None = "clean"
    says: tuple[str, ...] = ()
    error: tuple[str, ...] = ()
    check: Callable[[Outcome], bool] | None = None


def holding(matrix, **layers):
    data = with_matrix(cells(), matrix)
    data.layers.update(layers)
    return data


def in_raw(counts):
    data = holding(counts)
    data.raw = data
    data = data[:, :40].copy()
    data.X = log_normalised(X)[:, :40]
    return data


def changed(rows, columns, value):
    counts = X.astype(float)
    counts[rows, columns] = value
    return holding(counts)


def untidy_sparse():
    """Each count is split in two entries, some of them zero, with the genes in reverse."""
    halves = np.hstack([X // 2, X - X // 2])[:, ::-1]
    indices, indptr = np.tile(np.arange(60)[::-1], 2 * N_CELLS), np.arange(N_CELLS + 1) * 120
    return holding(sparse.csr_matrix((halves.ravel().astype(np.float32), indices, indptr), X.shape))


def with_more_cells(counts=X[:5], **labels):
    more = ad.AnnData(sparse.csr_matrix(counts), cells().obs[:5].assign(**labels), cells().var)
    more.obs_names = [f"more{number}" for number in range(5)]
    return ad.concat([cells(), more])


def with_holes(name):
    data = with_more_cells(**{name: [None, "", "nan", "", None]})
    data.obs[name] = data.obs[name].astype("category")
    return data


def with_rare_type():
    return with_more_cells(cell_type="rare")[: N_CELLS + 3]


def with_antibody():
    """It comes first, under a gene's name."""
    kinds = ["Antibody Capture"] + ["Gene Expression"] * 60
    var = pd.DataFrame({"feature_types": kinds}, [GENES[0], *GENES])
    return ad.AnnData(np.c_[1000 * X[:, 9], X], cells().obs, var)


def named(genes=GENES, **columns):
    return ad.AnnData(X, cells().obs, pd.DataFrame(columns, genes))


def repeated_names():
    data = named([GENES[0], *GENES[:-1]])
    data.obs_names = ["cell0", *data.obs_names[:-1]]
    return data


def with_labels(**columns):
    data = cells()
    data.obs = data.obs.assign(**columns)
    return data


def leftovers():
    data = cells()
    data.obs = data.obs.astype("category").apply(lambda values: values.cat.add_categories("gone"))
    return data


def backed():
    cells().write_h5ad("backed.h5ad")
    return ad.read_h5ad("backed.h5ad", backed="r")


def file(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def cut_off():
    cells().write_h5ad("whole.h5ad")
    return file("cut.h5ad", Path("whole.h5ad").read_bytes()[:9000])


def of_two_sexes(names):
    data = ad.AnnData(X.copy(), cells(donor=NUMBERED).obs, pd.DataFrame(index=[*GENES[:-2], *names]))
    data.X[:, -2:] = 3 * (np.repeat([0, 1, 0, 1, 1, 1], 36)[:, None] == [0, 1])
    return data


def aged(ages, commands=LABELLED, **expected):
    return Case(partial(cells, age=ages), commands, {"covariates": "age"}, **expected)


def mixed(table, **expected):
    """A bulk table against the standard panel."""
    return Case(panel, "deconvolve", {"bulk": table}, **expected)


def gives_five_reasons(outcome):
    return outcome.command != "score" or outcome.table["program_1"].isna().sum() == 5


def as_exported():
    table = bulk() + 0.0
    table.loc["Total"] = table.sum()
    rows = table.to_csv(sep=";", decimal=",", lineterminator="\r\n").replace("\nCD5E", "\n;;;;\r\nCD5E")
    return file("exported.csv", "\ufeffCounts of May;;;;\r\n" + rows)


def profiles():
    table = pd.DataFrame(X.T, GENES).T.groupby(np.arange(N_CELLS) % 6).sum().T
    return table.set_axis(["B_1", "Mono_1", "T_1", "B_2", "Mono_2", "T_2"], axis=1).rename_axis("gene")


def on_two_rows(table):
    return pd.concat([table[:1] - 7, table[1:], table[:1] * 0 + 7])


ODD_DONORS = ["007", "7", "NA", "d", "e", "f"]
DONORS = pd.DataFrame({"donor": list("abcdef"), "age": AGES})
SORTED = {"donor": None, "cell_type": None}
TIDY = {
    "clean": Case(),
    "aged": aged(AGES),
    "batched": Case(partial(cells, run=list("xyzxyz")), LABELLED, {"batch": "run"}),
    "sorted": Case(profiles, TYPED, SORTED),
}
CASES = {
    "counts in a layer": Case(lambda: holding(log_normalised(X), umi=X), says=("layer 'umi'",)),
    "counts in raw": Case(lambda: in_raw(X), says=("Counts come from raw",)),
    "counts nowhere": Case(lambda: in_raw(log_normalised(X)), error=("counts",)),
    "two count layers": Case(
        lambda: holding(log_normalised(X), one=X, two=X // 2), error=("'one'", "'two'", "--layer")
    ),
    "fractional counts": Case(
        lambda: holding(X * np.random.default_rng(0).uniform(0.9, 1, X.shape)), like=None
    ),
    "dense uint8": Case(lambda: holding(X.astype(np.uint8))),
    "CSC uint16": Case(lambda: holding(sparse.csc_matrix(X.astype(np.uint16)))),
    "untidy sparse float32": Case(untidy_sparse),
    "a view": Case(lambda: with_more_cells()[:N_CELLS]),
    "backed": Case(backed),
    "negative": Case(lambda: changed(200, 7, -1), error=("'cell200'", "'CD7E'")),
    "missing": Case(lambda: changed(200, 7, np.nan), error=("'cell200'", "'CD7E'")),
    "infinite": Case(lambda: changed(200, 7, np.inf), error=("'cell200'", "'CD7E'")),
    "empty cells": Case(lambda: with_more_cells(0 * X[:5]), LABELLED, says=("5 cells", "no counts")),
    "empty cells to score": Case(
        lambda: with_more_cells(0 * X[:5]), "score", like=None, says=("5 cells",), check=gives_five_reasons
    ),
    "a towering cell": Case(
        lambda: with_more_cells(X[:5] + 10**7 * np.eye(5, 60, dtype=int))[: N_CELLS + 1],
        "de panel deconvolve",
        says=("'more0'",),
    ),
    "a deep donor": Case(
        lambda: with_more_cells(100 * X[:5], donor="g"),
        "panel",
        like=None,
        check=lambda got: "Dropped" not in got.said,
    ),
    "an empty gene": Case(lambda: changed(slice(None), 40, 0), like=None),
    "a gene absent from one arm": Case(
        lambda: changed(slice(108), 40, 0),
        "de",
        like=None,
        check=lambda got: 2 < got.table["log2fc"][40] < 20 and 0 < got.table["pvalue"][40] < 0.05,
    ),
    "repeated names": Case(repeated_names, "de programs panel", check=lambda got: len(got.table) == 60),
    "repeated names in a reference": Case(
        lambda: named([*GENES[:-1], GENES[0]]), "deconvolve", like=None, says=("repeats 'CD0E'",)
    ),
    "a gene in two columns": Case(
        lambda: ad.AnnData(
            np.c_[X[:, 0] // 3, X[:, 1:], X[:, 0] - X[:, 0] // 3], var={"var_names": [*GENES, GENES[0]]}
        ),
        "score",
        says=("were summed: 'CD0E'",),
    ),
    "an antibody": Case(with_antibody, "programs score deconvolve", says=("'Antibody Capture'",)),
    "an antibody's row": Case(
        with_antibody, "de panel", like=None, check=lambda got: "not a gene" in got.table["status"][0]
    ),
    "ids beside symbols": Case(lambda: named([f"{id_}.4" for id_ in IDS], symbol=GENES)),
    "ids alone": Case(lambda: named(IDS), "score deconvolve", error=("'ENSG00000000000'", "'CD0E'")),
    "cut off": Case(cut_off, error=("cut.h5ad",)),
    "empty file": Case(lambda: file("empty.h5ad", ""), error=("empty.h5ad",)),
    "another format": Case(lambda: file("picture.h5ad", b"\x89PNG\r\n" * 9), error=("picture.h5ad",)),
    "leftover categories": Case(leftovers, LABELLED),
    "no donor": Case(lambda: with_holes("donor"), LABELLED, says=("5 cells", "no value in 'donor'")),
    "no condition": Case(lambda: with_holes("condition"), COMPARING, says=("5 cells", "in 'condition'")),
    "no type": Case(lambda: with_holes("cell_type"), TYPED, says=("5 cells", "no value in 'cell_type'")),
    "no covariate": aged([*AGES[:5], np.nan], error=("'age'", "donor 'f'")),
    "0 and 1": Case(partial(cells, condition=[0, 0, 0, 1, 1, 1]), COMPARING, {"control": 0}),
    "True and False": Case(partial(cells, condition=np.arange(6) > 2), COMPARING, {"control": False}),
    "a trailing space": Case(
        partial(cells, condition=["control ", "control", "control", *["case"] * 3]), COMPARING
    ),
    "conditions in two cases": Case(
        partial(cells, condition=["Control", "control", "control ", *["case"] * 3]),
        COMPARING,
        error=("letter case",),
    ),
    "types in two cases": Case(lambda: with_more_cells(cell_type="mono"), TYPED, error=("letter case",)),
    "donors in two cases": Case(lambda: with_more_cells(donor="A"), LABELLED, error=("letter case",)),
    "donors as typed": Case(
        partial(cells, donor=ODD_DONORS),
        LABELLED,
        {"covariates": "age", "metadata": DONORS.assign(donor=ODD_DONORS)},
        like="aged",
    ),
    "ages as text": aged(pd.Categorical(["34,5", "51", "47", "62", "29", "55"]), like="aged"),
    "90+": aged(["34", "51", "47", "62", "29", "90+"], error=("'90+'",)),
    "numbered, sex differs": Case(
        partial(cells, donor=NUMBERED, sex=list("FMFMMF")), COMPARING, error=("--unpaired",)
    ),
    "numbered, ages go both ways": Case(
        partial(cells, donor=NUMBERED, age=AGES), COMPARING, error=("--unpaired",)
    ),
    "numbered, all cases older": Case(
        partial(cells, donor=NUMBERED, age=[31, 45, 38, 66, 59, 80]),
        COMPARING,
        like=None,
        says=("--unpaired",),
    ),
    "numbered, XIST differs": Case(
        lambda: of_two_sexes(["Xist", "Ddx3y"]), COMPARING, error=("--unpaired", "XIST")
    ),
    "numbered, XIST by its id": Case(
        lambda: of_two_sexes(["ENSG00000229807.9", "ENSG00000129824"]),
        COMPARING,
        error=("--unpaired", "XIST"),
    ),
    "numbered, a planned visit": Case(
        partial(cells, donor=NUMBERED, age=[31, 45, 38, 51, 66, 58]),
        COMPARING,
        like=None,
        says=("compared with themselves",),
    ),
    "numbered and --unpaired": Case(partial(cells, donor=NUMBERED, age=AGES), COMPARING, {"unpaired": True}),
    "a constant covariate": aged([40] * 6, says=("'age'", "left out")),
    "a nested batch": Case(
        partial(cells, run=list("xyzxyz"), region=list("ppqppq")),
        LABELLED,
        {"batch": ["run", "region"]},
        like="batched",
        says=("'region'", "left out"),
    ),
    "age in years and in months": Case(
        partial(cells, age=AGES, months=np.multiply(AGES, 12)),
        LABELLED,
        {"covariates": ["age", "months"]},
        like="aged",
        says=("'months'", "left out"),
    ),
    "a batch that is the condition": Case(
        partial(cells, run=list("xxxyyy")), COMPARING, {"batch": "run"}, error=("confounded",)
    ),
    "a batch that is the type": Case(
        lambda: with_labels(run=np.arange(N_CELLS) % 3), TYPED, {"batch": "run"}, error=("confounded",)
    ),
    "the donor as a covariate": Case(cells, COMPARING, {"covariates": "donor"}, error=("confounded",)),
    "odd column names": Case(
        partial(cells, **{"Donor ID": list("abcdef"), "âge.at-death": AGES}),
        LABELLED,
        {"donor": "Donor ID", "covariates": "âge.at-death"},
        like="aged",
    ),
    "odd type names": Case(lambda: with_labels(cell_type=["B β", "CD4+ T/NK", "T.reg"] * 72), TYPED),
    "metadata in another order": Case(
        cells,
        LABELLED,
        {"covariates": "age", "metadata": pd.DataFrame({"DONOR": list("zfedcba"), "AGE": [1, *AGES[::-1]]})},
        like="aged",
    ),
    "metadata lacks a donor": Case(cells, LABELLED, {"metadata": DONORS[:5]}, error=("'f'", "no row")),
    "bulk from a spreadsheet": mixed(as_exported),
    "bulk gene on two rows": mixed(on_two_rows(bulk()), says=("were summed", "'CD0E'")),
    "bulk in mouse style": mixed(bulk().rename(str.capitalize), says=("Letter case was ignored",)),
    "bulk by ids": mixed(bulk().set_axis(IDS), error=("'ENSG00000000000'", "'CD0E'")),
    "bulk logged": mixed(np.log2(bulk() + 1), error=("log-transformed",)),
    "one sample logged": mixed(
        bulk().assign(s3=np.log2(bulk()["s3"] + 1)), error=("log-transformed", "'s3'")
    ),
    "one sample": mixed(bulk()[["s1"]], like=None, check=lambda got: len(got.table) == 3),
    "a sample of zeros": mixed(
        bulk().assign(s4=0),
        like=None,
        says=("'s4'",),
        check=lambda got: list(got.table["fraction"].isna()) == [False] * 9 + [True] * 3,
    ),
    "a type of three cells": Case(with_rare_type, "panel", says=("'rare'",)),
    "a type of three cells in a reference": Case(
        with_rare_type, "deconvolve", like=None, check=lambda got: "too few cells" in got.table["status"][3]
    ),
    "profiles with a gene on two rows": Case(
        lambda: on_two_rows(profiles()), TYPED, SORTED, like="sorted", says=("were summed", "'CD0E'")
    ),
}


def runs():
    for row, (name, case) in enumerate(CASES.items()):
        commands = case.commands.split()
        for at, command in enumerate(commands):
            way = "command line" if at == row % len(commands) else "python"
            both = os.environ.get("BOTH_WAYS") or len(commands) == 1
            yield from ((name, command, own) for own in (("python", "command line") if both else [way]))


@cache
def tidy(name: str, command: str) -> np.ndarray:
    numbers = in_python(command, TIDY[name].data(), **TIDY[name].options).numbers
    assert np.isfinite(numbers).sum() > 10
    return numbers


@pytest.mark.parametrize(("name", "analysis", "way"), list(runs()))
def test_each_kind_of_input_gets_its_right_result(name, analysis, way, command):
    case = CASES[name]
    case = replace(case, options={key: own() if callable(own) else own for key, own in case.options.items()})
    run, data = in_python if way == "python" else partial(on_command_line, command), case.data()
    if way != "python" and getattr(data, "isbacked", False):
        data = data.filename
    outcome = run(analysis, data, **case.options)
    assert bool(outcome.tables) != bool(case.error), outcome.said
    for words in (*case.says, *case.error):
        assert words in " ".join(outcome.said.split())
    if case.like and not case.error:
        np.testing.assert_allclose(outcome.numbers, tidy(case.like, analysis), rtol=1e-4, atol=1e-5)
    elif not case.error:
        assert np.isfinite(outcome.numbers).mean() > 0.7
    assert case.check is None or case.check(outcome)


@pytest.mark.parametrize("analysis", ["de", "programs", "panel"])
def test_results_with_odd_names_annotate_and_save(analysis, tmp_path):
    data = with_labels(cell_type=["B β", "CD4+ T/NK", "T.reg"] * 72, condition=["a/b"] * 108 + ["ç+"] * 108)
    options = {"de": {"control": "a/b", "cell_type": "cell_type"}, "programs": {"control": "a/b"}}
    result_of(analysis, data, **options.get(analysis, {})).annotate(data)
    data.write_h5ad(tmp_path / "annotated.h5ad")
    assert analysis in ad.read_h5ad(tmp_path / "annotated.h5ad").uns


@cache
def blood() -> gw.Panel:
    """Made-up types over the genes of the shared layouts."""
    genes = pd.read_table(shared_file("bulk/formats/clean.tsv"), index_col=0)
    levels = genes.mean(axis=1).to_numpy()[:, None] * np.random.default_rng(0).lognormal(0, 1, (300, 3))
    table = pd.DataFrame(levels.round() + 1, genes.index, ["B", "Mono", "T"])
    return gw.select_panel(table, genes=genes.index[:40])


@pytest.mark.parametrize(
    "layout", ["featurecounts.txt", "star/*", "rsem/*", "*.gct", "*.xlsx", "transposed.tsv"]
)
def test_the_shared_layouts_give_the_same_fractions(layout, command):
    folder = shared_file("bulk/formats")
    found = on_command_line(command, "deconvolve", blood(), bulk=sorted(folder.glob(layout)), **SORTED)
    expected = in_python("deconvolve", blood(), bulk=folder / "clean.tsv", **SORTED)
    np.testing.assert_allclose(found.numbers, expected.numbers, atol=1e-6)
