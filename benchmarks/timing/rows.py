"""What is timed: a row for each job that a user waits for."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import genewinnow as gw
from genewinnow.bulk.settings import STRATEGIES
from timing import clock
from timing.inputs import Inputs
from timing.peers import in_python, in_r, r_has

Call = Callable[[], object]
Times = dict[str, float | None]

ARMS = {"donor": "donor", "condition": "condition", "control": "control"}
TYPES = {"cell_type": "cell_type"}
PSEUDOBULK, MIXTURE = "de --method pseudobulk", "deconvolve --condition, types' genes"


@dataclass(frozen=True)
class Row:
    """`prepare` gets the inputs ready, and gives the call. `beside` times the peers that are installed.

    The cold run is the `command` if there is one, and otherwise a process that prepares and calls.
    """

    name: str
    prepare: Callable[[Inputs], Call] | None
    beside: Callable[[Inputs], Times] = lambda _: {}
    command: Callable[[Inputs], list[object]] | None = None
    has_size: bool = True
    needs_r: bool = False


def as_words(options: dict[str, Any]) -> list[object]:
    """A call's options as the command line takes them."""
    words: list[object] = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        words += [f"--no-{flag}"] if value is False else [f"--{flag}"] + [value] * (value is not True)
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
        run_command(inputs, name)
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

    yield row("h5ad", "cells.h5ad", lambda path: {"anndata": _with_anndata("read_h5ad", path)})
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


def _analysis(
    name: str,
    call: str,
    options: dict[str, Any],
    beside: Callable[[Inputs], Times] = lambda _: {},
    data: str = "cells.h5ad",
    **given: Callable[[Inputs], Path],
) -> Row:
    """A call and its command, which is the first word of `name`. `given` are the options that name a file."""

    def every(inputs: Inputs) -> dict[str, Any]:
        return options | {option: path(inputs) for option, path in given.items()}

    def prepare(inputs: Inputs) -> Call:
        own = every(inputs)
        if "reference" in own:
            path = own["reference"]
            own["reference"] = gw.load(path) if path.is_dir() else inputs.read(path.name)
        return partial(getattr(gw, call), inputs.read(data), **own)

    command = name.split()[0].rstrip(",")
    return Row(name, prepare, beside, lambda i: [command, i.file(data), *as_words(every(i))])


def _file(name: str) -> Callable[[Inputs], Path]:
    return lambda inputs: inputs.file(name)


def _peer(name: str, job: str, *files: str) -> Callable[[Inputs], Times]:
    return lambda inputs: {name: in_python(name.lower(), job, *map(inputs.file, files))}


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
    def row(name: str, options: dict[str, Any], *more: Any, **given: Any) -> Row:
        return _analysis(name, "differential_expression", options, *more, **given)

    one_type = ARMS | {"where": "cell_type=type1"}
    pseudobulk = ARMS | TYPES | {"method": "pseudobulk"}
    on_sums = _peer("edgePython", "edgepython", "summed.h5ad")
    guides = {"donor": "replicate", "condition": "guide", "control": "NT"}
    yield row("de, one cell type", one_type)
    yield row("de, each cell type and all together", ARMS | TYPES)
    yield row(PSEUDOBULK, pseudobulk, _pseudobulk_peers)
    yield row(f"{PSEUDOBULK} --no-checks", pseudobulk | {"checks": False}, _pseudobulk_peers)
    yield row(f"{PSEUDOBULK} --gene-sets", pseudobulk, gene_sets=_file("sets.gmt"))
    published = row("de --method published, one cell type", one_type | {"method": "published"})
    yield replace(published, has_size=False)
    yield row("de --summed", ARMS | TYPES | {"summed": True}, on_sums, "summed.h5ad")
    yield row("de, a screen", guides, data="screen.h5ad")
    yield Row(
        "retest",
        lambda i: partial(result(i, PSEUDOBULK).retest, min_log2fc=0.1),
        command=lambda i: ["retest", saved(i, PSEUDOBULK), "--min-log2fc", 0.1],
    )
    yield _analysis("proportions", "differential_abundance", ARMS | TYPES)


def _programs() -> Iterator[Row]:
    def score_genes(inputs: Inputs) -> Times:
        lists = [genes for name, genes in result(inputs, "programs").gene_lists().items() if "_up" in name]
        return {"scanpy": in_python("scanpy", "score_genes", inputs.file("cells.h5ad"), json.dumps(lists))}

    yield _analysis("programs", "find_programs", {"donor": "donor"})
    yield Row(
        "score",
        lambda i: partial(result(i, "programs").score, i.cells),
        score_genes,
        lambda i: ["score", saved(i, "programs"), i.file("cells.h5ad")],
    )
    yield Row(
        "fit_autoencoder, 10 iterations",
        lambda i: partial(gw.fit_autoencoder, i.cells, settings=gw.AutoencoderSettings(iterations=10)),
        has_size=False,
    )


def _panels() -> Iterator[Row]:
    donors = TYPES | {"donor": "donor"}
    yield _analysis("panel", "select_panel", donors, _peer("scanpy", "rank_genes", "cells.h5ad"))
    for strategy in STRATEGIES[1:]:
        options = donors | {"strategy": strategy} | ({} if strategy == "all-genes" else {"size": 100})
        yield replace(_analysis(f"panel --strategy {strategy}", "select_panel", options), has_size=False)
    yield _analysis("panel --size auto", "select_panel", donors | {"size": "auto"})


def _mixtures() -> Iterator[Row]:
    def row(name: str, options: dict[str, Any], **given: Any) -> Row:
        panel = partial(saved, name="panel")
        return _analysis(name, "deconvolve", options, data="bulk.tsv", reference=panel, **given)

    yield row("deconvolve", {})
    yield row("deconvolve --solver ml", {"solver": "ml"})
    yield row(MIXTURE, {"condition": "condition", "control": "control"}, samples=_file("sheet.tsv"))
    yield Row(
        "expression",
        lambda i: partial(result(i, MIXTURE).expression, "type1"),
        command=lambda i: ["expression", saved(i, MIXTURE), "--cell-type", "type1"],
    )
    yield _analysis(
        "deconvolve --spots, from cells",
        "deconvolve",
        TYPES | {"spots": True},
        _peer("FlashDeconv", "flashdeconv", "spots.h5ad", "cells.h5ad"),
        "spots.h5ad",
        reference=_file("cells.h5ad"),
    )


def _others() -> Iterator[Row]:
    yield Row(
        "inspect",
        lambda i: partial(gw.inspect, i.file("cells.h5ad")),
        command=lambda i: ["inspect", i.file("cells.h5ad")],
    )
    for name in ("study --quick", "demo", "--help"):
        yield Row(name, None, command=lambda _, name=name: name.split(), has_size=False)


REPORTS = {"de": PSEUDOBULK, "programs": "programs", "panel": "panel", "deconvolve": "deconvolve"}
_OF_CELLS = ("cells", "genes", "donors", "types")
GROWS_WITH = {
    "de, each cell type and all together": _OF_CELLS,
    PSEUDOBULK: _OF_CELLS,
    f"{PSEUDOBULK} --gene-sets": ("genes", "donors"),
    "de --summed": ("genes", "donors", "types"),
    "de, a screen": ("genes", "guides"),
    "proportions": ("cells", "donors", "types"),
    "programs": ("cells", "genes", "donors"),
    "score": ("cells", "genes"),
    "panel": _OF_CELLS,
    "deconvolve": ("genes", "types", "samples"),
    MIXTURE: ("genes", "types", "samples"),
    "deconvolve --spots, from cells": ("cells", "genes", "types"),
}
TABLES = {
    "Differential expression and proportions": list(_de()),
    "Programs": list(_programs()),
    "Panels": list(_panels()),
    "Fractions": list(_mixtures()),
    "Other commands": list(_others()),
    "Reading": list(_readers()),
}
ROWS = {row.name: row for rows in TABLES.values() for row in rows}
