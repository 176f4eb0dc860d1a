"""Every setting of `proportions`. This file imports nothing heavy: `--help` reads it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from genewinnow.design.limits import Minimums
from genewinnow.design.question import Question
from genewinnow.errors import option
from genewinnow.settings import INPUT, RUNNING, Option, options_of, require, setting

LIMITS = Minimums(min_cells_per_donor=10)  # a sample's cells of all types; `min_cells` is also a type's
FEWEST_DONORS = 2  # that have a type


@dataclass(frozen=True)
class Settings:
    """How the question is answered."""

    reference_type: str | None = setting(
        None,
        "A cell type that is known not to change. By default, changes are relative to the steady types.",
        "Test",
        "NAME",
    )
    fdr: float = setting(0.05, "The false discovery rate of the calls.", "Test")

    def __post_init__(self) -> None:
        require(0 < self.fdr < 1, option("fdr"), self.fdr, "between 0 and 1")


_DESIGN = options_of(Question)
_OWN_WORDS = {
    "cell_type": "The column of cell types.",
    "summed": "Each row holds the number of cells in its column n_cells. By default this is recognised.",
}
_UNUSED = "Taken as by every analysis. This one"
OPTIONS = {
    **_DESIGN,
    **{name: replace(_DESIGN[name], sentence=sentence) for name, sentence in _OWN_WORDS.items()},
    **options_of(Settings),
    "type_columns": Option(
        "For a table of samples × types, the columns that count cells. '*' stands for any text.",
        "Input",
        repeats=True,
    ),
    "metadata": INPUT["metadata"],
    "layer": replace(INPUT["layer"], sentence=f"{_UNUSED} uses no counts."),
    "seed": Option(f"{_UNUSED} makes no random choice.", "Running", kind=int, default=0),
    **RUNNING,
    "scheduler": replace(RUNNING["scheduler"], sentence=f"{_UNUSED} needs no cluster, and starts none."),
}
