import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import analyse, assert_identical, cohort, log_normalised, typed_cohort, with_matrix, write

import genewinnow as gw

DE = "de cells.h5ad --donor donor --condition condition --control control --no-report -o out".split()  # noqa: SIM905
QUICK = [*DE, "--method", "pseudobulk", "--no-checks"]


def held(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("arguments", [["--help"], ["de", "--help"], ["--version"]])
def test_help_imports_nothing_heavy(arguments):
    line = [sys.executable, "-X", "importtime", "-m", "genewinnow", *arguments]
    finished = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", finished.stderr))
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "scipy", "numba", "anndata", "matplotlib", "h5py"}


def test_every_option_reaches_the_analysis(command, tmp_path):
    cells = typed_cohort(("B", "T", "NK"))
    cells.layers["spliced"] = cells.X * 2
    write(cells, tmp_path / "cells.h5ad")
    pd.DataFrame({"donor": cells.obs["donor"].unique(), "pmi": np.arange(10) % 4 * 2.5}).to_csv("donors.csv")
    (tmp_path / "set.txt").write_text("\n".join(cells.var_names[:20]))
    finished = command(
        *DE,
        *[
            "--case",
            "case",
            "--cell-type",
            "cell_type",
            "--covariate",
            "pmi",
            "--batch",
            "batch",
            "--unpaired",
        ],
        *["--sample", "donor", "--formula", "~ condition + sex", "--contrast", "control - case", "-k", 3],
        *["--cap", "inf", "--fdr", 0.1, "--min-log2fc", 0.2, "--shuffles", 2, "--seed", 4, "--threads", 1],
        *[
            "--layer",
            "spliced",
            "--metadata",
            "donors.csv",
            "--where",
            "cell_type=B",
            "--where",
            "cell_type=T",
        ],
        *["--gene-sets", "set.txt", "--tolerance", 1e-4, "--max-cells", 200, "--export-counts"],
    )
    assert (finished.status, finished.out) == (0, "")
    assert "B, control - case:" in finished.err
    expected = analyse(
        cells,
        case="case",
        cell_type="cell_type",
        covariates="pmi",
        batch="batch",
        unpaired=True,
        sample="donor",
        formula="~ condition + sex",
        contrast="control - case",
        cap=np.inf,
        fdr=0.1,
        min_log2fc=0.2,
        shuffles=2,
        seed=4,
        layer="spliced",
        metadata="donors.csv",
        where={"cell_type": ["B", "T"]},
        gene_sets="set.txt",
        fit=gw.FitSettings(k=3, tolerance=1e-4, max_cells=200),
        method="esvd",
        checks=True,
    )
    result = gw.load("out")
    assert_identical(result, expected)
    assert (result.question, result.settings) == (expected.question, expected.settings)
    assert "donor_counts.tsv" in held(tmp_path / "out")
    assert held(tmp_path) == ["cells.h5ad", "donors.csv", "out", "set.txt"]


def test_quiet_overwrite_and_retest(command, tmp_path, clean):
    write(cohort(), tmp_path / "cells.h5ad")
    first = command(*QUICK, "--quiet")
    assert (first.status, first.out, first.err) == (0, "", "")
    assert command(*QUICK).status == 2
    assert command(*QUICK, "--overwrite").status == 0
    assert command("retest", "out", "--fdr", 0.2, "--no-report", "-o", "again").status == 0
    assert_identical(gw.load("again"), clean.retest(fdr=0.2))


@pytest.mark.parametrize(("levels", "control"), [((0, 1), "0"), ((False, True), "False"), ((-1, 1), "-1")])
def test_a_control_that_is_not_text(levels, control, command, tmp_path, clean):
    write(cohort(condition=np.repeat(levels, 5)), tmp_path / "cells.h5ad")
    assert command(*QUICK, "--control", control).status == 0
    assert gw.load("out").genes["log2fc"].equals(clean.genes["log2fc"])


def test_checkpoints_outlive_a_failed_run_and_go_with_success(command, tmp_path, monkeypatch):
    def run_out_of_memory(*_, **__):
        raise MemoryError

    write(typed_cohort(), tmp_path / "cells.h5ad")
    with monkeypatch.context() as patch:
        patch.setattr(gw.DEResult, "save", run_out_of_memory)
        assert command(*QUICK, "--cell-type", "cell_type").status == 1
    assert held(tmp_path) == ["cells.h5ad", "out.checkpoints"]
    assert "Resumed 'T'" in command(*QUICK, "--cell-type", "cell_type").err
    assert held(tmp_path) == ["cells.h5ad", "out"]


def with_a_negative_count():
    cells = cohort()
    cells.X.data[-1] = -1
    return cells


@pytest.mark.parametrize(
    ("make", "extra", "cause"),
    [
        (lambda: with_matrix(cohort(), log_normalised(cohort().X)), [], "log-transformed"),
        (with_a_negative_count, [], "'cell249' is negative"),
        (lambda: cohort(run=list("aaaaabbbbb")), ["--batch", "run"], "'run' is confounded"),
        (lambda: cohort(age=[*map(str, range(30, 39)), "90+"]), ["--covariate", "age"], "'90+'"),
        (lambda: cohort(donor=[1, 2, 3, 4, 5] * 2), [], "--unpaired"),
        (cohort, ["--control", "[red]ctrl"], "'[red]ctrl' is not a value"),
        (cohort, ["--metadata", "absent.csv"], "absent.csv"),
        (cohort, ["--metadata", "cells.h5ad"], "Save it as UTF-8"),
        (cohort, ["--gene-sets", "cells.h5ad"], "Save it as UTF-8"),
        (cohort, ["--formula", "~ condition + ("], "cannot be used"),
        (cohort, ["--fdr", "nan"], "--fdr"),
        (cohort, ["--tolerance", "inf"], "--tolerance"),
        (cohort, ["-o", "cells.h5ad"], "would replace the input"),
        (None, [], "cut off, empty"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(make, extra, cause, command, tmp_path):
    path = tmp_path / "cells.h5ad"
    write(make(), path) if make else path.touch()
    finished = command(*QUICK, "--quiet", *extra)
    assert (finished.status, finished.out) == (2, "")
    [line] = finished.err.splitlines()
    assert line.startswith("Error: ")
    assert cause in line
    assert held(tmp_path) == ["cells.h5ad"]
