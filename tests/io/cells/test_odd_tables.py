"""Tables of cells and of labels with odd cells, shapes and headers: the right result, or one InputError."""

import csv
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from cell_files import barcodes
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support import cohort

import genewinnow as gw
from genewinnow.counts.blocks import read_rows
from genewinnow.io.cells import open_counts
from genewinnow.io.profiles import NAMED_TYPE, sort_out

SEEDED = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
DELIMITERS = st.sampled_from(",\t;")
ODD_TEXT = st.sampled_from(["007", "NA", "a b", "a,b", "x;y", 'say "a"', "é", "=1+1", "1e3", "1-Mar", "#1"])
ODD_CELLS = st.sampled_from(["", "NA", "-", "inf", "1e999", "1,000", "2.5.1", '"', "x", "\0", "1 2", "１"])


def save(rows, path, delimiter, **options):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, **options).writerows(rows)
    return path


def read(path, **options):
    with open_counts(path, **options) as counts:
        values = read_rows(counts.matrix, 0, len(counts.obs)).toarray()
        return pd.DataFrame(values, counts.obs.index, counts.genes), counts.obs


@st.composite
def tables(draw):
    """Counts, and the rows of a file that holds them either way round."""
    n_cells, n_genes = draw(st.integers(1, 6)), draw(st.integers(1, 6))
    values = np.random.default_rng(draw(st.integers(0, 99))).geometric(0.2, (n_cells, n_genes)) - 1
    odd = draw(st.lists(st.sampled_from(["a b", "x,y", "é", "HLA-A", "7SK", "NaN"]), max_size=1))
    genes = [*(f"G{number}" for number in range(n_genes - len(odd))), *odd]
    truth = pd.DataFrame(values, barcodes(n_cells), genes)
    table = truth.T if draw(st.booleans()) else truth
    corner = draw(st.sampled_from([[""], ["id"], ["name"], []]))
    return truth, [[*corner, *table.columns], *([name, *row] for name, row in table.iterrows())]


def assert_equal(found, truth):
    assert (list(found.index), list(found.columns)) == (list(truth.index), list(truth.columns))
    np.testing.assert_array_equal(found, truth)


@SEEDED
@given(tables(), DELIMITERS, st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
def test_any_shape_of_table(tmp_path, table, delimiter, quoting, is_padded):
    truth, rows = table
    path = save([[], *rows, []] if is_padded else rows, tmp_path / "a.csv", delimiter, quoting=quoting)
    try:
        assert_equal(read(path)[0], truth)
    except gw.InputError:
        assert min(truth.shape) < 3


@SEEDED
@given(tables(), DELIMITERS, ODD_CELLS | st.none(), st.data())
def test_a_damaged_value_is_never_a_count(tmp_path, table, delimiter, cell, data):
    rows = table[1]
    assume(len(rows) > 2)  # a single row, damaged, can be another whole table
    row = rows[data.draw(st.integers(1, len(rows) - 1))]
    at = data.draw(st.integers(1, len(row) - 1))
    row[at : at + 1] = [] if cell is None else [cell]
    with suppress(gw.InputError):
        found = read(save(rows, tmp_path / "a.csv", delimiter))[0]
        pytest.fail(f"{rows} was read as {found}")


@SEEDED
@given(st.lists(ODD_TEXT, min_size=2, max_size=5, unique=True), ODD_TEXT, DELIMITERS, st.data())
def test_labels_reach_their_donors_as_typed(tmp_path, donors, heading, delimiter, data):
    cells = cohort()[:20, :30].copy()
    cells.obs = pd.DataFrame({"donor": np.resize(donors, 20)}, cells.obs_names)
    labels = {donor: data.draw(ODD_TEXT) for donor in donors}
    rows = data.draw(st.permutations([*labels.items(), ("spare", "x")]))
    n_lost = data.draw(st.integers(0, 1))
    step = data.draw(st.sampled_from([1, -1]))
    path = save([row[::step] for row in [("donor", heading), *rows[n_lost:]]], tmp_path / "a.csv", delimiter)
    try:
        obs = read(cells, metadata=path, metadata_keys=["donor"])[1]
    except gw.InputError:
        assert n_lost or ";" in str(rows) + heading or "," in heading + "".join(map("".join, rows))
    else:
        assert list(obs[heading]) == [labels[donor] for donor in obs["donor"]]


@SEEDED
@given(
    st.lists(st.lists(ODD_CELLS | ODD_TEXT | st.sampled_from(["gene", "donor", "1"]), max_size=4), max_size=5)
)
def test_any_grid_is_read_or_refused(tmp_path, rows):
    path = tmp_path / "a.csv"
    path.write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    cells = cohort()[:20, :30]
    with suppress(gw.InputError):
        assert np.isfinite(read(path)[0].to_numpy()).all()
    with suppress(gw.InputError):
        assert read(cells, metadata=path, metadata_keys=["donor"])[1].index.equals(cells.obs_names)


@pytest.mark.parametrize("is_by_genes", [False, True])
def test_numbers_about_cells_are_labels(is_by_genes, tmp_path):
    cells = cohort()
    counts = pd.DataFrame(cells.X.toarray().astype(int), barcodes(cells.n_obs), cells.var_names.str.upper())
    rng = np.random.default_rng(0)
    labels = {
        "hours": rng.choice([0, 6, 24], cells.n_obs),
        "X1": rng.uniform(0, 900, cells.n_obs).round(2),
        "y_centroid": rng.integers(0, 5000, cells.n_obs),
        "RX": rng.integers(0, 2, cells.n_obs),
        "N": counts.sum(axis=1),
    }
    counts["egfp"] = rng.poisson(2, cells.n_obs)
    table = counts.assign(**labels)
    (table.T if is_by_genes else table).to_csv(tmp_path / "a.csv")
    found, obs = read(tmp_path / "a.csv")
    assert_equal(found, counts)
    np.testing.assert_allclose(obs[list(labels)], table[list(labels)], rtol=1e-6)


@pytest.mark.parametrize("is_numbered", [False, True])
def test_a_reference_may_head_its_cells_by_type(is_numbered, tmp_path):
    cells = cohort()
    types = np.resize(["B cells", "CD4 T", "Type 2"], cells.n_obs)
    path = tmp_path / "a.txt"
    cells.to_df().astype(int).set_axis(types).T.to_csv(path, sep="\t", index_label="GeneSymbol")
    if is_numbered:
        pd.read_csv(path, sep="\t").to_csv(path, sep="\t", index=False)
    is_sorted, source = sort_out(path, None)
    assert not is_sorted
    assert list(read(source)[1][NAMED_TYPE]) == list(types)
    cells.obs["type"] = types
    found, expected = gw.select_panel(path, fdr=1), gw.select_panel(cells, cell_type="type", fdr=1)
    np.testing.assert_allclose(found.genes["statistic"], expected.genes["statistic"])


def test_letter_case_does_not_decide_what_is_a_gene(tmp_path):
    cells = cohort()
    counts = pd.DataFrame(cells.X.toarray().astype(int), barcodes(cells.n_obs), cells.var_names.str.upper())
    rng = np.random.default_rng(0)
    counts["tdTomato"] = rng.poisson(30, cells.n_obs)
    labels = {name: rng.poisson(40, cells.n_obs) for name in ("NUCLEUS_AREA", "CD45_MFI")}
    counts.assign(**labels).to_csv(tmp_path / "a.csv")
    found, obs = read(tmp_path / "a.csv")
    assert_equal(found, counts)
    assert list(obs) == list(labels)

    doubtful = rng.poisson(counts.sum(axis=1) / 20)
    for name in ("Mine", "Mine_gene", "Mine_label"):
        counts.assign(**{name: doubtful}).to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(gw.InputError, match="'Mine' in the table counts a gene or describes the cells"):
        read(tmp_path / "Mine.csv")
    assert "Mine_gene" in read(tmp_path / "Mine_gene.csv")[0]
    assert "Mine_label" in read(tmp_path / "Mine_label.csv")[1]
