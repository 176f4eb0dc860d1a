import re
import shlex

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from scipy import sparse
from support import SHARED_DATA, cohort, log_normalised, write

import genewinnow as gw
from genewinnow.design.vocabulary import likely_control, read_name
from genewinnow.inspection.describe import near_duplicates

TYPES = ["B cells", "NK cells", "Monocytes"]


def cells_of(samples, per_type=8, seed=0):
    """Cells of three distinct types for each row of a table of samples."""
    rng = np.random.default_rng(seed)
    row, kind = np.divmod(np.arange(len(samples) * 3 * per_type) // per_type, 3)
    rates = np.exp(rng.normal(0, 1, (3, 60))[kind] + rng.normal(0, 0.25, (len(samples), 60))[row])
    obs = samples.iloc[row].assign(cell_type=np.array(TYPES)[kind], mito=rng.random(len(row)))
    obs.index = pd.Index([f"c{at}" for at in range(len(obs))], dtype=object)
    var = pd.DataFrame(index=pd.Index([f"G{at}" for at in range(60)], dtype=object))
    return ad.AnnData(sparse.csr_matrix(rng.poisson(2 * rates).astype(np.int32)), obs, var)


def unpaired(count=12, **columns):
    number = np.arange(count)
    table = {
        "donor": [f"P{own}" for own in number],
        "condition": np.where(number < count // 2, "healthy", "lupus"),
        "sex": np.resize(["F", "M"], count),
        "age": 21 + number * 17 % 59,
        "batch": np.resize(["a", "b", "c"], count),
    }
    return cells_of(pd.DataFrame(table | columns))


def paired(**columns):
    donor, arm = np.repeat([f"P{own}" for own in range(6)], 2), np.tile(["vehicle", "drug"], 6)
    table = {"donor": donor, "condition": arm, "sample": [f"S{own}" for own in range(12)]}
    return cells_of(pd.DataFrame(table | columns))


def chosen(found):
    return found.roles[found.roles["chosen"]].set_index("role")["column"].to_dict()


def line(found, command):
    return " ".join(found.commands.set_index("command")["line"][command].replace("\\\n", " ").split())


def disguised(cells, seed, values=False):
    """The cells and columns in another order and under meaningless names, and each new name's old one."""
    rng = np.random.default_rng(seed)
    cells = cells[rng.permutation(cells.n_obs)].copy()
    old = {f"v{at}": name for at, name in enumerate(rng.permutation(cells.obs.columns))}
    cells.obs = pd.DataFrame({new: cells.obs[name] for new, name in old.items()})
    for name in cells.obs.select_dtypes(exclude="number") if values else ():
        cells.obs[name] = [f"k{code + 1}" for code in pd.factorize(cells.obs[name])[0]]
    return cells, old


def run_printed(command, out):
    """Run the printed commands as a shell would split them, and return their names."""
    lines = re.findall(r"^  genewinnow (.*)", out.replace("\\\n", ""), re.MULTILINE)
    for arguments in map(shlex.split, lines):
        light = {"de": ["--method", "pseudobulk", "--no-checks"], "programs": ["--no-stability", "-k", "1"]}
        finished = command(*arguments, "--no-report", *light.get(arguments[0], []))
        assert finished.status == 0, finished.err
    return [own.split()[0] for own in lines]


def test_a_tidy_study_is_read_without_guessing():
    cells = unpaired()
    before = cells.obs.copy()
    found = gw.inspect(cells)
    assert chosen(found) == {"donor": "donor", "condition": "condition", "cell type": "cell_type"}
    assert not found.roles["is_guess"].any()
    assert found.control == "healthy"
    assert found.cells["n_cells"].tolist() == [8] * 36
    assert found.confounded.empty
    assert "Unpaired design: 12 donors" in repr(found)
    assert "covariates=['sex'], batch=['batch']" in line(found, "de")
    pd.testing.assert_frame_equal(cells.obs, before)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("study", [unpaired, paired])
def test_under_meaningless_names_values_tell_what_they_can_and_the_donor_is_asked_for(study, seed):
    cells, old = disguised(study(), seed)
    new = {name: alias for alias, name in old.items()}
    found = gw.inspect(cells)
    assert chosen(found) == {"condition": new["condition"], "cell type": new["cell_type"]}
    assert "--donor" in found.commands["obstacle"][0]
    assert "The donor may be" in found.commands["obstacle"][0]
    assert f"donor='{new['donor']}'" in line(gw.inspect(cells, donor=new["donor"]), "de")


def test_a_column_with_only_the_shape_of_a_condition_is_left_to_the_user():
    cells, old = disguised(unpaired(), 0, values=True)
    new = {name: alias for alias, name in old.items()}
    found = gw.inspect(cells, donor=new["donor"])
    assert chosen(found) == {"donor": new["donor"]}
    assert "--condition" in found.commands["obstacle"][0]
    assert new["condition"] in found.commands["obstacle"][0]
    answered = gw.inspect(cells, donor=new["donor"], condition=new["condition"])
    assert f"condition='{new['condition']}'" in line(answered, "de")
    assert "No value stands out as the control" in repr(answered)


def test_the_limits_are_those_of_the_analyses():
    from genewinnow.bulk.settings import MOST_TYPES, QualitySettings
    from genewinnow.inspection import proposals
    from genewinnow.programs.cells import FEWEST_CELLS

    assert proposals.FEWEST_CELLS == FEWEST_CELLS
    assert proposals.MOST_TYPES == MOST_TYPES
    assert QualitySettings.min_cells_per_type == proposals.FEWEST_CELLS_PER_TYPE


def test_values_outweigh_a_misleading_name():
    cells = unpaired()
    cells.obs = cells.obs.rename(columns={"condition": "sample", "sex": "group", "cell_type": "subject"})
    assert chosen(gw.inspect(cells)) == {"donor": "donor", "condition": "sample", "cell type": "subject"}


def test_confounders_are_named_and_only_replicated_batches_are_proposed():
    ages = [20, 24, 31, 27, 35, 52, 48, 61, 66, 70, 58, 73]
    found = gw.inspect(unpaired(batch=list("aaabbbcccddd"), age=ages))
    assert found.confounded[["column", "extent"]].to_numpy().tolist() == [
        ["batch", "wholly"],
        ["age", "largely"],
    ]
    plain = np.corrcoef(ages, np.arange(12) > 5)[0, 1] ** 2
    assert found.confounded["share"][1] == pytest.approx(1 - (1 - plain) * 11 / 10)
    assert "age" not in line(found, "de")
    assert "batch=['batch']" in line(found, "de")
    assert "batch" not in line(gw.inspect(unpaired(batch=list("aaaaaabbbbbb"))), "de")


def test_donors_numbered_within_arms_get_unpaired():
    found = gw.inspect(unpaired(10, donor=list("12345") * 2))
    assert "unpaired=True" in line(found, "de")


def test_repeated_samples_are_kept_apart():
    cells = unpaired(donor=np.repeat(list("ABCDEF"), 2), sex="F", age=40, sample=range(12))
    assert "sample='sample'" in line(gw.inspect(cells), "de")
    assert "sample=" not in line(gw.inspect(paired()), "de")


def test_holes_and_spellings_are_reported():
    cells = unpaired(condition=["Control"] * 5 + ["control"] + ["lupus"] * 6)
    cells.obs["cell_type"] = ["", "nan", "unassigned", *cells.obs["cell_type"][3:]]
    found = gw.inspect(cells)
    problems = found.problems.groupby("column")["problem"].agg(" ".join)
    assert "No value for 2 cells, of donor 'P0'" in problems["cell_type"]
    assert "'unassigned' (1 cell)" in problems["cell_type"]
    assert "'Control', 'control'" in problems["condition"]
    assert "letter case" in found.commands["obstacle"][0]


@pytest.mark.parametrize("pair", ["T cell|T-cells", "007|7", "CD4+ T|CD4+T", "B_cell|b cell"])
def test_near_duplicates(pair):
    assert near_duplicates([*pair.split("|"), "other"]) == [tuple(pair.split("|"))]


@pytest.mark.parametrize(
    "pair",
    ["CD4+ T|CD4- T", "1_11|11_1", "treated|untreated", "ClusterA|ClusterB", "Naive B|Naive T", "P1|P10"],
)
def test_labels_that_are_meant_to_differ(pair):
    assert not near_duplicates(pair.split("|"))


@pytest.mark.parametrize(
    ("levels", "control"),
    [("KO|WT", "WT"), ("0h|24h", "0h"), ("False|True", "False"), ("post|pre", "pre"), ("A|B", None),
     ("COVID|Healthy donor", "Healthy donor"), ("DMSO|untreated|drug", None), ("0.5|10", None)],
)  # fmt: skip
def test_likely_control(levels, control):
    assert likely_control(levels.split("|")) == control


def test_names_are_read_by_their_words():
    kinds = {"PatientID": "donor", "donor_age": "age", "orig.ident": "sample", "nCount_RNA": "technical"}
    kinds |= {"predicted.celltype.l2": "cell type", "stage": "covariate", "donor_height": ""}
    assert {name: read_name(name) for name in kinds} == kinds


def test_every_matrix_gets_a_verdict():
    cells = cohort()
    cells.layers["umis"], cells.X = cells.X, log_normalised(cells.X)
    verdicts = gw.inspect(cells).matrices.set_index("matrix")
    assert verdicts["used"].to_dict() == {"umis": True, "X": False}
    assert "log-transformed" in verdicts["verdict"]["X"]
    del cells.layers["umis"]
    found = gw.inspect(cells)
    assert chosen(found)["donor"] == "donor"
    assert not found.commands["line"].any()
    assert "No raw counts were found" in repr(found)


def test_gene_names_are_described():
    cells = unpaired()
    cells.var_names = [f"ENSG{at:011d}" for at in range(60)]
    assert re.match(r"Named by Ensembl ids.* no symbols", gw.inspect(cells).genes)
    cells.var["gene_symbols"] = [f"G{at}" for at in range(60)]
    assert "symbols are given too" in gw.inspect(cells).genes


def test_printed_commands_run(command, tmp_path):
    cells = unpaired(condition=np.repeat(["no drug", "$HOME; `x`"], 6))
    cells.obs = cells.obs.rename(columns={"donor": "patient's id", "cell_type": "cell type"})
    write(cells, tmp_path / "my cells.h5ad")
    arguments = ["my cells.h5ad", "--where", "batch=a", "--where", "batch=b"]
    finished = command("inspect", *arguments)
    assert (finished.status, finished.err) == (0, "")
    assert finished.out == f"{gw.inspect('my cells.h5ad', where={'batch': ['a', 'b']})}\n"
    assert run_printed(command, finished.out) == ["de", "proportions", "programs", "panel"]
    assert len(gw.load("de-result").donors["donor"].unique()) == 8
    assert "-o de-result-2" in command("inspect", *arguments).out
    assert "A result of genewinnow de" in command("inspect", "de-result").out


def test_the_python_call_runs():
    data = paired()
    call = gw.inspect(data).commands["line"][0].removesuffix(")") + ", method='pseudobulk', checks=False)"
    assert set(eval(call).genes["contrast"]) == {"drug vs vehicle"}


def test_metadata_is_the_way_out(command, tmp_path):
    cells = paired()
    cells.obs[["sample", "donor", "condition"]].drop_duplicates().to_csv("sheet.csv", index=False)
    cells.obs = cells.obs[["sample"]]
    write(cells, tmp_path / "cells.h5ad")
    assert "--metadata" in gw.inspect("cells.h5ad").commands["obstacle"][0]
    out = command("inspect", "cells.h5ad", "--metadata", "sheet.csv").out
    assert "Paired design" in out
    assert run_printed(command, out)[0] == "de"


def test_cells_without_labels():
    cells = unpaired()
    cells.obs = cells.obs[[]]
    found = gw.inspect(cells)
    assert "--metadata" in repr(found)
    assert found.commands["line"].tolist() == ["", "gw.find_programs(data)", ""]


def test_the_text_stays_short_narrow_and_plain(tmp_path):
    rng = np.random.default_rng(0)
    many = {f"measure {at}": rng.integers(0, 2 + at, 1000) for at in range(200)}
    arms = np.resize(["control", "[bold]\x1b[31m細胞\n" * 9], 1000)
    table = pd.DataFrame({"donor\x1b[2J": [f"d{at}" for at in range(1000)], "condition": arms} | many)
    write(cells_of(table, per_type=3), tmp_path / "cells.h5ad")
    found = gw.inspect(tmp_path / "cells.h5ad")
    lines = [own for own in repr(found).split("\n") if str(tmp_path) not in own]
    assert chosen(found)["donor"] == "donor\x1b[2J"
    assert len(lines) < 80
    assert max(map(cell_len, lines)) <= 100
    assert repr(found).replace("\n", "").isprintable()
    assert r"[bold]\x1b[31m" in repr(found)


def test_only_a_few_rows_are_read(monkeypatch, tmp_path):
    from genewinnow.io.cells import stored

    write(cells_of(pd.DataFrame({"donor": list("ABCDEFGH")}), per_type=500), tmp_path / "cells.h5ad")
    monkeypatch.setattr(stored, "MOST_VALUES_IN_MEMORY", 0)
    read, original = [], stored.StoredMatrix.__getitem__

    def counting(matrix, rows):
        read.append(rows.stop - rows.start)
        return original(matrix, rows)

    monkeypatch.setattr(stored.StoredMatrix, "__getitem__", counting)
    gw.inspect(tmp_path / "cells.h5ad")
    assert 0 < sum(read) <= 1500


def test_a_bulk_table(command):
    table = pd.DataFrame({"s1": range(50), "s2": range(50, 100), "none": 0}, [f"G{at}" for at in range(50)])
    table.to_csv("bulk.csv")
    out = command("inspect", "bulk.csv").out
    assert "3 samples and 50 genes" in out
    assert "Only zeros: 'none'" in out
    assert "genewinnow deconvolve bulk.csv --reference" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"donor": "donr"}, "Did you mean 'donor'"),
        ({"condition": "mito"}, "differs from cell to cell"),
        ({"donor": "sex", "condition": "sex"}, "both 'sex'"),
        ({"layer": "nope"}, "--layer"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(gw.InputError, match=message):
        gw.inspect(unpaired(), **options)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the real data")
@pytest.mark.parametrize(("file", "control"), [("kang2018_pbmc_2k", "ctrl"), ("thurman2021_pig_cf", "WT")])
def test_real_studies_under_meaningless_names(file, control):
    cells, old = disguised(ad.read_h5ad(SHARED_DATA / "cells" / f"{file}.h5ad"), 0)
    found = gw.inspect(cells, donor=next(new for new, name in old.items() if name == "donor"))
    assert all(old[name] == role.replace(" ", "_") for role, name in chosen(found).items())
    assert {"donor", "condition", "cell type"} <= set(chosen(found))
    assert found.control == control


def test_cells_that_lack_a_label_do_not_stop_the_comparison():
    cells = unpaired()
    cells.obs.loc[cells.obs["donor"] == "P1", "condition"] = ""
    found = gw.inspect(cells)
    assert "Unpaired design: 11 donors" in repr(found)
    assert line(found, "de")


def test_samples_of_one_donor_are_not_taken_for_donors():
    found = gw.inspect(unpaired(donor="P0", sample=range(12)))
    assert "donor" not in chosen(found)
    assert not line(found, "de")


@pytest.mark.parametrize(("value", "said"), [(np.nan, "missing"), (0, "only zeros")])
def test_no_command_is_offered_for_counts_that_are_seen_to_be_unusable(value, said):
    cells = unpaired()
    cells.X = cells.X * value
    commands = gw.inspect(cells).commands.set_index("command")
    assert commands["obstacle"].drop("proportions").str.contains(said).all()
    assert commands["line"]["proportions"]


def test_a_second_factor_is_pointed_out():
    found = gw.inspect(paired(disease=np.repeat(["normal", "asthma"], 6)), condition="disease")
    assert "This ignores 'condition'" in repr(found)


def test_a_bulk_file_for_each_sample(command, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("".join(f"G{at}\t{at + ord(name)}\n" for at in range(50)))
    assert "2 samples and 50 genes: 'a', 'b'" in command("inspect", "a.txt", "b.txt").out


def test_a_file_of_cells_for_each_sample(command, tmp_path):
    cells = paired()
    sheet = cells.obs[["sample", "donor", "condition"]].drop_duplicates()
    sheet.to_csv("sheet.csv", index=False)
    files = [f"{name}.h5ad" for name in sheet["sample"]]
    for name in sheet["sample"]:
        own = cells[cells.obs["sample"] == name].copy()
        own.obs = own.obs[["cell_type"]]
        write(own, tmp_path / f"{name}.h5ad")
    assert "--metadata" in gw.inspect(files).commands["obstacle"][0]
    out = command("inspect", *files, "--metadata", "sheet.csv").out
    assert "Paired design: 6 of 6" in out
    assert run_printed(command, out) == ["de", "proportions", "programs", "panel"]


@pytest.mark.parametrize("form", ["cells", "long", "wide", "prefixed"])
def test_a_table_without_genes_gets_proportions(form, command):
    cells = unpaired().obs.sample(frac=0.9, random_state=0)
    samples = ["donor", "condition", "sex", "age"]
    long = cells.groupby([*samples, "cell_type"]).size().rename("n_cells")
    wide = long.unstack(fill_value=0)
    forms = {
        "cells": cells,
        "long": long,
        "wide": wide.assign(All=wide.sum(axis=1)),
        "prefixed": wide.add_prefix("n_"),
    }
    forms[form].to_csv("table.csv")
    assert gw.inspect("table.csv").cells["n_cells"].sum() == len(cells)
    assert run_printed(command, command("inspect", "table.csv").out) == ["proportions"]
    assert sorted(gw.load("proportions-result").types["cell_type"]) == sorted(TYPES)


def test_a_cross_tabulation_takes_its_labels_from_a_sheet(command):
    cells = unpaired().obs.sample(frac=0.9, random_state=0)
    pd.crosstab(cells["donor"], cells["cell_type"]).to_csv("table.csv")
    cells[["donor", "condition"]].drop_duplicates().to_csv("sheet.csv", index=False)
    assert "--metadata" in command("inspect", "table.csv").out
    out = command("inspect", "table.csv", "--metadata", "sheet.csv").out
    assert run_printed(command, out) == ["proportions"]


def test_an_annotated_bulk_table_is_still_bulk():
    counts = np.random.default_rng(0).poisson(np.geomspace(5, 5000, 60)[:, None], (60, 4))
    table = pd.DataFrame(counts, [f"G{at}" for at in range(60)], [f"patient {at}" for at in range(4)])
    assert gw.inspect(table.assign(status=["KNOWN", "NOVEL"] * 30)).kind == "bulk"


def test_a_screen_may_have_more_guides_than_a_design_has_columns():
    guides = ["NT", *(f"g{at}" for at in range(120))]
    data = cells_of(pd.DataFrame({"replicate": np.repeat(list("abc"), 121), "guide": guides * 3}), per_type=2)
    del data.obs["cell_type"]
    assert "condition='guide', control='NT'" in line(gw.inspect(data), "de")


def test_programs_are_compared_within_cell_types():
    assert "condition='condition', control='healthy', cell_type='cell_type'" in line(
        gw.inspect(unpaired()), "programs"
    )


@pytest.mark.parametrize("control", ["non-targeting", "NT", "control"])
def test_a_screen_tests_every_target_against_the_control(control):
    targets = [control, *(f"NT5C{at}" for at in range(19))]
    table = pd.DataFrame({"replicate": np.repeat(list("abc"), 40), "gene": targets * 6})
    table["guide"] = table["gene"] + np.resize(np.repeat(["_1", "_2"], 20), 120)
    data = cells_of(table, per_type=2)
    del data.obs["cell_type"]
    call = line(gw.inspect(data), "de").removesuffix(")") + ", method='pseudobulk', checks=False)"
    assert {f"{target} vs {control}" for target in targets[1:]} <= set(eval(call).genes["contrast"])


def test_a_result_of_de_leads_to_a_plan(clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clean.save("found")
    assert gw.inspect("found").commands["line"].tolist() == ["genewinnow plan found"]
