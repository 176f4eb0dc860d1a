"""One tiny study that every command can run on, from Python or the command line."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import genewinnow as gw

N_CELLS, N_GENES = 216, 60
GENES = [f"CD{number}E" for number in range(N_GENES)]
IDS = [f"ENSG{number:011}" for number in range(N_GENES)]
_MEANS = np.random.default_rng(0).uniform(2, 6, N_GENES) * (1 + 3 * (np.arange(N_GENES) // 8 == np.c_[:3]))
_MEANS[2, 16:24] *= 1.5
ROLES = {
    "de": {"donor": "donor", "condition": "condition", "control": "control", "method": "pseudobulk"},
    "programs": {"donor": "donor", "condition": "condition", "control": "control"},
    "score": {},
    "panel": {"donor": "donor", "cell_type": "cell_type"},
    "deconvolve": {"donor": "donor", "cell_type": "cell_type"},
}
_QUICK = {"de": {"checks": False}, "programs": {"stability": False}}
_TABLES = {"de": "genes", "programs": "genes", "score": "scores", "panel": "genes", "deconvolve": "estimates"}
_NUMBERS = {
    "de": {"genes": ["log2fc", "log2fc_se", "pvalue"]},
    "programs": {"programs": ["weight", "padj"], "activity": ["pvalue"]},
    "score": {"scores": ["program_1"]},
    "panel": {"genes": ["selected", "statistic", "effect_size"]},
    "deconvolve": {"estimates": ["fraction", "ci_low", "ci_high"]},
}


def cells(**columns: object) -> ad.AnnData:
    """Three controls, then three cases, with 12 cells of three types. Columns have a value for each donor."""
    rng, donor, kind = np.random.default_rng(1), np.arange(N_CELLS) // 36, np.arange(N_CELLS) % 3
    counts = rng.poisson(_MEANS[kind] * rng.lognormal(0, 0.1, (6, N_GENES))[donor])
    columns = {"donor": list("abcdef"), "condition": np.repeat(["control", "case"], 3)} | columns
    obs = pd.DataFrame({name: pd.Series(values).array[donor] for name, values in columns.items()})
    obs["cell_type"] = np.array(["B", "Mono", "T"])[kind]
    obs.index = [f"cell{number}" for number in range(N_CELLS)]
    return ad.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=GENES))


def bulk() -> pd.DataFrame:
    """Four mixtures of the types."""
    rng = np.random.default_rng(2)
    counts = rng.poisson(200 * rng.dirichlet([4, 4, 4], 4) @ _MEANS).T
    return pd.DataFrame(counts, pd.Index(GENES, name="gene"), ["s1", "s2", "s3", "s4"])


@cache
def programs() -> gw.Programs:
    return gw.find_programs(cells(), donor="donor", stability=False)


@cache
def panel() -> gw.Panel:
    return gw.select_panel(cells(), **ROLES["panel"])


@dataclass(frozen=True)
class Outcome:
    """A run's tables and summary, or the message that refused it."""

    command: str
    tables: dict[str, pd.DataFrame]
    said: str

    @property
    def table(self) -> pd.DataFrame:
        return self.tables[_TABLES[self.command]]

    @property
    def numbers(self) -> np.ndarray:
        assert self.tables, self.said
        parts = (self.tables[name][columns] for name, columns in _NUMBERS[self.command].items())
        return np.concatenate([part.to_numpy(float).ravel() for part in parts])


def _table_names(command: str) -> set[str]:
    return {_TABLES[command], *_NUMBERS[command]}


def result_of(command: str, data: object, **options: object) -> object:
    """Call the library. `data` is the cells, or for `deconvolve` any reference."""
    options = _QUICK.get(command, {}) | ROLES[command] | options
    if command == "deconvolve":
        return gw.deconvolve(options.pop("bulk", bulk()), data, **options)
    calls = {"de": gw.differential_expression, "programs": gw.find_programs, "panel": gw.select_panel}
    return (calls.get(command) or programs().score)(data, **options)


def in_python(command: str, data: object, **options: object) -> Outcome:
    try:
        result = result_of(command, data, **options)
    except gw.InputError as error:
        return Outcome(command, {}, str(error))
    if command == "score":
        return Outcome(command, {"scores": result}, "\n".join(result.attrs["notes"]))
    return Outcome(command, {name: getattr(result, name) for name in _table_names(command)}, repr(result))


def _as_argument(name: str, value: object) -> object:
    if isinstance(value, ad.AnnData):
        value.copy().write_h5ad(path := f"{name}.h5ad", convert_strings_to_categoricals=True)
    elif isinstance(value, pd.DataFrame):
        value.to_csv(path := f"{name}.csv", index=not isinstance(value.index, pd.RangeIndex))
    elif isinstance(value, gw.Panel | gw.Programs):
        value.save(path := name, report=False)
    else:
        return value
    return path


def on_command_line(run, command: str, data: object, **options: object) -> Outcome:
    """The same through files in the working folder. `run` is the `command` fixture."""
    options, source = ROLES[command] | options, _as_argument("input", data)
    if command == "deconvolve":
        tables = options.pop("bulk", bulk())
        words = [
            *(tables if isinstance(tables, list) else [_as_argument("bulk", tables)]),
            "--reference",
            source,
        ]
    else:
        words = [_as_argument("model", programs()), source] if command == "score" else [source]
    for name, given in options.items():
        option = "--" + {"covariates": "covariate"}.get(name, name).replace("_", "-")
        for value in given if isinstance(given, list) else [given] * (given is not None):
            words += [option] if name == "unpaired" else [option, _as_argument(name, value)]
    words += {"de": ["--no-checks"], "programs": ["--no-stability"]}.get(command, [])
    finished = run(command, *words, *["--no-report"] * (command != "score"), "-o", "out")
    if finished.status:
        assert (finished.status, Path("out").exists()) == (2, False), finished.err
        return Outcome(command, {}, finished.err)
    tables = {name: pd.read_table(next(Path("out").glob(f"{name}.tsv*"))) for name in _table_names(command)}
    return Outcome(command, tables, finished.err)
