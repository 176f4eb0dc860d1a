"""What is timed: a row for each public call or command."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import genewinnow as gw
from genewinnow.bulk.settings import SOLVERS, STRATEGIES, TESTS
from timing import clock
from timing.inputs import Inputs
from timing.peers import in_python, in_r, r_has

Call = Callable[[], object]
Times = dict[str, float | None]

ARMS = {"donor": "donor", "condition": "condition", "control": "control"}
HOMES = {"panel": "bulk.panel", "deconvolve": "bulk.mixture", "study": "bulk.study"}  # of the pages
TYPES = {"cell_type": "cell_type"}
READING = "*reading*"  # italics mark a floor, which is no peer


@dataclass(frozen=True)
class Row:
    """`prepare` gets the inputs ready, and gives the call, or several of which the slowest counts.

    The cold run is the `command` if there is one, and otherwise a process that prepares and calls.
    `beside` times the peers that are installed, or a floor.
    """

    name: str
    prepare: Callable[[Inputs], Call | dict[str, Call]] | None
    beside: Callable[[Inputs], Times] = lambda _: {}
    command: Callable[[Inputs], list[object]] | None = None
    has_size: bool = True
    needs_r: bool = False


def as_words(options: dict[str, Any]) -> list[object]:
    """A call's options as the command line takes them."""
    words: list[object] = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        words += [f"--no-{flag}"] if value is False else [f"--{flag}", value]
    return words


def folder_of(inputs: Inputs, name: str) -> Path:
    return inputs.folder / "results" / "".join(filter(str.isalnum, name))


@cache
def run_command(inputs: Inputs, name: str, **environment: str) -> tuple[float, float]:
    """Run a row's command once. Later rows use its result."""
    words, folder = ROWS[name].command(inputs), folder_of(inputs, name)
    output = [] if words[0] in ("inspect", "--help") else ["-o", folder, "--overwrite", "--quiet"]
    folder.parent.mkdir(exist_ok=True)
    return clock.cold("-m", "genewinnow", *words, *output, **environment)


def saved(inputs: Inputs, name: str) -> Path:
    """The folder of a row's result."""
    if not (folder := folder_of(inputs, name)).exists():
        if ROWS[name].command:
            run_command(inputs, name)
        else:
            ROWS[name].prepare(inputs)().save(folder)
    return folder


def result(inputs: Inputs, name: str) -> Any:
    return gw.load(saved(inputs, name))


def _read_cells(source: Any) -> None:
    """Up to checked blocks of counts, as an analysis gets them."""
    from genewinnow.io.cells import open_counts

    with open_counts(source) as counts:
        sum(counts.map_blocks(lambda block: block.counts.nnz))


def _with_anndata(reader: str, *paths: Path) -> float:
    import anndata as ad

    read = getattr(ad.io, reader)  # `support` puts a cache on `ad.read_h5ad`
    return clock.warm(lambda: ad.concat(list(map(read, paths))) if paths[1:] else read(paths[0]), 2)


def _with_pandas(path: Path, sep: str) -> float:
    import pandas as pd

    return clock.warm(partial(pd.read_csv, path, sep=sep, index_col=0))


@cache
def _reading_cells(inputs: Inputs) -> Times:
    return {READING: _with_anndata("read_h5ad", inputs.file("cells.h5ad"))}


def _reading(name: str) -> Callable[[Inputs], Times]:
    """The cost of taking a saved result's arrays off the disk."""

    def arrays(path: Path) -> None:
        import numpy as np

        with np.load(path / "model.npz") as stored:
            dict(stored)

    return lambda inputs: {READING: clock.warm(partial(arrays, saved(inputs, name)))}


def _readers() -> Iterator[Row]:
    def row(label: str, name: str, peers: Callable[[Path], Times], **more: bool) -> Row:
        return Row(
            f"read {label}",
            lambda i: partial(_read_cells, i.file(name)),
            lambda i: peers(i.file(name)),
            **more,
        )

    def scanpy(reader: str) -> Callable[[Path], Times]:
        return lambda path: {"scanpy": in_python("scanpy", "scanpy_reader", reader, path)}

    def several(inputs: Inputs) -> list[Path]:
        return sorted(inputs.file("several").iterdir())

    def bulk(inputs: Inputs) -> Call:
        from genewinnow.io.bulk import read_bulk

        return partial(read_bulk, inputs.file("bulk.tsv"), result(inputs, "panel").names)

    yield row("h5ad", "cells.h5ad", lambda path: {"anndata": _with_anndata("read_h5ad", path)})
    yield row("h5ad, gzip ¼", "gzip.h5ad", lambda path: {"anndata": _with_anndata("read_h5ad", path)})
    yield row("Zarr", "cells.zarr", lambda path: {"anndata": _with_anndata("read_zarr", path)})
    yield row("10x .h5 ¼", "10x.h5", scanpy("read_10x_h5"))
    yield row("10x .mtx.gz ¼", "10x", scanpy("read_10x_mtx"))
    yield row("text ¼", "cells.csv", lambda path: {"fread": in_r("fread", path)})
    yield row("Seurat .rds ¼", "seurat.rds", lambda path: {"readRDS": in_r("readRDS", path)}, needs_r=True)
    yield Row(
        "read a file a donor",
        lambda i: partial(_read_cells, several(i)),
        lambda i: {"anndata": _with_anndata("read_h5ad", *several(i))},
    )
    yield Row(
        "read a bulk table",
        bulk,
        lambda i: {
            "pandas": _with_pandas(i.file("bulk.tsv"), "\t"),
            "fread": in_r("fread", i.file("bulk.tsv")),
        },
    )


def _on_cells(
    command: str, call: str, usual: dict[str, Any], beside: Callable[[Inputs], Times], **options: Any
) -> Row:
    """A row of a command that takes cells, named by the options that are not `usual`."""
    return Row(
        " ".join(map(str, [command, *as_words(options)])),
        lambda i: partial(getattr(gw, call), i.cells, **usual, **options),
        beside,
        lambda i: [command, i.file("cells.h5ad"), *as_words(usual | options)],
    )


@cache
def _pseudobulk_peers(inputs: Inputs) -> Times:
    from support import run_peer

    times = {"edgePython": in_python("edgepython", "edgepython", inputs.file("cells.h5ad"))}
    if r_has("edgeR"):  # voom, which is several times faster than edgeR's own test
        rows = inputs.cells.obs.groupby("cell_type", observed=True).indices.values()
        runs = (
            run_peer("voom", inputs.cells[own].copy(), ["donor"], "condition", "condition") for own in rows
        )
        times["voom"] = sum(run.attrs["seconds"] for run in runs)
    return times


def _de() -> Iterator[Row]:
    row = partial(_on_cells, "de", "differential_expression")
    for checks in ({}, {"checks": False}):
        yield row(ARMS | TYPES, _pseudobulk_peers, method="pseudobulk", **checks)
        for method in ("esvd", "published"):
            yield row(ARMS | {"where": "cell_type=type1"}, _reading_cells, method=method, **checks)
    yield Row(
        "retest",
        lambda i: partial(result(i, "de --method pseudobulk").retest, min_log2fc=0.1),
        _pseudobulk_peers,
        lambda i: ["retest", saved(i, "de --method pseudobulk"), "--min-log2fc", 0.1],
    )


def _programs() -> Iterator[Row]:
    def score_genes(inputs: Inputs) -> Times:
        lists = [genes for name, genes in result(inputs, "programs").gene_lists().items() if "_up" in name]
        return {"scanpy": in_python("scanpy", "score_genes", inputs.file("cells.h5ad"), json.dumps(lists))}

    def boosting(inputs: Inputs) -> dict[str, Call]:
        import numpy as np

        x = np.random.default_rng(0).standard_normal((inputs.size.cells, 1000), np.float32)
        targets = x[:, :10] + x[:, 10:20]
        return {
            "boost": partial(gw.boost, x, targets),
            "subsample_stability": partial(gw.subsample_stability, x, targets, runs=4),
        }

    def readouts(inputs: Inputs) -> dict[str, Call]:
        model, names = (
            result(inputs, AUTOENCODER),
            ("transform", "reconstruct", "evaluate", "coefficient_paths"),
        )
        calls = {name: partial(getattr(model, name), inputs.cells) for name in names}
        return calls | {"stability_selection": partial(model.stability_selection, inputs.cells, runs=4)}

    yield _on_cells("programs", "find_programs", {"donor": "donor"}, _reading_cells)
    yield Row(
        "score",
        lambda i: partial(result(i, "programs").score, i.cells),
        score_genes,
        lambda i: ["score", saved(i, "programs"), i.file("cells.h5ad")],
    )
    yield Row(
        AUTOENCODER,
        lambda i: partial(gw.fit_autoencoder, i.cells, settings=gw.AutoencoderSettings(iterations=10)),
        _reading_cells,
    )
    yield Row("autoencoder's methods", readouts, _reading_cells)
    yield Row("boosting on 1,000 columns", boosting)


@cache
def _scanpy_ranking(inputs: Inputs) -> Times:
    return {"scanpy": in_python("scanpy", "rank_genes", inputs.file("cells.h5ad"))}


def _panels() -> Iterator[Row]:
    row, donors = partial(_on_cells, "panel", "select_panel"), TYPES | {"donor": "donor"}
    yield row(donors, _scanpy_ranking)
    for test in TESTS[2:]:  # the first two are the default
        own = row(TYPES, _scanpy_ranking if test in ("f", "welch") else _reading_cells, test=test)
        yield replace(own, has_size=test != "location-scale")  # the slowest by far
    for strategy in STRATEGIES[1:]:
        yield row(
            donors | ({} if strategy == "all-genes" else {"size": 100}), _reading_cells, strategy=strategy
        )
    yield row(donors, _reading_cells, size="auto")


def _mixtures() -> Iterator[Row]:
    def reading(inputs: Inputs) -> Times:
        return {READING: _with_pandas(inputs.file("bulk.tsv"), "\t") + _reading("panel")(inputs)[READING]}

    def row(solver: str) -> Row:
        return Row(
            f"deconvolve --solver {solver}",
            lambda i: partial(gw.deconvolve, i.bulk, result(i, "panel"), solver=solver),
            reading,
            lambda i: [
                "deconvolve",
                i.file("bulk.tsv"),
                "--reference",
                saved(i, "panel"),
                "--solver",
                solver,
            ],
        )

    yield from map(row, SOLVERS)


def _plots() -> Iterator[Row]:
    def drawn(draw: Callable[[], Any]) -> Call:
        return lambda: draw().savefig(io.BytesIO(), format="png")

    def empty() -> Any:
        from matplotlib.figure import Figure

        return Figure(layout="constrained").add_subplot().figure

    def row(family: str, plots: dict[str, dict[str, tuple[Any, ...]]], **more: bool) -> Row:
        def prepare(inputs: Inputs) -> dict[str, Call]:
            results = {name: result(inputs, name) for name in plots}
            return {
                plot: drawn(partial(getattr(gw.plot, plot), *_plotted(plot, results[name], inputs), *rest))
                for name, own in plots.items()
                for plot, rest in own.items()
            }

        return Row(
            f"plots of {family}", prepare, lambda _: {"*empty axes*": clock.warm(drawn(empty))}, **more
        )

    def plain(names: str) -> dict[str, tuple[Any, ...]]:
        return dict.fromkeys(names.split(), ())

    effects = "volcano forest standard_error pvalue_histogram shuffles donor_map detectable_change"
    fit = "dispersion fitted_against_observed convergence"
    programs = plain("program_genes program_scores program_map program_correlation")
    search = {"panel --size auto": plain("error_by_size")}
    search["panel --strategy pareto"] = plain("pareto_front confidence_ellipses")
    yield row("de", {"de --method esvd": plain(f"{effects} {fit} gene")})
    yield row("programs", {"programs": programs | {"scores_by_group": ("donor",)}})
    yield row("autoencoder", {AUTOENCODER: plain("training gene_shares coefficient_paths")})
    yield row("panel", {"panel": plain("signature funnel")} | search)
    yield row("deconvolve", {MIXTURE: plain("composition fractions observed_against_fitted trade_offs")})
    yield row("study", {"study --quick": plain("study_error study_recovery")}, has_size=False)


def _plotted(plot: str, found: Any, inputs: Inputs) -> tuple[Any, ...]:
    """The first arguments of a plot. Most take only the result."""
    if plot == "coefficient_paths":
        import numpy as np

        if not (path := inputs.folder / "paths.npy").exists():  # so that a cold run only draws them
            np.save(path, found.coefficient_paths(inputs.cells)[:, :, 0])
        return np.load(path), found.names.names
    return (found, found.genes["gene"][found.genes["pvalue"].idxmin()]) if plot == "gene" else (found,)


def _storing(kind: str, name: str) -> Iterator[Row]:
    def save(inputs: Inputs) -> Call:
        return partial(
            result(inputs, name).save, inputs.folder / f"again-{kind}", overwrite=True, report=False
        )

    def with_pandas(inputs: Inputs) -> Times:
        import pandas as pd

        tables = {path.name: pd.read_csv(path, sep="\t") for path in saved(inputs, name).glob("*.tsv*")}
        options = {"sep": "\t", "index": False}
        calls = (partial(own.to_csv, inputs.folder / file, **options) for file, own in tables.items())
        return {"pandas, tables only": sum(map(clock.warm, calls))}

    def report(inputs: Inputs) -> Call:
        from importlib import import_module

        write = import_module(f"genewinnow.{HOMES.get(kind, kind)}.page").write_report
        return partial(write, result(inputs, name), inputs.folder / f"{kind}.html")

    def annotate(inputs: Inputs) -> Call:
        import anndata as ad

        if kind == "deconvolve":
            return partial(result(inputs, name).annotate, ad.AnnData(inputs.bulk.T))
        cells = ad.io.read_h5ad(inputs.file("cells.h5ad"), backed="r")
        return partial(result(inputs, name).annotate, ad.AnnData(obs=cells.obs, var=cells.var))

    has_size = kind != "study"
    yield Row(f"save {kind}", save, with_pandas, has_size=has_size)
    yield Row(f"load {kind}", lambda i: partial(gw.load, saved(i, name)), _reading(name), has_size=has_size)
    if kind != "autoencoder":
        yield Row(f"report {kind}", report, _reading(name), has_size=has_size)
    if has_size:
        yield Row(f"annotate {kind}", annotate, _reading(name))


def _others() -> Iterator[Row]:
    yield Row(
        "inspect",
        lambda i: partial(gw.inspect, i.file("cells.h5ad")),
        _reading_cells,
        lambda i: ["inspect", i.file("cells.h5ad")],
    )
    study = ["study", "--quick"]
    yield Row(
        "study --quick", lambda _: partial(gw.run_study, quick=True), command=lambda _: study, has_size=False
    )
    for word in ("demo", "--help"):
        yield Row(word, None, command=lambda _, word=word: [word], has_size=False)


AUTOENCODER, MIXTURE = "autoencoder, 10 iterations", "deconvolve --solver robust"
RESULTS = {
    "de": "de --method pseudobulk",
    "programs": "programs",
    "autoencoder": AUTOENCODER,
    "panel": "panel",
    "deconvolve": MIXTURE,
    "study": "study --quick",
}
TABLES = {
    "Reading": list(_readers()),
    "Differential expression": sorted(_de(), key=lambda row: row.name),
    "Programs": list(_programs()),
    "Panels": list(_panels()),
    "Fractions": list(_mixtures()),
    "Other commands": list(_others()),
    "Plots": list(_plots()),
    "Results": [row for kind, name in RESULTS.items() for row in _storing(kind, name)],
}
ROWS = {row.name: row for rows in TABLES.values() for row in rows}
