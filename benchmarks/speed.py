"""Time the jobs that a user waits for, and print the tables of docs/speed.md.

python benchmarks/speed.py [--peers PYTHON]... [--slow-peers | --growth] [--write | --only PATTERN]
"""

from __future__ import annotations

import argparse
import io
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path

from timing import clock, peers
from timing.inputs import GROWN, SIZES, Inputs
from timing.rows import GROWS_WITH, PSEUDOBULK, REPORTS, ROWS, TABLES, Row, run_command, saved

Record = dict[str, object]
FIRST_RUNS = ("de, one cell type", PSEUDOBULK, "programs", "panel")
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"


def figure(value: float) -> str:
    """Two digits, or a whole number."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2g}"


def seconds(value: float) -> str:
    return figure(max(round(value, 3), 0.001))


def measure(row: Row, inputs: Inputs, is_first: bool) -> dict[str, str]:
    """One row at one size. At the first size, a warm call is repeated, to leave its imports out."""
    warm = clock.warm(row.prepare(inputs), 1 + is_first) if row.prepare else None
    if row.command:
        cold, peak = run_command(inputs, row.name)
    else:
        cold, peak = clock.cold(__file__, "--once", inputs.folder, row.name)
    record = {"Cold": seconds(cold), "Peak MB": figure(peak), "Warm": "" if warm is None else seconds(warm)}
    if others := {name: time for name, time in row.beside(inputs).items() if time is not None}:
        name = min(others, key=others.get)
        record |= {"Peer": name, "Its time": seconds(others[name]), "Ratio": figure(others[name] / warm)}
    return record


def side_by_side(records: list[dict[str, str]]) -> Record:
    """The sizes' values as `small / large`. A peer that they share is given once."""
    cells = {key: [record.get(key, "") for record in records] for key in records[0]}
    return {
        key: " / ".join(dict.fromkeys(own) if key == "Peer" else own)
        for key, own in cells.items()
        if any(own)
    }


def timed_rows(rows: list[Row], sizes: list[Inputs]) -> Iterable[Record]:
    for row in rows:
        if not row.needs_r or peers.r_has("Seurat"):
            own = sizes if row.has_size else sizes[:1]
            records = [measure(row, inputs, inputs is own[0]) for inputs in own]
            yield {"Row": f"`{row.name}`", **side_by_side(records)}


def first_runs(names: Iterable[str], inputs: Inputs) -> Iterable[Record]:
    for name in names:
        usual = run_command(inputs, name)[0]
        with tempfile.TemporaryDirectory() as empty:
            first, peak = run_command(inputs, name, NUMBA_CACHE_DIR=empty)
        yield {"Row": f"`{name}`", "First": seconds(first), "Peak MB": figure(peak), "Later": seconds(usual)}


def pages(kinds: Iterable[str], sizes: list[Inputs]) -> Iterable[Record]:
    from timing.page import time_page

    def of(kind: str, inputs: Inputs) -> dict[str, str]:
        path = saved(inputs, REPORTS[kind]) / "report.html"
        times = time_page(path) if kind == "de" else {}
        return {"MB": figure(path.stat().st_size / 1e6)} | {name: seconds(own) for name, own in times.items()}

    for kind in kinds:
        yield {"Report": f"`{kind}`", **side_by_side([of(kind, inputs) for inputs in sizes])}


def slow_peers(is_wanted: Callable[[str], object], inputs: Inputs) -> Iterable[Record]:
    from timing.slow import JOBS

    for name, peer, package, job in JOBS:
        if is_wanted(f"{name} {peer}") and (python := peers.python_with(package)):
            ours, theirs = job(inputs, python)
            times = {"Warm": seconds(ours), "Peer": peer, "Its time": seconds(theirs)}
            yield {"Row": f"`{name}`", **times, "Ratio": figure(theirs / ours)}


def growth(is_wanted: Callable[[str], object], folder: Path) -> Iterable[Record]:
    """Each job at the usual size, and with ten times as much of each thing that it depends on."""
    for name, dimensions in GROWS_WITH.items():
        if is_wanted(name):
            record: Record = {"Row": f"`{name}`"} | dict.fromkeys(map(str.capitalize, GROWN), "")
            for size in ("usual", *dimensions):
                inputs = Inputs(folder / size)  # not kept, as all of them would not fit in memory
                warm = clock.warm(ROWS[name].prepare(inputs), 1 + (size == "usual"))
                peak = run_command.__wrapped__(inputs, name)[1]
                record[size.capitalize()] = f"{seconds(warm)} / {figure(peak)}"
            yield record


def write_into_page(title: str, text: str) -> None:
    """Put a table with its heading in place of the page's own."""
    page = PAGE.read_text("utf-8")
    page, found = re.subn(rf"\n### {re.escape(title)}\n\n(\|.*\n)+", lambda _: text, page)
    PAGE.write_text(page if found else page + text, "utf-8")


def run(options: argparse.Namespace, folder: Path) -> None:
    import pandas as pd
    from support import show

    def table(title: str, records: Iterable[Record]) -> None:
        if rows := list(records):
            with redirect_stdout(io.StringIO()) as printed:
                show(title, pd.DataFrame(rows))
            print(printed.getvalue(), end="", flush=True)
            if options.write:
                write_into_page(title, printed.getvalue())

    sizes, is_wanted = [Inputs(folder / size) for size in options.sizes], re.compile(options.only).search
    if options.growth:
        table("Ten times the size", growth(is_wanted, folder))
        return
    if options.slow_peers:
        table("Slow peers", slow_peers(is_wanted, sizes[0]))
        return
    for title, rows in TABLES.items():
        table(title, timed_rows([row for row in rows if is_wanted(row.name)], sizes))
    table("Pages", pages((kind for kind in REPORTS if is_wanted(f"page {kind}")), sizes))
    table("First runs", first_runs((name for name in FIRST_RUNS if is_wanted(f"first {name}")), sizes[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", metavar="PATTERN", help="rows that match, as in '^read|^page'")
    parser.add_argument(
        "--peers", action="append", default=[], metavar="PYTHON", help="an environment of peers"
    )
    parser.add_argument("--slow-peers", action="store_true", help="time only the peers that take minutes")
    parser.add_argument("--growth", action="store_true", help="time only the jobs at ten times the size")
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs here, for the next run")
    parser.add_argument("--write", action="store_true", help="put each table into docs/speed.md too")
    parser.add_argument("--once", nargs=2, help=argparse.SUPPRESS)  # a cold run: folder, row
    options = parser.parse_args()
    if options.write and (options.only or options.sizes != list(SIZES)):
        parser.error("--write replaces whole tables, so it takes neither --only nor --sizes")
    warnings.simplefilter("ignore")
    if options.once:
        folder, name = options.once
        ROWS[name].prepare(Inputs(Path(folder)))()
        return
    peers.pythons[:0] = options.peers
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        run(options, (options.keep or Path(scratch)).resolve())


if __name__ == "__main__":
    main()
