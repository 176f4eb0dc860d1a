"""Every setting of `programs` and of the autoencoder, with its default. This file imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from genewinnow.design.question import Question
from genewinnow.errors import InputError, option
from genewinnow.settings import (
    INPUT,
    RUNNING,
    SEED,
    UNPAIRED,
    WHERE,
    Option,
    described,
    documented,
    options_of,
    require,
    require_choices,
    require_whole,
    setting,
)

MOST_PROGRAMS = 40
MOST_DIMENSIONS = 500
MOST_FITTED_VALUES = 2_000_000_000  # cells × genes of the dense sample, 4 bytes each
_AS_IN_DE = {name: each.sentence for name, each in described(Question).items()}


def require_small_sample(n_cells: int, n_genes: int) -> None:
    """Refuse a dense sample that would not fit in memory."""
    if n_cells * n_genes > MOST_FITTED_VALUES:
        raise InputError(
            f"{n_cells:,} cells × {n_genes:,} genes pass the limit of {MOST_FITTED_VALUES:,} values in the "
            f"fit. Lower {option('fit_cells')} or {option('n_genes')}: all cells are still scored."
        )


@dataclass(frozen=True)
class ProgramColumns:
    """Which columns of the cell table play which part."""

    donor: str | None = setting(
        None, "The column of donors. Differences between them make no program.", "Cells"
    )
    batches: tuple[str, ...] = setting(
        (), "Columns of labels whose effects are removed.", "Cells", keyword="batch"
    )
    covariates: tuple[str, ...] = setting((), "Other columns whose effects are removed.", "Cells")
    condition: str | None = setting(None, "Compare the programs' activity by this column.", "Test")
    control: str | None = setting(
        None, "The reference level. By default it is guessed, and numbers are a slope.", "Test", "LEVEL"
    )
    case: str | None = setting(None, _AS_IN_DE["case"], "Test", "LEVEL")
    cell_type: str | None = setting(None, "Compare activity within each cell type of this column.", "Test")
    sample: str | None = setting(None, _AS_IN_DE["sample"], "Test")
    formula: str | None = setting(None, _AS_IN_DE["formula"], "Test", "TEXT")
    contrasts: tuple[str, ...] = setting((), _AS_IN_DE["contrasts"], "Test", "TEXT", keyword="contrast")
    unpaired: bool = setting(False, UNPAIRED, "Test")
    paired: bool = setting(False, _AS_IN_DE["paired"], "Test")
    exact_labels: bool = setting(False, _AS_IN_DE["exact_labels"], "Cells")
    where: tuple[str, ...] = setting((), WHERE, "Input", "COL=VALUE")
    show: tuple[str, ...] = setting((), "More columns to keep in the result, to colour the map.", "Cells")

    @property
    def named(self) -> tuple[str, ...]:
        """The columns whose values the result may hold. The page first groups cells by the first."""
        adjusted = (*self.covariates, *self.batches)
        names = (*self.show, self.cell_type, self.condition, *adjusted, self.donor, self.sample)
        return tuple(name for name in names if name is not None)

    @property
    def units(self) -> tuple[str, ...]:
        """The columns that a metadata table may have a row for each value of, the finer first."""
        return tuple(name for name in (self.sample, self.donor) if name is not None)

    def question(self) -> Question:
        """What is asked of the design."""
        roles = {name: value for name, value in vars(self).items() if name != "show"}
        if not self.condition and self.cell_type in (*self.covariates, *self.batches):
            roles["cell_type"] = None  # nothing is compared, so the column only adjusts the search
        return replace(Question(**roles), donor=self.donor or "", condition=self.condition or "")


@dataclass(frozen=True)
class ProgramSettings:
    """How programs are sought and listed."""

    k: int | None = setting(
        None, "Report at most this many programs. By default all with evidence.", "Programs"
    )
    fdr: float = setting(0.1, "The false discovery rate of each program's list.", "Programs")
    n_genes: int = setting(2000, "The variable genes to search. All genes are tested.", "Programs")
    fit_cells: int = setting(20_000, "The cells to fit on. All cells are scored.", "Programs")
    stability: bool = setting(True, "Search each half of the data anew, to see what comes back.", "Programs")
    autoencoder: bool = setting(
        False, "Also fit the boosting autoencoder, and seed the genes of the scores from it.", "Programs"
    )
    seed: int = setting(0, SEED, "Running")

    def __post_init__(self) -> None:
        if self.k is not None:
            require_whole(option("k"), self.k, 1)
        require(0 < self.fdr <= 0.5, option("fdr"), self.fdr, "above 0, and at most 0.5")
        require_whole(option("n_genes"), self.n_genes, 20, 10_000)
        require_whole(option("fit_cells"), self.fit_cells, 100)
        require_whole(option("seed"), self.seed, 0)


@documented()
@dataclass(frozen=True)
class BoostingSettings:
    """Componentwise boosting, which picks one gene at each step.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> gentle = gw.BoostingSettings(steps=50, rate=0.05)
    """

    steps: int = setting(20, "The steps for each target, and so the most genes that it can pick.")
    rate: float = setting(0.1, "The share ν of the picked gene's least-squares weight that a step adds.")
    repeat_factor: float = setting(0.9, "A picked gene's rate becomes 1 − (1 − ν) to this power.")
    carry_rates: bool = setting(False, "Carry the genes' rates from one target to the next.")
    ridge: float = setting(0.0, "The penalty on mandatory columns, as a share of their sums of squares.")

    def __post_init__(self) -> None:
        require_whole("steps", self.steps, 1, 10_000)
        require(0 < self.rate <= 1, "rate", self.rate, "above 0, and at most 1")
        require(self.repeat_factor > 0, "repeat_factor", self.repeat_factor, "above 0")
        require(self.ridge >= 0, "ridge", self.ridge, "0 or more")


@documented()
@dataclass(frozen=True)
class AutoencoderSettings:
    """The boosting autoencoder, with the published defaults.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> quick = gw.AutoencoderSettings(iterations=50, hidden=(32,))
    """

    iterations: int = setting(1000, "The rounds of boosting the encoder and training the decoder.")
    boosting: BoostingSettings = setting(
        BoostingSettings(steps=50), "How the encoder is boosted. By default in 50 steps."
    )
    target_step: float = setting(1.0, "How far down the loss's gradient the boosting targets lie.")
    disentangle: Literal["orthogonal", "correlation", "none"] = setting(
        "orthogonal", "How dimensions are kept from repeating one another."
    )
    orthogonal_share: float = setting(1.0, "How far the targets are made orthogonal, from 0 to 1.")
    correlation_penalty: float = setting(0.01, "The penalty on correlated dimensions, under 'correlation'.")
    hidden: tuple[int, ...] = setting(
        (64,), "The widths of the decoder's hidden layers. By default one of 64."
    )
    activation: Literal["tanh", "relu", "elu", "leaky_relu"] = setting(
        "tanh", "The function of the hidden layers."
    )
    split_softmax: bool = setting(False, "Decode a softmax over each dimension's two signs.")
    learning_rate: float = setting(1e-3, "The step size of the decoder's optimiser, AdamW.")
    weight_decay: float = setting(0.0, "The decay of the decoder's weights.")
    batch_size: int = setting(512, "The cells in each step of the decoder's training.")
    patience: int | None = setting(None, "Stop after this many iterations without a new lowest loss.")
    warm_passes: int = setting(0, "Passes of the decoder alone, on a warm start or transferred programs.")
    covariate_mode: Literal["both", "decoder", "encoder"] = setting(
        "both", "The part of the model that sees the covariates."
    )
    prior_mode: Literal["frozen", "anchored"] = setting(
        "frozen", "Whether transferred weights stay as given, or are boosted on from there."
    )
    trace: bool = setting(False, "Record the losses, gradients, list sizes and changes of each iteration.")
    seed: int = setting(0, SEED)

    def __post_init__(self) -> None:
        require_choices(self)
        require_whole("iterations", self.iterations, 1, 1_000_000)
        require_whole("warm_passes", self.warm_passes, 0, 1_000_000)
        require_whole("batch_size", self.batch_size, 1)
        require_whole("seed", self.seed, 0)
        require_whole("The number of hidden layers", len(self.hidden), 0, 10)
        for width in self.hidden:
            require_whole("A hidden layer's width", width, 1, 4096)
        if self.patience is not None:
            require_whole("patience", self.patience, 1)
        for name in ("target_step", "learning_rate"):
            require(getattr(self, name) > 0, name, getattr(self, name), "above 0")
        for name in ("correlation_penalty", "weight_decay"):
            require(getattr(self, name) >= 0, name, getattr(self, name), "0 or more")
        require(0 <= self.orthogonal_share <= 1, "orthogonal_share", self.orthogonal_share, "between 0 and 1")


OPTIONS = {
    **options_of(ProgramColumns, ProgramSettings),
    "gene_sets": Option(
        "Gene sets to test the lists for: GMT files or lists.", "Test", kind=Path, repeats=True
    ),
    **INPUT,
    **RUNNING,
}
