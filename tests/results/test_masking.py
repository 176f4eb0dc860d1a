"""With `mask_donors`, no file of a folder holds a donor's or a sample's name, and the numbers stay."""

import numpy as np
import pandas as pd
import pytest
from plot.bulk_cases import TISSUE
from support import STORED, analyse, cohort, paired_cohort, typed_cohort, unpacked, write

import genewinnow as gw


def named(cells, spell="Secret{}".format):
    """Donors, samples, barcodes and batches that all give a name away."""
    cells = cells.copy()
    person = pd.factorize(cells.obs["donor"])[0]
    cells.obs["patient"] = [spell(number) for number in person]
    cells.obs["library"] = cells.obs["patient"] + np.where(np.arange(cells.n_obs) % 2, "_a", "_b")
    cells.obs["run"] = [f"runOf{spell(number)}" for number in person % 2]
    cells.obs_names = [f"{name}_{at}" for at, name in enumerate(cells.obs["library"])]
    del cells.obs["donor"]
    return cells


def de():
    cells = named(typed_cohort())
    cells.obs["cell_type"] = cells.obs["cell_type"].astype(str)
    cells.obs.loc[cells.obs_names[:12], "cell_type"] = "Tumour Secret0"
    sheet = pd.DataFrame(
        {"patient": [f"Secret{number}" for number in range(12)], "age": np.arange(12) % 5 + 0.5}
    )
    kept = [f"patient=Secret{number}" for number in range(1, 10)] + ["patient=Secret0"]
    options = {"sample": "library", "batch": "run", "metadata": sheet, "where": kept, "covariates": "age"}
    return analyse(cells, donor="patient", cell_type="cell_type", checks=True, shuffles=2, **options)


def deconvolution():
    reference = named(TISSUE.cells(n_donors=3, n_cells=15))
    bulk = TISSUE.bulk(8)[0].set_axis([f"Secret bulk {number}" for number in range(8)], axis=1)
    bulk["Secret blank"] = 0
    sheet = pd.DataFrame({"sample": bulk.columns, "group": ["a", "b"] * 4 + ["a"]})
    sheet["person"] = [f"Secret person {number // 2}" for number in range(9)]
    options = {"samples": sheet, "condition": "group", "control": "a", "subject": "person"}
    return gw.deconvolve(bulk, reference, cell_type="cell_type", donor="patient", size=30, **options)


RUNS = {
    "de": de,
    "donors in a formula": lambda: analyse(
        named(paired_cohort()), donor="patient", formula="~ patient + condition"
    ),
    "fit": lambda: analyse(named(cohort()), donor="patient", batch="run", method="esvd", k=2),
    "programs": lambda: gw.find_programs(
        named(cohort()), donor="patient", condition="condition", batch="run", stability=False, k=2
    ),
    "deconvolve": deconvolution,
}


@pytest.mark.parametrize("name", RUNS)
def test_no_name_is_left_and_the_numbers_stay(name, tmp_path):
    result = RUNS[name]()
    more = {"counts": True} if isinstance(result, gw.DEResult) else {}
    result.save(tmp_path / "plain", **more)
    result.save(tmp_path / "out", mask_donors=True, **more)

    def leaks(folder):
        secrets = (b"Secret", "Secret".encode("utf-32-le"))
        return [
            path.name for path in folder.iterdir() for part in unpacked(path) for s in secrets if s in part
        ]

    assert leaks(tmp_path / "plain")
    assert not leaks(tmp_path / "out")
    for path in (tmp_path / "plain").glob("*.tsv*"):
        plain, hidden = (pd.read_csv(tmp_path / where / path.name, sep="\t") for where in ("plain", "out"))
        np.testing.assert_array_equal(hidden.select_dtypes("number"), plain.select_dtypes("number"))
    assert "Secret" in (tmp_path / "out.key.tsv").read_text()
    gw.load(tmp_path / "out").save(tmp_path / "again")


@pytest.mark.parametrize("spell", [str, "CD{}".format, "GENE000{}".format])
def test_the_key_gives_the_names_back_and_like_named_labels_stay(spell, tmp_path):
    cells = named(typed_cohort(("1", "CD4 T")), spell)
    result = analyse(cells, donor="patient", cell_type="cell_type", checks=True, shuffles=0)
    result.save(tmp_path / "out", mask_donors=True, report=False)
    shared = gw.load(tmp_path / "out")
    key = pd.read_csv(tmp_path / "out.key.tsv", sep="\t", dtype=str).set_index("alias")["name"]
    assert shared.donors["donor"].map(key).tolist() == result.donors["donor"].tolist()
    assert shared.donors["id"].str.contains(r"\|donor_\d\d\|").all()
    culprits = shared.genes["depends_on_donor"].map(key).fillna("")
    assert culprits.tolist() == result.genes["depends_on_donor"].tolist()
    for column in ("gene", "symbol", "cell_type"):
        assert shared.genes[column].tolist() == result.genes[column].tolist()
    np.testing.assert_array_equal(shared.retest().genes["padj"], result.retest().genes["padj"])


def test_another_key_is_never_lost(tmp_path):
    analyse(named(cohort()), donor="patient").save(tmp_path / "out", mask_donors=True, report=False)
    first = (tmp_path / "out.key.tsv").read_text()
    with pytest.raises(gw.InputError, match="already holds a result"):
        gw.load(tmp_path / "out").save(tmp_path / "out", mask_donors=True)
    assert (tmp_path / "out.key.tsv").read_text() == first
    gw.load(tmp_path / "out").save(tmp_path / "out", mask_donors=True, overwrite=True, report=False)
    assert (tmp_path / "out.key.1.tsv").read_text() == first


@pytest.mark.parametrize("name", ["de", "panel", "deconvolve"])
def test_a_stored_result_can_be_masked(name, tmp_path):
    gw.load(STORED / "1" / name).save(tmp_path / "out", mask_donors=True)
    key = pd.read_csv(tmp_path / "out.key.tsv", sep="\t")
    everything = b"".join(part for path in (tmp_path / "out").iterdir() for part in unpacked(path))
    assert len(key)
    assert not [name for name in key["name"] if f'"{name}"'.encode() in everything]


def test_a_result_that_names_nobody_says_so(tmp_path):
    cells = gw.simulate.planted_programs(200, 300)
    with pytest.raises(gw.InputError, match="--donor"):
        gw.find_programs(cells, stability=False).save(tmp_path / "out", mask_donors=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("analysis", ["de --method pseudobulk", "proportions"])
def test_the_command_says_where_the_key_is(analysis, command, tmp_path):
    write(named(typed_cohort()), tmp_path / "cells.h5ad")
    roles = "--donor patient --condition condition --control control --cell-type cell_type"
    finished = command(*f"{analysis} cells.h5ad {roles} --mask-donors --quiet -o out".split())
    assert str(tmp_path / "out.key.tsv") in finished.err
    assert not [path for path in (tmp_path / "out").iterdir() if b"Secret" in b"".join(unpacked(path))]


@pytest.mark.parametrize(
    ("spell", "pool"),
    [
        ("Q{}".format, "Q{0}_Secret".format),
        ("Garcia{}".format, "GARCIA{0}_Secret".format),
        ("Garcia{}".format, "Garcia{0}+Secret".format),
    ],
)
def test_a_batch_that_holds_a_name_goes_whole(spell, pool, tmp_path):
    cells = named(cohort(), spell)
    cells.obs["genetic_pool"] = [pool(number % 2) for number in pd.factorize(cells.obs["patient"])[0]]
    roles = {"donor": "patient", "batch": "genetic_pool"}
    results = (
        analyse(cells, **roles, method="esvd", k=2),
        gw.find_programs(cells, **roles, stability=False, k=2),
    )
    for result in results:
        result.save(tmp_path / "out", mask_donors=True, overwrite=True)
        assert not [path for path in (tmp_path / "out").iterdir() if b"Secret" in b"".join(unpacked(path))]
