import pickle

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from cell_files import barcodes, gene_ids, write_folder, write_h5, write_text
from click.testing import CliRunner
from support import analyse, assert_same, cohort, log_normalised, refusal, said, with_matrix, write

import genewinnow as gw
from genewinnow.cli import app
from genewinnow.io.cells import open_counts, stored
from genewinnow.io.cells.file_sheet import sample_names


def donors():
    """Each donor's cells with no labels, and with the barcodes that every donor has."""
    cells = cohort()
    parts = {name: cells[cells.obs["donor"] == name] for name in cells.obs["donor"].unique()}
    return {
        name: ad.AnnData(own.X.copy(), pd.DataFrame(index=barcodes(own.n_obs)), own.var[[]])
        for name, own in parts.items()
    }


def in_a_layer(cells, path):
    logged = with_matrix(cells, log_normalised(cells.X))
    logged.layers["counts"] = cells.X
    return write(logged, path)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A mix of formats and of gene orders."""
    folder, rng = tmp_path_factory.mktemp("samples"), np.random.default_rng(0)
    writers = [
        lambda cells, name: write_h5(cells, folder / f"{name}.h5"),
        lambda cells, name: write_h5(cells, folder / name / "outs" / "filtered_feature_bc_matrix.h5"),
        lambda cells, name: write_folder(cells, folder / name),
        lambda cells, name: write_text(cells, folder / f"{name}.csv.gz"),
        lambda cells, name: in_a_layer(cells, folder / f"{name}.h5ad"),
    ]
    return [
        writers[at % 5](cells[:, rng.permutation(200)].copy() if at else cells, name)
        for at, (name, cells) in enumerate(donors().items())
    ]


@pytest.fixture
def sheet():
    return cohort().obs.drop_duplicates("donor").reset_index(drop=True)[["donor", "condition"]].astype(object)


def test_files_of_any_format_and_gene_order_are_one_data_set(files, sheet, clean):
    result = analyse(files, metadata=sheet[::-1])
    assert_same(result, clean)
    assert "In 'donor05', 'donor10': Counts come from layer 'counts'" in said(result)
    with open_counts(files, layer=result.census.matrix_name) as counts:
        assert counts.obs.index[0] == f"donor01_{barcodes(1)[0]}"
        assert counts.obs["file"].tolist() == cohort().obs["donor"].tolist()


@pytest.mark.parametrize("alone", [True, False])
def test_the_command_takes_files_or_a_sheet_that_names_them(alone, files, sheet, clean, tmp_path):
    folder = files[0].parent
    sheet.assign(donor=list("abcdefghij"), path=[file.relative_to(folder) for file in files]).to_csv(
        path := folder / "sheet.csv", index=False
    )
    cells = [path] if alone else [*files, "--metadata", path]
    options = "--donor donor --condition condition --control control --method pseudobulk --no-report -q -o"
    assert CliRunner().invoke(app, ["de", *map(str, cells), *options.split(), str(tmp_path)]).exit_code == 0
    assert_same(gw.load(tmp_path), clean)


@pytest.mark.parametrize("by", ["file and barcode", "joined name"])
def test_a_table_of_cells_chooses_and_labels_them(by, files):
    cells = cohort()
    names = pd.Index([name for own in donors().values() for name in own.obs_names])
    names = names if by == "file and barcode" else cells.obs["donor"].astype(str) + "_" + names
    table = cells.obs.assign(barcode=list(names)).reset_index(drop=True)
    table["donor"] = table["donor"].astype(str) if by == "file and barcode" else table["donor"].str[-2:] + "x"
    kept = np.arange(250) % 7 > 0
    result = analyse(files, metadata=table[kept])
    assert_same(result, analyse(cells[kept]))
    assert "Left out 36 barcodes that the metadata table does not list" in said(result)


def test_a_pooled_files_donors_each_need_their_row(sheet, clean):
    cells = cohort()
    pools = [cells[cells.obs["donor"].isin(sheet["donor"][part])] for part in (slice(8), slice(8, 10))]
    sheet["file"] = ["data1"] * 8 + ["data2"] * 2
    assert_same(analyse(pools, metadata=sheet), clean)
    assert "no row for donor 'donor10'" in refusal(pools, metadata=sheet[:9])


def test_a_gene_that_one_file_lacks_is_not_a_zero(sheet):
    parts = [cells[:, 5:] if at < 5 else cells[:, :-3] for at, cells in enumerate(donors().values())]
    result = analyse(parts, metadata=sheet.assign(file=[f"data{n + 1}" for n in range(10)]))
    genes = result.genes.set_index("gene").loc[cohort().var_names]
    assert genes["pvalue"].iloc[[0, 1, 2, 3, 4, -3, -2, -1]].isna().all()
    np.testing.assert_allclose(genes["pvalue"][5:-3], analyse(cohort()[:, 5:-3]).genes["pvalue"], 1e-6)
    assert "Left out 8 genes that not every file lists" in said(result)
    for own in (result, gw.find_programs(parts, stability=False), gw.select_panel(parts, cell_type="file")):
        assert (own.genes["status"] == "not in every file").sum() == 8


def test_scores_take_such_a_gene_as_missing():
    cells = cohort()
    programs = gw.find_programs(cells, stability=False)
    assert programs.names
    kept = cells.var_names != programs.programs["gene"].iloc[0]
    scores = programs.score([cells[:100], cells[100:, kept]])
    pd.testing.assert_frame_equal(scores, programs.score(cells[:, kept]))


@pytest.mark.filterwarnings("ignore:.*names are not unique")
@pytest.mark.parametrize(
    ("first", "second", "places"),
    [
        ("A B C D", "d c b a", [3, 2, 1, 0]),
        ("A A B C", "A A B C", [0, 1, 2, 3]),
        ("A A B C", "C B A A", [3, 2, None, None]),
        ("A B C D", "A A C B", [None, None, 2, 1]),
        ("A:1 A:2 B:3 C:4", "A:2 A:1 NEW:3 C:4", [1, 0, 2, 3]),
        ("A:1 A:2 B:3 C:4", "A:2 A:1 B:3 C:4", [1, 0, 2, 3]),
        ("A:1 B:2 C:3 D:4", "A:5 A:1 C:3 B:2", [None, 0, 2, 1]),
        ("A B C D", "A* B C D", [None, 1, 2, 3]),
    ],
)
def test_genes_are_matched_one_to_one(first, second, places):
    def cells(text, values):
        """A number is an id, and a star marks an antibody."""
        symbols, _, ids = zip(*(word.partition(":") for word in text.split()), strict=True)
        var = pd.DataFrame(index=[symbol.strip("*") for symbol in symbols])
        var["gene_ids"] = [own and f"ENSG{own:0>11}" for own in ids]
        var["feature_types"] = ["Antibody Capture" if "*" in own else "Gene Expression" for own in symbols]
        return ad.AnnData(np.array([values]), var=var)

    with open_counts([cells(first, [9, 9, 9, 9]), cells(second, [1, 2, 3, 4])]) as counts:
        [block] = counts.map_blocks(lambda block: block.counts.toarray())
    found = {int(value): at for at, value in enumerate(block[1])}
    assert [found.get(value) for value in (1, 2, 3, 4)] == places
    assert counts.is_gene.sum() == 4 - places.count(None)


def test_ids_match_a_file_that_has_both(sheet, tmp_path, clean):
    first, *rest = donors().values()
    path = write_h5(first, tmp_path / "data1.h5")
    rest[3].var_names = gene_ids(rest[3])
    sheet["file"] = [f"data{n + 1}" for n in range(10)]
    assert_same(analyse([path, *rest], metadata=sheet), clean)
    assert "only 0 genes in common" in refusal([first, *rest], metadata=sheet)


def test_many_files_stay_on_disk(files, monkeypatch):
    monkeypatch.setattr(stored, "MOST_VALUES_IN_MEMORY", 12_000)
    with open_counts(files) as counts:
        paths = {part.matrix.path for part in counts.matrix.parts}
        sent = pickle.dumps(counts.matrix)
        assert len(sent) < 20_000
        assert (pickle.loads(sent)[3:240] != cohort().X[3:240]).nnz == 0
        assert not counts.matrix.is_stored  # workers on other machines cannot see the temporary files
    assert sum(path.exists() for path in paths) == 6
    with open_counts([file for file in files if file.suffix in (".h5", ".h5ad")]) as counts:
        assert counts.matrix.is_stored


def test_inspect_takes_them_too(files, sheet):
    assert "condition='condition'" in str(gw.inspect(files, metadata=sheet))


def test_faults_name_the_file(files, sheet, tmp_path):
    assert "is given twice" in refusal([*files, files[2] / ".." / files[0].name], metadata=sheet)
    copy = write_folder(donors()["donor01"], tmp_path / "copy")
    assert "the same cells as those of 'donor01'" in refusal([*files, copy])
    assert "no row for file 'donor04'" in refusal(files, metadata=sheet.drop(index=3))
    assert "2 differing rows" in refusal(files, metadata=pd.concat([sheet, sheet[:1].assign(condition="x")]))
    assert "could name the files" in refusal(files, metadata=sheet.assign(twin=sheet["donor"][::-1].tolist()))
    logged = write(with_matrix(cohort(), log_normalised(cohort().X)), tmp_path / "logged.h5ad")
    assert f"In '{logged}': No raw counts" in refusal([*files, logged])
    assert "list of files is empty" in refusal([])


def test_numbered_files_are_not_joined_to_just_any_numbers(sheet, tmp_path, clean):
    paths = [write_h5(cells, tmp_path / f"{n + 1}.h5") for n, cells in enumerate(donors().values())]
    sheet["order"] = range(10, 0, -1)
    assert "no row for file '1'" in refusal(paths, metadata=sheet)
    assert_same(analyse(paths, metadata=sheet.assign(sample=range(1, 11))), clean)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/A_matrix.mtx.gz", "x/B_filtered_feature_bc_matrix.h5"], ["A", "B"]),
        (["A/outs/filtered_gene_bc_matrices/hg19", "B/outs"], ["A", "B"]),
        (["A/cells.h5ad", "B/cells.h5ad"], ["A", "B"]),
        (["A/1.h5", "A/2.h5", "B/1.h5"], ["A_1", "A_2", "B_1"]),
        (["A.h5", "A.csv"], ["A.h5", "A.csv"]),
    ],
)
def test_what_files_are_called(paths, names):
    assert sample_names(paths) == names


@pytest.mark.parametrize("rows", ["donors", "cells", "donors in a workbook"])
def test_a_sheet_given_alone_may_have_several_rows_for_a_file(rows, tmp_path, clean):
    cells = cohort()
    table = cells.obs[["donor", "condition"]].assign(
        file=np.where(cells.obs["donor"].isin(["donor01", "donor02"]), "a.h5ad", "b.h5ad")
    )
    cells.obs = cells.obs[[] if rows == "cells" else ["donor"]]
    for name in table["file"].unique():
        write(cells[table["file"] == name], tmp_path / name)
    if rows == "donors in a workbook":
        table.drop_duplicates().to_excel(path := tmp_path / "sheet.xlsx", index=False)
    else:
        (table if rows == "cells" else table.drop_duplicates()).to_csv(path := tmp_path / "sheet.csv")
    assert_same(analyse(path), clean)
    assert "--donor donor --condition condition" in str(gw.inspect(path))


def test_a_sheet_whose_paths_lead_nowhere_names_the_first(sheet, tmp_path):
    sheet.assign(file="data/" + sheet["donor"] + ".h5").to_csv(tmp_path / "sheet.csv", index=False)
    assert f"There is no file '{tmp_path / 'data' / 'donor01.h5'}'" in refusal(tmp_path / "sheet.csv")
