"""Summed counts get the same checks in every form."""

import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import analyse, assert_same, refusal, said

from genewinnow.io.cells.find_counts import why_not_sums

RNG = np.random.default_rng(0)
NAMES = [f"GSM{number}" for number in range(8)]
MEANS = RNG.lognormal(4, 2, 1500) * RNG.lognormal(0, 0.3, (8, 1500))
COUNTS = pd.DataFrame(RNG.poisson(MEANS), NAMES, [f"G{gene}" for gene in range(1500)])
SHEET = pd.DataFrame({"name": NAMES, "donor": [*"abcdefgh"], "condition": ["control", "case"] * 4})


def with_first(values):
    changed = COUNTS.copy()
    changed.iloc[0] = values
    return changed


@pytest.mark.parametrize("form", [ad.AnnData, pd.DataFrame.transpose])
def test_a_blank_library_is_set_aside(form):
    result = analyse(form(with_first(RNG.poisson(5, 1500))), summed=True, metadata=SHEET)
    assert "do not follow gene expression: 'GSM0'" in said(result)
    expected = analyse(form(COUNTS[1:]), summed=True, metadata=SHEET[1:])
    np.testing.assert_allclose(result.genes["pvalue"], expected.genes["pvalue"])


@pytest.mark.parametrize("form", [ad.AnnData, pd.DataFrame.transpose])
def test_the_same_row_twice(form):
    message = refusal(form(with_first(COUNTS.iloc[2])), summed=True, metadata=SHEET)
    assert "'GSM0', 'GSM2' have exactly the same counts" in message


def test_fpkm_of_strong_genes_in_an_anndata():
    fpkm = RNG.lognormal(4, 1, 4000) * RNG.lognormal(0, 0.5, (8, 4000))
    samples = ad.AnnData(fpkm + 10, SHEET.set_index("name"))
    assert "FPKM" in refusal(samples, summed=True)


def test_filtered_estimates_with_genes_of_few_samples_are_counts():
    is_on = RNG.random(MEANS.shape) < np.where(np.arange(1500) % 10, 1, 0.3)
    estimates = COUNTS.to_numpy() * is_on * RNG.lognormal(0, 0.1, MEANS.shape)
    assert why_not_sums(estimates[:, estimates.mean(axis=0) > 10]) is None


def test_a_series_matrix(tmp_path):
    table = COUNTS.T.to_csv(sep="\t", index_label="ID_REF", quoting=2)
    accessions = "\t".join(f'"{name}"' for name in NAMES)
    text = f'!Series_title\t"A study"\n\n!Sample_geo_accession\t{accessions}\n!series_matrix_table_begin\n'
    path = tmp_path / "GSE1_series_matrix.txt.gz"
    path.write_bytes(gzip.compress(f"{text}{table}!series_matrix_table_end\n".encode()))
    assert_same(*(analyse(source, summed=True, metadata=SHEET) for source in (path, COUNTS.T)))


def test_a_copy_is_found_when_a_very_deep_library_is_read_with_it(monkeypatch):
    monkeypatch.setattr("genewinnow.io.summed._VALUES_AT_ONCE", 3 * 1500)
    estimates = COUNTS + RNG.random(COUNTS.shape) * (COUNTS > 20)
    estimates.iloc[7] = estimates.iloc[0]
    estimates.iloc[6] *= 2**25 / estimates.iloc[6].max()
    message = refusal(ad.AnnData(estimates.to_numpy(), SHEET.set_index("name")), summed=True)
    assert "'GSM0', 'GSM7' have exactly the same counts" in message
