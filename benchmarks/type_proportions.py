"""`differential_abundance` on real counts of cell types, beside edgeR and limma's logit and CLR tests.

python benchmarks/type_proportions.py [planted nulls shuffled halves designs known speed constants]
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from support import ARMS, HAS_R, PEERS, SHARED, yardstick
from support import show as show_rows

import genewinnow as gw
from genewinnow.proportions import calibration

FDR = 0.05
# None of these groups of donors is among those with planted changes. Each is dealt to arms of these sizes.
SHUFFLED = {
    "COVID blood": ("stephenson2021_covid", "Covid", 10, 10),
    "COVID blood, 3 v 3": ("stephenson2021_covid", "Covid", 3, 3),
    "colitis": ("smillie2019_colitis", "Noninflamed", 6, 6),
    "colitis, 4 v 2": ("smillie2019_colitis", "Noninflamed", 4, 2),
    "lupus, 30 v 6": ("perez2022_lupus", "SLE", 30, 6),
    "tumours": ("pelka2021_crc", "tumour", 15, 15),
}
HALVED = {
    "COVID blood": ("stephenson2021_covid", "Healthy", "Covid"),
    "fibrosis": ("adams2020_ipf", "Control", "IPF"),
    "CMV": ("gong2025_cmv_age", "Negative", "Positive"),
    "lupus": ("perez2022_lupus", "Healthy", "SLE"),
}


def show(title: str, table: pd.DataFrame) -> None:
    show_rows(title, table.map(lambda value: f"{value:.3g}").reset_index())


@cache
def cohort(name: str) -> pd.DataFrame:
    return pd.read_csv(SHARED / "data" / "proportions" / f"{name}.tsv", sep="\t")


def donors_of(name: str, group: str) -> pd.DataFrame:
    return cohort(name)[cohort(name)["condition"] == group].drop_duplicates("donor")


def lengthen(samples: pd.DataFrame, is_case: Iterable[bool]) -> pd.DataFrame:
    counts = samples.filter(regex="^(n:|donor$|sample$)").assign(
        condition=np.where(is_case, "case", "control")
    )
    return counts.melt(["donor", "sample", "condition"], var_name="cell_type", value_name="n_cells")


def analyse(studies: list[pd.DataFrame], peers: bool = True, **options: object) -> pd.DataFrame:
    """Every method's tests of every study."""
    found = [
        gw.differential_abundance(study, **ARMS, cell_type="cell_type", **options).types.assign(
            study=number, method="genewinnow"
        )
        for number, study in enumerate(studies)
    ]
    if peers and HAS_R:
        with tempfile.TemporaryDirectory() as place:
            files = Path(place, "in.tsv"), Path(place, "out.tsv")
            stacked = pd.concat(study.assign(study=number) for number, study in enumerate(studies))
            stacked.to_csv(files[0], sep="\t", index=False)
            subprocess.run(["Rscript", PEERS / "proportions.R", *files], check=True)
            found.append(pd.read_csv(files[1], sep="\t"))
    return pd.concat(found)


def with_a_call(tests: pd.DataFrame) -> pd.Series:
    return (tests.groupby(["method", "study"])["padj"].min() <= FDR).groupby("method").sum()


def planted_scores(seeds: range, peers: bool = True) -> pd.DataFrame:
    cases = yardstick("proportions")
    tables = {}
    for name in cases.COHORTS:
        studies, truths = zip(*(cases.draw(name, seed) for seed in seeds), strict=True)
        scores = [
            {"method": method, **cases.score(types, truths[study])}
            for (method, study), types in analyse(studies, peers).groupby(["method", "study"])
        ]
        nulls = analyse([cases.draw(name, seed, null=True)[0] for seed in seeds], peers)
        tables[name] = (
            pd.DataFrame(scores).groupby("method").mean().assign(nulls_with_a_call=with_a_call(nulls))
        )
    return pd.concat(tables, names=["cohort"])


def planted() -> None:
    scores = planted_scores(range(40))
    show("Planted changes, and nulls, of 40 seeds", scores)
    show("Means", scores.groupby("method").mean())


def nulls() -> None:
    """Forty seeds cannot tell a rate of 5% from one of 10%."""
    cases = yardstick("proportions")
    found = {
        name: with_a_call(analyse([cases.draw(name, seed, null=True)[0] for seed in range(100, 300)], False))
        for name in cases.COHORTS
    }
    show("Nulls with a call, of 200 further seeds", pd.DataFrame(found).T)


def shuffled() -> None:
    """Nulls as they are, and with four in five of the cases' cells dropped."""
    rows = {}
    for label, (name, group, n_controls, n_cases) in SHUFFLED.items():
        is_case = np.arange(n_controls + n_cases) >= n_controls
        draws = [donors_of(name, group).sample(len(is_case), random_state=seed) for seed in range(40)]
        studies = [lengthen(draw, is_case) for draw in draws]
        rows[label, "equal depth"] = with_a_call(analyse(studies))
        if min(n_controls, n_cases) >= 10:
            thin = np.random.default_rng(0).binomial
            kept = np.where(studies[0]["condition"] == "case", 0.2, 1)
            shallow = [study.assign(n_cells=thin(study["n_cells"], kept)) for study in studies]
            rows[label, "shallow cases"] = with_a_call(analyse(shallow))
    show("Shuffles with a call, of 40", pd.DataFrame(rows).T)


def designs() -> None:
    """Nulls with several samples of each donor, which the peers as run here do not take."""
    visits = cohort("gong2025_cmv_age").query("condition == 'Positive'")
    tumours = cohort("pelka2021_crc").drop_duplicates(["donor", "condition"])
    tumours = tumours[tumours.duplicated("donor", keep=False)]
    studies: dict[str, list[pd.DataFrame]] = {
        "visits, 6 v 6": [],
        "8 pairs of visits": [],
        "12 swapped pairs": [],
    }
    for rng in map(np.random.default_rng, range(40)):
        donors = rng.choice(visits["donor"].unique(), 12, replace=False)
        some = visits[visits["donor"].isin(donors)].sample(frac=1, random_state=rng)
        repeated = some[(some.groupby("donor").cumcount() == 0) | (rng.random(len(some)) < 0.3)]
        studies["visits, 6 v 6"].append(lengthen(repeated, repeated["donor"].isin(donors[:6])))
        pairs = some[some["donor"].isin(donors[:8])].groupby("donor").head(2)
        studies["8 pairs of visits"].append(lengthen(pairs, pairs.duplicated("donor")))
        pairs = tumours[tumours["donor"].isin(rng.choice(tumours["donor"].unique(), 12, replace=False))]
        studies["12 swapped pairs"].append(
            lengthen(pairs := pairs.sample(frac=1, random_state=rng), pairs.duplicated("donor"))
        )
    found = {name: with_a_call(analyse(each, False, sample="sample")) for name, each in studies.items()}
    show("Nulls with a call, of 40", pd.DataFrame(found).T)


def halves() -> None:
    """A call is confirmed if the other half has the same sign at p < 0.05."""
    tables = {}
    for label, (name, control, case) in HALVED.items():
        studies = []
        for seed in range(5):
            both = pd.concat(
                donors_of(name, arm).sample(frac=1, random_state=seed) for arm in (control, case)
            )
            studies += [lengthen(half, half["condition"] == case) for half in (both[::2], both[1::2])]
        tests = analyse(studies)
        other = tests.assign(study=tests["study"] ^ 1)
        calls = tests[tests["padj"] <= FDR].merge(other, on=["method", "study", "cell_type"])
        agrees = calls["log2fc_x"] * calls["log2fc_y"]
        counted = calls.assign(
            calls=1, confirmed=(agrees > 0) & (calls["pvalue_y"] < 0.05), reversed=agrees < 0
        )
        tables[label] = counted.groupby("method")[["calls", "confirmed", "reversed"]].sum() / len(studies)
    show("Mean of ten halves", pd.concat(tables))


def known() -> None:
    for name, control, case, kind in (
        ("perez2022_lupus", "Healthy", "SLE", "n:T4"),
        ("haber2017_intestine", "Control", "Salm", "n:Enterocyte"),
    ):
        samples = cohort(name)[cohort(name)["condition"].isin([control, case])]
        tests = analyse([lengthen(samples, samples["condition"] == case)])
        show(f"{case}: {kind[2:]}", tests[tests["cell_type"] == kind].set_index("method")[["log2fc", "padj"]])


def speed() -> None:
    rng = np.random.default_rng(0)
    rows = {}
    for n_donors in (24, 200):
        donor = rng.integers(n_donors, size=1_000_000)
        labels = {
            "donor": donor,
            "batch": donor // 2 % 6,
            "type": rng.choice(40, len(donor), p=rng.dirichlet([0.5] * 40)),
        }
        text = pd.DataFrame({name: np.char.add(name, values.astype(str)) for name, values in labels.items()})
        text = text.assign(
            condition=np.where(donor % 2, "case", "control"), age=rng.uniform(20, 80, n_donors)[donor]
        )
        for kind, cells in {
            "text": text,
            "categories": text.astype(dict.fromkeys([*labels, "condition"], "category")),
        }.items():
            start = time.process_time()
            gw.differential_abundance(cells, **ARMS, cell_type="type", covariates="age", batch="batch")
            rows[n_donors, kind] = time.process_time() - start
    show("CPU seconds for a million cells of 40 types", pd.Series(rows).to_frame("seconds"))


def constants() -> None:
    rows = {}
    for name, value in [item for item in vars(calibration).items() if item[0].isupper()]:
        for factor in (0.5, 2):
            setattr(calibration, name, value * factor)
            rows[name, factor] = planted_scores(range(40, 100), peers=False).mean()
        setattr(calibration, name, value)
    show("Each constant halved and doubled, on other seeds", pd.DataFrame(rows).T)


if __name__ == "__main__":
    PARTS = {
        part.__name__: part for part in (planted, nulls, shuffled, halves, designs, known, speed, constants)
    }
    for part in sys.argv[1:] or list(PARTS)[:-1]:
        PARTS[part]()
