import numpy as np
import pandas as pd
import pytest
from tissues import TISSUE, profiles

from genewinnow.errors import InputError
from genewinnow.io.bulk import read_joined

BULK = TISSUE.bulk(6)[0]
SIZE = len(BULK)
RNG = np.random.default_rng(0)
OTHERS = {
    "start": RNG.integers(1, 2e8, SIZE),
    "length": RNG.integers(200, 9000, SIZE),
    "GC": RNG.uniform(35, 65, SIZE).round(1),
    "fold change": RNG.normal(size=SIZE),
    "p-value with gaps": np.where(RNG.random(SIZE) < 0.3, np.nan, RNG.random(SIZE) ** 2),
    "blank": RNG.poisson(20, SIZE),
    "sparse blank": RNG.poisson(0.3, SIZE),
    "missing": np.nan,
    "few genes": BULK["sample1"] * (RNG.random(SIZE) < 0.1),
    "one gene": (np.arange(SIZE) == 5) * 1e6,
    "sum": BULK.sum(axis=1),
    "rounded mean": BULK.mean(axis=1).round(),
    "mean at one depth": (BULK / BULK.sum() * 1e6).mean(axis=1),
    "mean of a group": BULK.iloc[:, :3].mean(axis=1),
    "median": BULK.median(axis=1),
    "deviation": BULK.std(axis=1),
    "standard error": BULK.sem(axis=1).round(2),
    "interquartile range": BULK.quantile(0.75, axis=1) - BULK.quantile(0.25, axis=1),
    "median deviation": 1.4826 * BULK.sub(BULK.median(axis=1), axis=0).abs().median(axis=1),
    "range": np.ptp(BULK, axis=1),
    "upper quartile": BULK.quantile(0.75, axis=1).round(),
    "geometric mean": np.expm1(np.log1p(BULK).mean(axis=1)),
    "trimmed mean": np.sort(BULK)[:, 1:-1].mean(axis=1),
    "variance": BULK.var(axis=1),
    "log of the mean": np.log2((BULK / BULK.sum() * 1e6).mean(axis=1) + 1),
}


@pytest.mark.parametrize("kind", OTHERS)
@pytest.mark.parametrize("place", [0, 6])
def test_a_column_that_is_no_sample_is_set_aside_under_any_name(kind, place):
    table = BULK.copy()
    table.insert(place, "sample7", OTHERS[kind])
    _, read, notes = read_joined(table)
    np.testing.assert_array_equal(read, BULK)
    assert notes[-1].startswith("Set aside") and "'sample7'" in notes[-1]


def test_more_such_columns_than_samples():
    others = [*OTHERS.values()][:17]
    _, read, _ = read_joined(BULK.assign(**{f"x{at}": column for at, column in enumerate(others)}))
    assert list(read) == list(BULK)


@pytest.mark.parametrize(
    "table",
    [
        profiles(1),
        pd.DataFrame(dict.fromkeys("abc", BULK["sample1"])),
        BULK.assign(copy=BULK["sample1"], shallow=RNG.binomial(BULK["sample1"], 0.001), empty=0),
        (1000 * TISSUE.means @ TISSUE.bulk(12)[1].T).round(),
    ],
    ids=["pure types", "all alike", "copied and shallow", "mixed by computer"],
)
def test_odd_samples_stay(table):
    assert list(read_joined(table)[1]) == list(table)


def test_a_blank_library_among_files_of_one_sample(tmp_path):
    table = BULK.assign(blank=OTHERS["blank"])
    for name in table:
        table[name].to_csv(tmp_path / f"{name}.txt", sep="\t", header=False)
    for names in (list(table), list(table)[::-1]):
        _, read, notes = read_joined([tmp_path / f"{name}.txt" for name in names])
        np.testing.assert_array_equal(read[list(BULK)], BULK)
        assert "blank" not in read and "'blank'" in notes[-1]


def test_fpkm_of_some_genes_does_not_pass_for_counts():
    rng = np.random.default_rng(1)
    means = rng.lognormal(5, 2, (8000, 1)) * rng.lognormal(0, 0.7, (8000, 6)) * [1, 1, 2, 2, 3, 3]
    counts = pd.DataFrame(rng.poisson(means), [f"G{gene}" for gene in range(8000)], [*"abcdef"])
    fpkm = counts / rng.lognormal(7.7, 0.7, (8000, 1)) / counts.sum() * 1e9
    for table in (fpkm[fpkm.mean(axis=1) > 1], fpkm[fpkm.mean(axis=1) > 5], counts.add_suffix("_FPKM")):
        with pytest.raises(InputError, match="does not hold raw counts"):
            read_joined(table, "raw counts")
    estimated = counts * rng.lognormal(0, 0.1, counts.shape)  # as tximport scales them
    for table in (estimated, estimated[estimated.mean(axis=1) > 10]):
        assert read_joined(table, "raw counts")[1].shape == table.shape


def transcriptome():
    rng = np.random.default_rng(2)
    means = rng.lognormal(2, 3, (6000, 1)) * rng.lognormal(0, 0.3, (6000, 6))
    return pd.DataFrame(rng.poisson(means), [f"G{gene}" for gene in range(6000)], [*"abcdef"])


def test_a_mean_in_another_unit_lacks_reads_of_its_own():
    counts = transcriptome()
    per_length = counts / np.random.default_rng(0).lognormal(0, 0.7, (6000, 1))
    mean_tpm = (per_length / per_length.sum() * 1e6).mean(axis=1)
    assert list(read_joined(counts.assign(g=mean_tpm))[1]) == list(counts)
    strong = counts.assign(meanTPM=mean_tpm, sd_ctrl=counts[["a", "c", "e"]].std(axis=1))[counts["a"] > 9]
    assert list(read_joined(strong)[1]) == list(counts)


@pytest.mark.parametrize("names", [["SD_1", "SD_2", "MAD", *"def"], [f"mean_{kind}" for kind in "abcdef"]])
def test_samples_may_be_named_like_statistics(names):
    assert list(read_joined(transcriptome().set_axis(names, axis=1))[1]) == names
