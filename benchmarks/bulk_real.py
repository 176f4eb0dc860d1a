"""Real bulk samples with measured fractions: error, intervals, calibration, unknown content and flags.

Needs the outside data. Rectangle's estimates are stored with them.
"""

from __future__ import annotations

import argparse
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from bulk_mixtures import MISSING, draw
from support import SHARED, show

import genewinnow as gw

BULK = SHARED / "data" / "bulk"
TISSUE = SHARED / "data" / "tissue"
VARIANTS: dict[str, dict[str, Any]] = {
    "--size 300": {"size": 300},
    "--size 1000": {"size": 1000},
    "--strategy effect-size": {"strategy": "effect-size"},
    "--presence 0.05": {"quality": gw.QualitySettings(presence=0.05)},
    "--range-filter": {"range_filter": True},
    **{f"--solver {name}": {"solver": name} for name in ("wls", "gls", "fgls", "ml")},
}
FOREIGN = [
    ("pbmc_monaco", (TISSUE / "ovarian" / "reference.h5ad", "Epithelial cells")),
    ("pbmc_hoek", (TISSUE / "ovarian" / "reference.h5ad", "Endothelial cells")),
    ("pbmc_monaco", (SHARED / "data" / "cells" / "velmeshev2019_asd.h5ad", "AST-FB")),
    ("pbmc_finotello_counts", (TISSUE / "retina" / "reference.h5ad", "Rod")),
    ("pbmc_hoek", (SHARED / "data" / "cells" / "velmeshev2019_asd.h5ad", "Endothelial")),
    ("pbmc_monaco", (TISSUE / "retina" / "reference.h5ad", "RGC")),
]
BAD = (0.15, 0.25)  # of a sample's cells, given to the wrong type


@cache
def table(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(next(folder.glob(f"{name}.tsv*")), sep="\t", index_col=0)


@cache
def panel_of(reference: Path) -> gw.Panel:
    return gw.select_panel(reference, cell_type="cell_type")


@dataclass(frozen=True)
class Truth:
    """Measured fractions, and the reference's types that make up each measured one."""

    fractions: pd.DataFrame
    merge: dict[str, list[str]]
    renormalise: bool = False

    @classmethod
    def of(cls, fractions: pd.DataFrame, types: Any) -> Truth:
        return cls(fractions, {name: [name] for name in types})

    def found(self, fractions: pd.DataFrame) -> pd.DataFrame:
        found = pd.DataFrame({name: fractions[types].sum(axis=1) for name, types in self.merge.items()})
        return found.div(found.sum(axis=1), axis=0) if self.renormalise else found

    def errors(self, fractions: pd.DataFrame) -> pd.DataFrame:
        return self.found(fractions) - self.fractions.loc[fractions.index, list(self.merge)]

    def rmse(self, fractions: pd.DataFrame) -> float:
        return float(np.sqrt((self.errors(fractions) ** 2).mean(axis=None)))

    def score(self, result: gw.Deconvolution) -> dict[str, float]:
        """Intervals are scored where a measured type is one type of the reference."""
        fractions = result.fractions.set_index("sample")
        single = {types[0]: name for name, types in self.merge.items() if len(types) == 1}
        rows = result.estimates[result.estimates["cell_type"].isin(single)]
        known = self.fractions.stack()[list(zip(rows["sample"], rows["cell_type"].map(single), strict=True))]
        outside = np.maximum(rows["ci_low"] - known.to_numpy(), known.to_numpy() - rows["ci_high"]).clip(0)
        width = rows["ci_high"] - rows["ci_low"]
        return {
            "RMSE": self.rmse(fractions),
            "r": self.found(fractions).corrwith(self.fractions).mean(),
            "coverage": (outside <= 1e-9).mean(),
            "width": width.mean(),
            "interval score": (width + 40 * outside).mean(),  # Gneiting and Raftery 2007, at 95%
            "unknown": fractions["unknown"].mean() if "unknown" in fractions else np.nan,
            "flagged": (result.samples["flag"] != "").mean(),
        }

    def misplaced(self, result: gw.Deconvolution) -> pd.Series:
        """The share of each sample's cells that is given to the wrong type. Unscored types count as one."""
        errors = self.errors(result.fractions.set_index("sample"))
        return (errors.abs().sum(axis=1) + errors.sum(axis=1).abs()) / 2


@dataclass(frozen=True)
class RealSet:
    folder: Path
    reference: Path
    units: str | None
    truth: Truth


def real_sets() -> dict[str, RealSet]:
    """The seven sets of blood and cell lines, and then the two tissues."""
    sets = {}
    for name, spec in json.loads((BULK / "sets.json").read_text()).items():
        truth = Truth(table(BULK / name, "fractions"), spec["merge"], spec["renormalise"])
        sets[name] = RealSet(BULK / name, BULK / spec["reference"], spec["units"], truth)
    for name in ("retina", "ovarian"):
        known = table(TISSUE / name, "fractions")
        sets[name] = RealSet(TISSUE / name, TISSUE / name / "reference.h5ad", None, Truth.of(known, known))
    return sets


def beside_rectangle(real: RealSet, result: gw.Deconvolution) -> dict[str, float]:
    ours = real.truth.score(result)
    theirs = real.truth.rmse(table(real.folder, "rectangle_estimates"))
    return {"RMSE": ours["RMSE"], "Rectangle's": theirs, "ratio": ours["RMSE"] / theirs} | ours


def calibrated(real: RealSet) -> dict[str, float]:
    """Each run of four samples in turn calibrates the others."""
    bulk, sums = table(real.folder, "bulk"), table(real.folder, "pseudobulk")
    scores = []
    for start in range(0, bulk.shape[1] - 3, 4):
        both = bulk.columns[start : start + 4]
        pair = bulk[both], sums[both]
        result = gw.deconvolve(bulk.drop(columns=both), panel_of(real.reference), calibration=pair)
        scores.append(real.truth.score(result))
    frame = pd.DataFrame(scores)
    return {"runs": len(frame), "worst RMSE": frame["RMSE"].max(), **frame.mean()}


@cache
def tumour(line: str) -> pd.Series:
    """A lung cancer line's counts, by gene symbol."""
    names = ad.read_h5ad(SHARED / "data" / "cells" / "zheng2017_pbmc_facs.h5ad", backed="r").var
    symbols = pd.Series(names.index, names["gene_ids"].astype(str))
    cells = ad.read_h5ad(BULK / "references" / "cellbench_celseq2.h5ad")
    counts = cells[cells.obs["cell_type"] == line].to_df().sum()
    return counts.groupby(counts.index.map(symbols)).sum()


def mixed(real: RealSet, profile: pd.Series, shares: Any) -> pd.DataFrame:
    blood = table(real.folder, "bulk").groupby(level=0).sum()
    foreign = profile.reindex(blood.index).fillna(0)
    shares = np.resize(shares, blood.shape[1])
    return (2e7 * (blood / blood.sum() * (1 - shares) + np.outer(foreign / foreign.sum(), shares))).round()


def unknown_content(real: RealSet, line: str) -> dict[str, Any]:
    """The mean unknown RNA at constant shares, and in one sample: alone, and among clean ones."""
    panel = panel_of(real.reference)
    record: dict[str, Any] = {"blood": real.folder.name, "line": line}
    covered = []
    for share in (0, 0.25, 0.6, 0.9):
        rows = gw.deconvolve(mixed(real, tumour(line), share), panel).estimates.query(
            "cell_type == 'unknown'"
        )
        record[f"{share:.0%}"] = rows["rna_fraction"].mean()
        covered += list((rows["ci_low"] <= share) & ~(rows["ci_high"] < share))
    bulk = mixed(real, tumour(line), [0.6, *[0] * 20])
    record["60%, alone"] = gw.deconvolve(bulk.iloc[:, :1], panel).fractions["unknown"].iloc[0]
    record["60%, in one of all"] = gw.deconvolve(bulk, panel).fractions["unknown"].iloc[0]
    return record | {"coverage": np.mean(covered)}


@cache
def foreign_profile(source: Path, cell_type: str) -> pd.Series:
    cells = ad.read_h5ad(source)
    return cells[cells.obs["cell_type"] == cell_type].to_df().sum().groupby(level=0).sum()


def in_half(real: RealSet, source: Path, cell_type: str) -> dict[str, Any]:
    """Unknown RNA where half the samples hold another tissue's cells, and how far the others move."""
    panel = panel_of(real.reference)
    profile = foreign_profile(source, cell_type)
    holds = np.arange(table(real.folder, "bulk").shape[1]) >= table(real.folder, "bulk").shape[1] // 2
    before = gw.deconvolve(mixed(real, profile, 0), panel).fractions.iloc[~holds, 1:]
    record: dict[str, Any] = {"blood": real.folder.name, "cells": cell_type}
    covered, moved = [], []
    for share in (0.1, 0.3, 0.6, 0.9):
        result = gw.deconvolve(mixed(real, profile, share * holds), panel)
        rows = result.estimates.query("cell_type == 'unknown'")[holds]
        record[f"{share:.0%}"] = rows["rna_fraction"].mean()
        covered += list((rows["ci_low"] <= share) & ~(rows["ci_high"] < share))
        moved += list((result.fractions.iloc[~holds, 1:] - before).abs().sum(axis=1) / 2)
    return record | {"coverage": np.mean(covered), "others moved": np.mean(moved)}


def counted(flagged: pd.Series) -> str:
    return f"{flagged.sum()} of {len(flagged)}"


def flags(sets: dict[str, RealSet], results: dict[str, gw.Deconvolution]) -> pd.DataFrame:
    """How many samples are flagged, by the share of their cells that is misplaced."""
    fits = [("real sets", sets[name].truth, result) for name, result in results.items()]
    for name in ("retina", "ovarian"):
        real = sets[name]
        fits.append(
            (
                "summed tissue cells",
                real.truth,
                gw.deconvolve(table(real.folder, "pseudobulk"), panel_of(real.reference)),
            )
        )
    for name, lacking in MISSING.items():
        for missing in (None, *lacking):
            cells, bulk, truth = draw(name, 0, 0.7, missing)
            result = gw.deconvolve(bulk, cells, cell_type="cell_type", donor="donor")
            kind = "mixtures, a type left out" if missing else "mixtures"
            fits.append((kind, Truth.of(truth, result.panel.reference.types), result))
    samples = pd.concat(
        pd.DataFrame(
            {
                "samples": kind,
                "misplaced": truth.misplaced(result).to_numpy(),
                "flag": result.samples["flag"] != "",
            }
        )
        for kind, truth, result in fits
    )
    return pd.DataFrame(
        {
            "samples": kind,
            **{f"over {limit:.0%}": counted(own["flag"][own["misplaced"] > limit]) for limit in BAD},
            f"up to {BAD[0]:.0%}": counted(own["flag"][own["misplaced"] <= BAD[0]]),
            "misplaced if flagged": own["misplaced"][own["flag"]].mean(),
            "if not": own["misplaced"][~own["flag"]].mean(),
        }
        for kind, own in samples.groupby("samples", sort=False)
    )


def variants(sets: dict[str, RealSet]) -> pd.DataFrame:
    records = []
    for variant, options in {"default": {}, **VARIANTS}.items():
        scores = []
        for real in list(sets.values())[:7]:
            bulk = table(real.folder, "bulk")
            result = gw.deconvolve(bulk, real.reference, cell_type="cell_type", units=real.units, **options)
            scores.append(beside_rectangle(real, result))
        frame = pd.DataFrame(scores)
        ratio = np.exp(np.log(frame["ratio"]).mean())
        records.append(
            {"options": variant, "ratio": ratio, "worst": frame["ratio"].max(), "r": frame["r"].mean()}
        )
    return pd.DataFrame(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", action="store_true", help="compare other options with the default")
    options = parser.parse_args()
    if not (BULK.exists() and TISSUE.exists()):
        print("The real bulk sets are not here, so there is nothing to run.")
        return
    sets = real_sets()
    if options.variants:
        show("Over the seven sets; the ratio is a geometric mean", variants(sets).round(3))
        return
    results = {
        name: gw.deconvolve(table(real.folder, "bulk"), panel_of(real.reference), units=real.units)
        for name, real in sets.items()
    }
    scores = pd.DataFrame({"set": name, **beside_rectangle(sets[name], results[name])} for name in sets)
    ratio = np.exp(np.log(scores["ratio"][:7]).mean())
    show(f"Defaults. Over the first seven, the ratio is {ratio:.3f}", scores.round(3))
    show("Flags", flags(sets, results).round(3))
    tissues = [{"set": name, **calibrated(sets[name])} for name in ("retina", "ovarian")]
    show("Calibrated on four samples", pd.DataFrame(tissues).round(3))
    pairs = {"pbmc_finotello_counts": "H1975", "pbmc_hoek": "H2228", "pbmc_monaco": "HCC827"}
    found = [unknown_content(sets[name], line) for name, line in pairs.items()]
    show("Unknown RNA, with a tumour line mixed into blood", pd.DataFrame(found).round(2))
    found = [in_half(sets[name], *cells) for name, cells in FOREIGN]
    show("Unknown RNA, with other cells in half of the samples", pd.DataFrame(found).round(2))
    islets = TISSUE / "islets"
    result = gw.deconvolve(
        table(islets, "bulk"), islets / "reference.h5ad", cell_type="cell_type", donor="donor"
    )
    fractions = result.fractions.set_index("sample")
    falls = fractions["beta"].corr(table(islets, "samples")["hba1c"], method="spearman")
    show(
        f"Islets, where beta cells correlate with HbA1c at {falls:.2f}",
        fractions.mean().round(3).to_frame().T,
    )


if __name__ == "__main__":
    main()
