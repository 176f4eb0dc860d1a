import numpy as np
import pandas as pd
import pytest
from support import analyse, assert_same, cohort, paired_cohort, refusal, said

import genewinnow as gw
from genewinnow import InputError
from genewinnow.io.metadata import join_metadata, read_sheet
from genewinnow.io.tables import write_table
from genewinnow.io.text import read_table

PLAIN = "donor,age,site\n007,34,Zürich\n7,51,New York\nNA,47,Oslo\n"
FORMS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "from a spreadsheet": "\ufeff" + PLAIN.replace(",", ";").replace("\n", "\r\n") + ";;\r\n",
    "spaces after commas": PLAIN.replace(",", ", "),
    "trailing commas": PLAIN.replace("\n", ",\n").replace("site,", "site"),
    "title": "Donors of the study,,\n\n" + PLAIN,
    "headings above the headings": "Who,,About,,,\n" + PLAIN.replace("\n", ",a,b,c\n"),
    "a heading of two lines": PLAIN.replace("\n", ",a\n").replace("site,a", 'site,"dose\n(mg)"'),
    "comment": "# exported on Monday, by hand\n" + PLAIN,
    "from R": '"donor" "age" "site"\n"1" "007" 34 "Zürich"\n"2" "7" 51 "New York"\n"3" "NA" 47 "Oslo"\n',
    "semicolons in values": PLAIN.replace("\n", ",a;b\n").replace("site,a;b", "site,drugs"),
}


@pytest.fixture
def as_file(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("form", FORMS)
def test_values_are_kept_as_typed_and_joined_by_name(form, as_file):
    obs = pd.DataFrame({"donor": ["NA", "7", "007", "7"]}, list("abcd"))
    joined, _ = join_metadata(obs, read_table(as_file(FORMS[form])), ["donor"])
    assert joined["age"].tolist() == ["47", "51", "34", "51"]
    assert joined["site"].tolist() == ["Oslo", "New York", "Zürich", "New York"]


@pytest.mark.parametrize("name", ["donors.xlsx", "donors.csv.gz"])
def test_workbooks_and_gzip_are_read(name, as_file, tmp_path):
    table = read_table(as_file(PLAIN))
    (table.to_excel if name.endswith("xlsx") else table.to_csv)(tmp_path / name, index=False)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), table)


def test_semicolons_in_every_row_of_a_long_table_are_not_delimiters(as_file):
    table = read_table(as_file("donor,drugs\n" + "".join(f"d{n},a;b\n" for n in range(300))))
    assert set(table["drugs"]) == {"a;b"}


def test_decimal_commas_are_not_delimiters(as_file):
    assert read_table(as_file("donor;age\na;34,5\nb;51,0\n"))["age"].tolist() == ["34,5", "51,0"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "holds no table"), ("donor,age\n", "holds no table"), ("donor,age\na,34\nb,51,5\n", "row of 'b'")],
)
def test_a_table_that_makes_no_sense_is_refused(text, cause, as_file):
    with pytest.raises(InputError, match=cause):
        read_table(as_file(text))


def test_ragged_rows_of_spaced_names_are_never_split_at_the_spaces(as_file):
    text = "cell type,major lineage,root\nCD4 T,T cell\nCD8 T,T cell\nnaive B,B cell,all\n"
    assert read_table(as_file(text))["major lineage"].tolist() == ["T cell", "T cell", "B cell"]


def test_a_sheet_with_two_columns_that_could_name_the_samples():
    sheet = pd.DataFrame({"arm": ["x", "y"], "id": ["a", "b"], "partner": ["b", "a"]})
    with pytest.raises(InputError, match="both 'id' and 'partner'"):
        read_sheet(sheet, ["a", "b"])
    for clear in (sheet.rename(columns={"id": "Sample"}), sheet[["id", "partner", "arm"]]):
        assert read_sheet(clear, ["a", "b"])["arm"].tolist() == ["x", "y"]


@pytest.fixture
def donors():
    return cohort().obs.drop_duplicates("donor").reset_index(drop=True)[["donor", "condition", "age"]]


@pytest.fixture
def bare():
    cells = cohort()
    cells.obs = cells.obs[["donor"]]
    return cells


def test_a_table_of_donors_in_any_order_with_extra_rows(bare, donors, as_file):
    path = as_file(donors[::-1].to_csv(index=False) + "stranger,case,90+\n")
    assert_same(analyse(bare, metadata=path, covariates="age"), analyse(cohort(), covariates="age"))


def test_a_table_of_cells(bare, as_file, clean):
    del bare.obs["donor"]
    assert_same(analyse(bare, metadata=as_file(cohort().obs[::-1].to_csv())), clean)


def test_the_key_may_have_another_name_or_be_the_index(bare, donors, clean):
    assert_same(analyse(bare, metadata=donors.rename(columns={"donor": "Subject ID"})), clean)
    assert_same(analyse(bare, metadata=donors.set_index("donor")), clean)
    bare.obs["donor"] = pd.factorize(bare.obs["donor"])[0] + 1
    assert_same(analyse(bare, metadata=donors[["condition"]].set_axis(np.arange(1, 11))), clean)


def test_two_columns_that_could_be_the_key_are_not_guessed_between(bare, donors):
    bare.obs["donor"] = pd.factorize(bare.obs["donor"])[0] + 1
    table = pd.DataFrame({"order": range(10, 0, -1), "id": range(1, 11), "condition": donors["condition"]})
    assert "both 'order' and 'id'" in refusal(bare, metadata=table)


def test_faults_of_the_join_are_named(bare, donors, as_file):
    assert "no row for donor 'donor04'" in refusal(bare, metadata=donors.drop(index=3))
    assert "differing rows for donor 'donor01'" in refusal(
        bare, metadata=pd.concat([donors, donors[:1].assign(age=1)])
    )
    assert "names the cells or donors" in refusal(bare, metadata=donors.assign(donor=list("abcdefghij")))
    assert "Did you mean 'donor'" in refusal(bare, metadata=donors, donor="donors")
    twice = as_file(donors[["donor", "condition", "age", "age"]].to_csv(index=False))
    assert "several columns called 'age'" in refusal(bare, metadata=twice, covariates="age")


def test_the_key_is_found_in_any_letter_case(bare, donors, clean):
    assert_same(analyse(bare, metadata=donors, donor="Donor"), clean)
    found = gw.inspect(bare, metadata=donors, donor="Donor", condition="CONDITION")
    assert "donor='donor', condition='condition'" in found.commands["line"][0]


@pytest.mark.parametrize("held", [["orig.ident"], ["orig.ident", "donor"]])
def test_every_analysis_joins_a_table_of_samples(held):
    cells = paired_cohort()
    cells.obs["orig.ident"] = cells.obs["donor"] + "_" + cells.obs["condition"]
    samples, bare = cells.obs.drop_duplicates().reset_index(drop=True), cells.copy()
    bare.obs = cells.obs[held]
    result = analyse(bare, metadata=samples)
    assert_same(result, analyse(cells))
    assert "replaces" not in said(result)
    roles = {"cell_type": "condition", "donor": "donor"}
    joined, whole = gw.select_panel(bare, metadata=samples, **roles), gw.select_panel(cells, **roles)
    pd.testing.assert_frame_equal(joined.genes, whole.genes)
    assert len(gw.find_programs(bare, donor="donor", metadata=samples, stability=False).scores) == len(cells)


def test_samples_that_contradict_the_cells_donors_are_not_joined():
    cells = paired_cohort()
    cells.obs["sample"] = cells.obs["donor"] + "_" + cells.obs["condition"]
    samples = cells.obs.drop_duplicates().reset_index(drop=True)
    assert "differing rows" in refusal(
        cells, metadata=samples.assign(donor=samples["donor"][::-1].to_numpy())
    )


def test_replacing_a_column_is_said(donors, clean):
    result = analyse(cohort(), metadata=donors.assign(condition=["case"] * 5 + ["control"] * 5))
    assert "replaces the cells' own 'condition', 'age'" in said(result)
    np.testing.assert_allclose(result.genes["log2fc"], -clean.genes["log2fc"], atol=1e-6)


def test_written_names_cannot_run_as_spreadsheet_formulas(tmp_path):
    write_table(pd.DataFrame({"gene": ["=1+1", "a\tb"], "@x": [-1.5, np.nan]}), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == "gene\t'@x\n'=1+1\t-1.5\n\"a\tb\"\t\n"


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "labels", [["3' v3", "5' v2"], ["T cell, CD4", "B cell, naive"], ["Alzheimer's"] * 2]
)
def test_spaces_and_apostrophes_in_labels_do_not_part_columns(labels, delimiter, tmp_path):
    table = pd.DataFrame(
        {"Sample ID": [f"Pt {number} day 0" for number in range(30)], "Kit version": labels * 15}
    )
    table.to_csv(tmp_path / "sheet.txt", sep=delimiter, index=False)
    assert read_table(tmp_path / "sheet.txt").to_numpy().tolist() == table.to_numpy().tolist()
