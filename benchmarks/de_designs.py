"""Error rate and power on paired, repeated, multi-level and continuous designs, beside the fitting peer."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from support import HAS_R, averaged, collect, run_peer, score, show

import genewinnow as gw
from genewinnow.simulate import Biology, simulate_cells

TWO = ["control", "treated"]
THREE = ["control", "low", "high"]


@dataclass(frozen=True)
class Case:
    """Each donor's conditions, the planted exposure as an expression of the samples, and the peer."""

    donors: list[list[Any]]
    exposure: str
    peer: tuple[str, str, str]  # method, formula, term
    options: dict[str, Any] = field(default_factory=dict)
    biology: Biology = field(default_factory=lambda: Biology(log2fc=0.6))
    others: tuple[str, ...] = ()  # exposures with effects of their own


_PAIRED_EDGER = ("edgeR", "donor + condition", "condition")
_DUPCOR = ("dupcor", "condition", "condition")
_TREATED = "condition == 'treated'"
CASES = {
    "paired, 3 donors": Case([TWO] * 3, _TREATED, _PAIRED_EDGER, biology=Biology(log2fc=1.1)),
    "paired, 8 donors": Case([TWO] * 8, _TREATED, _PAIRED_EDGER),
    "partly paired, 5 + 4 + 4": Case([TWO] * 5 + [TWO[:1], TWO[1:]] * 4, _TREATED, _DUPCOR),
    "one pair among 15 donors": Case([TWO] + [TWO[:1], TWO[1:]] * 7, _TREATED, _DUPCOR, biology=Biology()),
    "3 samples a donor, pooled": Case([TWO[:1] * 3, TWO[1:] * 3] * 6, _TREATED, _DUPCOR, biology=Biology()),
    "3 samples a donor, --sample": Case(
        [TWO[:1] * 3, TWO[1:] * 3] * 6, _TREATED, _DUPCOR, {"sample": "sample"}, Biology()
    ),
    "paired with repeats, donors respond unalike": Case(
        [TWO * 2] * 6, _TREATED, _DUPCOR, {"sample": "sample"}, Biology(log2fc=0.7, response_spread=0.15)
    ),
    "three levels, one against control": Case(
        [[level] for level in THREE] * 7,
        "condition == 'high'",
        ("edgeR", "is_low + is_high", "is_high"),
        {"contrast": "high - control"},
        Biology(),
        ("condition == 'low'",),
    ),
    "three levels, joint": Case(
        [[level] for level in THREE] * 7,
        "condition == 'high'",
        ("edgeR", "condition", "condition"),
        {"contrast": "condition"},
        Biology(),
    ),
    "three levels in each donor, joint": Case(
        [THREE] * 6, "condition == 'high'", _PAIRED_EDGER, {"contrast": "condition"}
    ),
    "continuous": Case(
        [[dose] for dose in np.linspace(0, 1.5, 20)],
        "condition",
        ("edgeR", "condition", "condition"),
        {},
        Biology(),
    ),
    "doses in each donor, slopes differ": Case(
        [[0, 0.5, 1, 1.5]] * 6, "condition", _PAIRED_EDGER, {}, Biology(log2fc=0.6, response_spread=0.12)
    ),
    "interaction with sex": Case(
        [TWO[:1], TWO[:1], TWO[1:], TWO[1:]] * 6,
        f"({_TREATED}) & (sex == 'M')",
        ("edgeR", "condition * sex", "condition:sex"),
        {"formula": "~ condition * sex", "contrast": "condition:sex"},
        Biology(log2fc=1.4),
        (_TREATED, "sex == 'M'"),
    ),
    "paired, interaction with sex": Case(
        [TWO] * 12,
        f"({_TREATED}) & (sex == 'M')",
        ("dupcor", "condition * sex", "condition:sex"),
        {"formula": "~ condition * sex", "contrast": "condition:sex"},
        Biology(),
        (_TREATED, "sex == 'M'"),
    ),
}


def run(job: tuple[str, int, bool, bool]) -> list[dict[str, Any]]:
    name, seed, null, with_peers = job
    case = CASES[name]
    samples = pd.DataFrame(
        [(f"d{d}", level, "FM"[d % 2]) for d, levels in enumerate(case.donors) for level in levels],
        columns=["donor", "condition", "sex"],
    )
    samples = samples.assign(
        sample=samples.index,
        n_cells=np.random.default_rng(seed).integers(30, 130, len(samples)),
        is_low=(samples["condition"] == "low") * 1.0,
        is_high=(samples["condition"] == "high") * 1.0,
    )
    exposures = {text: samples.eval(text, engine="python") for text in (case.exposure, *case.others)}
    biology = replace(case.biology, share_changed=0) if null else case.biology
    cells = simulate_cells(samples, exposures, biology, seed)
    control = "control" if "control" in case.donors[0] else None
    options = {"donor": "donor", "condition": "condition", "control": control, **case.options}
    answers = {
        method: gw.differential_expression(cells, **options, method=method, checks=False, threads=1).genes
        for method in ("esvd", "pseudobulk")
    }
    if with_peers:
        answers[case.peer[0]] = run_peer(case.peer[0], cells, ["sample"], *case.peer[1:])
    truth = cells.var[case.exposure]
    return [{"design": name, "method": method, **score(genes, truth)} for method, genes in answers.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--nulls", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    jobs = [
        (name, seed, null, HAS_R and not options.no_peers and not null)
        for name in options.designs or CASES
        for null, count in ((False, options.seeds), (True, options.nulls))
        for seed in range(count)
    ]
    show("Other designs, at FDR 0.05", averaged(collect(run, jobs, options.workers), ["design", "method"]))


if __name__ == "__main__":
    main()
