import shutil
import subprocess

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from tissues import TISSUE

from genewinnow.errors import InputError
from genewinnow.genes import from_columns
from genewinnow.io.bulk import read_bulk

COUNTS = TISSUE.bulk(3)[0].set_axis([*"abc"], axis=1).astype(int).rename_axis("gene_id")
KNOWN = from_columns(list(COUNTS.index))
LENGTHS = pd.Series(np.random.default_rng(0).integers(300, 9000, len(COUNTS)), COUNTS.index)
FPKM = (COUNTS.div(LENGTHS, axis=0) / COUNTS.sum() * 1e9).round(4)
TPM = (FPKM / FPKM.sum() * 1e6).round(4)
PLACES = {"gene_chr": 1, "gene_start": LENGTHS.cumsum(), "gene_end": LENGTHS.cumsum() + 9, "gene_strand": "+"}


def tsv(table, **options):
    return table.to_csv(sep="\t", lineterminator="\n", **options)


def side_by_side(**units):
    return pd.concat(units, axis=1).swaplevel(axis=1).sort_index(axis=1)


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_bulk(tmp_path / name, KNOWN)


def assert_holds(bulk, expected):
    assert bulk.samples == tuple(expected.columns)
    np.testing.assert_allclose(bulk.values, expected)


GCT = tsv(COUNTS.assign(weight=FPKM["a"], score=LENGTHS)[["weight", "score", *"abc"]])
TABLES = {
    "novogene.xls": tsv(
        COUNTS.assign(**PLACES, gene_length=LENGTHS, gene_description='5" end', tf_family="-")
    ),
    "both.xls": tsv(COUNTS.add_suffix("_count").join(FPKM.add_suffix("_fpkm")).assign(**PLACES)),
    "prefixed.tsv": tsv(TPM.add_prefix("TPM.").join(COUNTS.add_prefix("Read Count."))),
    "plain counts.tsv": tsv(COUNTS.join(FPKM.add_suffix(" (FPKM)"))),
    "unnamed units.tsv": tsv(COUNTS.join(FPKM.add_suffix("2")).join(TPM.add_suffix("3"))),
    "interleaved.tsv": tsv(COUNTS.join(FPKM.add_suffix("2")).sort_index(axis=1)),
    "1.3.gct": f"#1.3\n{len(COUNTS)}\t3\t2\t2\n"
    + GCT.replace("\n", "\nage\tna\tna\t40\t51\t62\nsex\tna\tna\tf\tm\tf\n", 1),
    "GSE1_series_matrix.txt": '!Series_title\t"A study"\n\n!Sample_age\t"4"\t"5"\t"6"\n'
    "!series_matrix_table_begin\n"
    + tsv(COUNTS.rename_axis("ID_REF"), quoting=2)
    + "!series_matrix_table_end\n",
    "firehose.txt": "Hybridization REF\ta\tb\tc\n"
    + tsv(COUNTS.set_axis(["normalized_count"] * 3, axis=1).rename(index=lambda gene: f"{gene}|7")),
    "firehose raw.txt": "Hybridization REF\ta\ta\tb\tb\tc\tc\n"
    + tsv(side_by_side(raw_count=COUNTS, scaled_estimate=TPM / 1e6).droplevel(0, axis=1)),
}


@pytest.mark.parametrize("name", TABLES)
def test_each_sample_is_read_once(name, tmp_path):
    assert_holds(read(tmp_path, name, TABLES[name]), COUNTS)


def test_stringtie_gives_its_tpm(tmp_path):
    columns = {"Reference": 1, "Strand": "+", "Start": LENGTHS.cumsum(), "End": LENGTHS.cumsum() + 9}
    table = pd.DataFrame(columns).assign(Coverage=FPKM["a"] / 3, FPKM=FPKM["a"], TPM=TPM["a"])
    assert_holds(read(tmp_path, "a.tab", tsv(table.rename_axis("Gene ID"))), TPM[["a"]])


def test_cufflinks_and_cuffdiff_give_their_fpkm(tmp_path):
    about = pd.DataFrame({"class_code": "-", "gene_short_name": COUNTS.index, "length": "-", "coverage": "-"})
    about = about.rename(index="XLOC_{}".format).rename_axis("tracking_id")
    fpkm = FPKM.set_axis(about.index)
    one = about.assign(
        FPKM=fpkm["a"], FPKM_conf_lo=fpkm["a"] / 2, FPKM_conf_hi=fpkm["a"] * 2, FPKM_status="OK"
    )
    assert_holds(read(tmp_path, "a.genes.fpkm_tracking", tsv(one)), FPKM[["a"]])
    several = side_by_side(FPKM=fpkm, conf_lo=fpkm / 2, conf_hi=fpkm * 2)
    several.columns = several.columns.map("_".join)
    assert_holds(read(tmp_path, "genes.fpkm_tracking", tsv(about.join(several))), FPKM)


def test_salmons_transcripts_are_summed_by_gene(tmp_path):
    lines = [
        f"ENST{at:09}{part}.1|ENSG{at:011}.2|-|-|{gene}-20{part}|{gene}|900|protein_coding|\t900\t750.2\t1.5\t{reads}\n"
        for at, (gene, count) in enumerate(COUNTS["a"].items())
        for part, reads in enumerate([count / 4, 3 * count / 4])
    ]
    (tmp_path / "a").mkdir()
    text = "Name\tLength\tEffectiveLength\tTPM\tNumReads\n" + "".join(lines)
    assert_holds(read(tmp_path, "a/quant.sf", text), COUNTS[["a"]])


@pytest.mark.parametrize(
    ("form", "kind"), [("{}", "Entrez"), ("ENST{:011}.1", "transcript ids"), ("{}_s_at", "probes")]
)
def test_other_ids_are_named_and_the_way_out_works(form, kind, tmp_path):
    table = COUNTS.set_axis([form.format(at + 100) for at in range(len(COUNTS))])
    with pytest.raises(InputError, match=f"{kind}.*column 'symbol'"):
        read(tmp_path, "ids.tsv", tsv(table))
    assert_holds(read(tmp_path, "ids.tsv", tsv(table.assign(symbol=COUNTS.index))), COUNTS)


def test_a_series_matrix_without_values(tmp_path):
    with pytest.raises(InputError, match=r"GEO series matrix.*supplementary"):
        read(tmp_path, "GSE1.txt", '!Series_title\t"A"\n!series_matrix_table_begin\n"ID_REF"\t"GSM1"\n')


def test_an_anndata_gives_its_counts(tmp_path):
    var = pd.DataFrame({"feature_name": COUNTS.index}, [f"ENSG{at:011}" for at in range(len(COUNTS))])
    counts = sparse.csr_matrix(COUNTS.T.to_numpy())
    data = ad.AnnData(counts.log1p(), pd.DataFrame(index=[*"abc"]), var, layers={"counts": counts})
    data.write_h5ad(tmp_path / "bulk.h5ad")
    for source in (data, tmp_path / "bulk.h5ad", [tmp_path / "bulk.h5ad"]):
        assert_holds(read_bulk(source, KNOWN), COUNTS)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_matrices_and_data_frames_from_r(tmp_path):
    COUNTS.to_csv(tmp_path / "x.csv")
    script = (
        "x <- read.csv('x.csv', row.names = 1); m <- as.matrix(x); saveRDS(m, 'matrix.rds'); "
        "saveRDS(t(m), 'turned.rds'); saveRDS(read.csv('x.csv'), 'frame.rds'); save(x, file = 'x.RData'); "
        "saveRDS(structure(list(counts = m), class = 'DGEList'), 'edger.rds')"
    )
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    for name in ("matrix.rds", "turned.rds", "frame.rds", "x.RData", "edger.rds"):
        assert_holds(read_bulk(tmp_path / name, KNOWN), COUNTS)


def test_rounded_logs_are_refused_and_shallow_counts_are_not():
    with pytest.raises(InputError, match="log-transformed and rounded"):
        read_bulk(np.log2(COUNTS + 1).round(), KNOWN)
    shallow = COUNTS.apply(
        lambda counts: np.random.default_rng(counts.sum()).binomial(counts, 20 / counts.max())
    )
    assert_holds(read_bulk(shallow, KNOWN), shallow)


def test_a_table_that_lost_its_gene_names(tmp_path):
    with pytest.raises(InputError, match="no gene names"):
        read(tmp_path, "bare.tsv", tsv(COUNTS, index=False))
