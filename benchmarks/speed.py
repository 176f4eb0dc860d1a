"""Time every public call and command, and print the tables of docs/speed.md.

python benchmarks/speed.py [--peers PYTHON]... [--only PATTERN] [--slow-peers]
"""

from __future__ import annotations

import argparse
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

from timing import clock, peers
from timing.inputs import SIZES, Inputs
from timing.rows import RESULTS, ROWS, TABLES, Row, run_command, saved

Record = dict[str, object]
FIRST_RUNS = ("de --method esvd", "de --method pseudobulk", "programs", "panel")


def figure(value: float) -> str:
    """Two digits, or a whole number."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2g}"


def seconds(value: float) -> str:
    return figure(max(round(value, 3), 0.001))


def calls_of(row: Row, inputs: Inputs) -> dict[str, Callable[[], object]]:
    calls = row.prepare(inputs) if row.prepare else {}
    return calls if isinstance(calls, dict) else {"": calls}


def measure(row: Row, inputs: Inputs, is_first: bool) -> dict[str, str]:
    """One row at one size. At the first size, a warm call is repeated, to leave its imports out."""
    times = {name: clock.warm(call, 1 + is_first) for name, call in calls_of(row, inputs).items()}
    slowest = max(times, key=times.get, default="")
    if row.command:
        cold, peak = run_command(inputs, row.name)
    else:
        cold, peak = clock.cold(__file__, "--once", inputs.folder, row.name, slowest)
    record = {"Slowest": slowest, "Cold": seconds(cold), "Peak MB": figure(peak)}
    record["Warm"] = seconds(times[slowest]) if times else ""
    if others := {name: time for name, time in row.beside(inputs).items() if time is not None}:
        name = min(others, key=others.get)
        record |= {"Beside": name, "Its time": seconds(others[name])}
        record["Ratio"] = figure(others[name] / times[slowest])
    return record


def side_by_side(records: list[dict[str, str]]) -> Record:
    """The sizes' values as `small / large`. A name that they share is given once."""
    cells = {key: [record.get(key, "") for record in records] for key in records[0]}
    return {
        key: " / ".join(dict.fromkeys(own) if key in ("Slowest", "Beside") else own)
        for key, own in cells.items()
        if any(own)
    }


def timed_rows(rows: list[Row], sizes: list[Inputs]) -> Iterable[Record]:
    for row in rows:
        if not row.needs_r or peers.r_has("Seurat"):
            own = sizes if row.has_size else sizes[:1]
            record = side_by_side([measure(row, inputs, inputs is own[0]) for inputs in own])
            slowest = record.pop("Slowest", None)
            yield {"Row": f"`{row.name}`" + (f": {slowest}" if slowest else ""), **record}


def first_runs(names: Iterable[str], inputs: Inputs) -> Iterable[Record]:
    for name in names:
        usual = run_command(inputs, name)[0]
        with tempfile.TemporaryDirectory() as empty:
            first, peak = run_command(inputs, name, NUMBA_CACHE_DIR=empty)
        yield {"Row": f"`{name}`", "First": seconds(first), "Peak MB": figure(peak), "Later": seconds(usual)}


def pages(kinds: Iterable[str], sizes: list[Inputs]) -> Iterable[Record]:
    from timing.page import time_page

    def of(kind: str, inputs: Inputs) -> dict[str, str]:
        path = saved(inputs, RESULTS[kind]) / "report.html"
        times = time_page(path) if kind == "de" else {}
        return {"MB": figure(path.stat().st_size / 1e6)} | {name: seconds(own) for name, own in times.items()}

    for kind in kinds:
        yield {"Report": f"`{kind}`", **side_by_side([of(kind, inputs) for inputs in sizes])}


def slow_peers(is_wanted: Callable[[str], object], inputs: Inputs) -> Iterable[Record]:
    from timing.slow import JOBS

    for name, peer, package, job in JOBS:
        if is_wanted(f"{name} {peer}") and (python := peers.python_with(package)):
            ours, theirs = job(inputs, python)
            times = {"Warm": seconds(ours), "Beside": peer, "Its time": seconds(theirs)}
            yield {"Row": f"`{name}`", **times, "Ratio": figure(theirs / ours)}


def run(options: argparse.Namespace, folder: Path) -> None:
    import pandas as pd
    from support import show

    def table(title: str, records: Iterable[Record]) -> None:
        if rows := list(records):
            show(title, pd.DataFrame(rows))

    sizes, is_wanted = [Inputs(folder / size) for size in options.sizes], re.compile(options.only).search
    for inputs in sizes:
        inputs.folder.mkdir(parents=True, exist_ok=True)
    if options.slow_peers:
        table("Slow peers", slow_peers(is_wanted, sizes[0]))
        return
    for title, rows in TABLES.items():
        table(title, timed_rows([row for row in rows if is_wanted(row.name)], sizes))
    kinds = ("de", "programs", "panel", "deconvolve")
    table("Pages", pages((kind for kind in kinds if is_wanted(f"page {kind}")), sizes))
    table("First runs", first_runs((name for name in FIRST_RUNS if is_wanted(f"first {name}")), sizes[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", metavar="PATTERN", help="rows that match, as in '^read|^page'")
    parser.add_argument(
        "--peers", action="append", default=[], metavar="PYTHON", help="an environment of peers"
    )
    parser.add_argument("--slow-peers", action="store_true", help="time only the peers that take minutes")
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs here, for the next run")
    parser.add_argument("--once", nargs=3, help=argparse.SUPPRESS)  # a cold run: folder, row, call
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.once:
        folder, name, call = options.once
        calls_of(ROWS[name], Inputs(Path(folder)))[call]()
        return
    peers.pythons[:0] = options.peers
    with tempfile.TemporaryDirectory() as scratch:
        run(options, (options.keep or Path(scratch)).resolve())


if __name__ == "__main__":
    main()
