"""Error rate, power and coverage on two unpaired arms, beside edgeR and voom where R has them."""

from __future__ import annotations

import argparse
from typing import Any

import anndata as ad
from support import ARMS, HAS_R, averaged, collect, run_peer, score, show, yardstick

import genewinnow as gw
from genewinnow.simulate import Biology, case_control

# name: donors an arm, cells a donor, biology, covariates
OWN = {
    "3 v 3": (3, 150, {"log2fc": 1.5}, ()),
    "60 v 60": (60, 25, {"log2fc": 0.4}, ("sex", "age", "batch")),
    "a third rise": (8, 100, {"share_changed": 0.33, "share_up": 1}, ()),
    "shift along a cell axis": (10, 100, {"state_shift": 1.0}, ()),
}


def draw(name: str, seed: int, null: bool) -> tuple[ad.AnnData, tuple[str, ...]]:
    if name not in OWN:
        return yardstick("de_scenarios").draw(name, seed, null=null)
    n_donors, n_cells, biology, covariates = OWN[name]
    biology = {} | biology | ({"share_changed": 0, "state_shift": 0} if null else {})
    # Without it among the covariates, an uneven batch would be a real difference between the arms.
    biology["batch_spread"] = Biology.batch_spread if covariates else 0
    return case_control(n_donors, n_donors, n_cells, Biology(**biology), seed), covariates


def run(job: tuple[str, int, bool, bool]) -> list[dict[str, Any]]:
    name, seed, null, with_peers = job
    cells, covariates = draw(name, seed, null)
    answers = {
        method: gw.differential_expression(
            cells, **ARMS, covariates=covariates, method=method, checks=False, threads=1
        ).genes
        for method in ("esvd", "pseudobulk")
    }
    for genes in answers.values():
        tested = genes[genes["status"] == "tested"]
        assert (((tested["ci_low"] > 0) | (tested["ci_high"] < 0)) == (tested["pvalue"] < 0.05)).all()
    for peer in ("edgeR", "voom") if with_peers else ():
        answers[peer] = run_peer(peer, cells, ["donor"], " + ".join(["condition", *covariates]), "condition")
    truth = cells.var["true_log2fc"]
    return [{"scenario": name, "method": method, **score(genes, truth)} for method, genes in answers.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--nulls", type=int, default=30)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    outside = yardstick("de_scenarios")
    names = options.scenarios or [*(outside.NAMES if outside else ()), *OWN]
    jobs = [
        (name, options.first_seed + seed, null, HAS_R and not options.no_peers and not null)
        for name in names
        for null, count in ((False, options.seeds), (True, options.nulls))
        for seed in range(count)
    ]
    show("Two arms, at FDR 0.05", averaged(collect(run, jobs, options.workers), ["scenario", "method"]))


if __name__ == "__main__":
    main()
