"""Every setting of `programs` and of the autoencoder, with its default. This file imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass

from genewinnow.errors import InputError
from genewinnow.settings import require, require_choice, require_whole

MOST_PROGRAMS, MOST_DIMENSIONS = 40, 500
MOST_FITTED_VALUES = 2_000_000_000  # cells × genes of the dense sample, 4 bytes each
ACTIVATIONS = ("tanh", "relu", "elu", "leaky_relu")
DISENTANGLING = ("orthogonal", "correlation", "none")
COVARIATE_MODES = ("both", "decoder", "encoder")
PRIOR_MODES = ("frozen", "anchored")


def require_small_sample(n_cells: int, n_genes: int) -> None:
    """Refuse a dense sample that would not fit in memory."""
    if n_cells * n_genes > MOST_FITTED_VALUES:
        raise InputError(
            f"{n_cells:,} cells × {n_genes:,} genes pass the limit of {MOST_FITTED_VALUES:,} values in the "
            "fit. Lower --fit-cells or --n-genes: all cells are still scored."
        )


@dataclass(frozen=True)
class ProgramColumns:
    """Which columns of the cell table play which part."""

    donor: str | None = None
    batches: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    condition: str | None = None
    control: str | None = None
    unpaired: bool = False
    where: tuple[str, ...] = ()
    show: tuple[str, ...] = ()

    @property
    def named(self) -> tuple[str, ...]:
        """The columns whose values the result may hold. The page first groups cells by the first."""
        names = (*self.show, self.condition, *self.covariates, *self.batches, self.donor)
        return tuple(name for name in names if name is not None)


@dataclass(frozen=True)
class ProgramSettings:
    """The default run. `k` is an upper limit: programs without evidence are never listed."""

    k: int | None = None
    fdr: float = 0.1
    n_genes: int = 2000  # searched for programs; all are tested
    fit_cells: int = 20_000
    stability: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if self.k is not None:
            require_whole("-k", self.k, 1)
        require(0 < self.fdr <= 0.5, "--fdr", self.fdr, "above 0, and at most 0.5")
        require_whole("--n-genes", self.n_genes, 20, 10_000)
        require_whole("--fit-cells", self.fit_cells, 100)
        require_whole("--seed", self.seed, 0)


@dataclass(frozen=True)
class BoostingSettings:
    """Componentwise boosting. A picked gene's rate ν becomes 1 − (1 − ν)^`repeat_factor`."""

    steps: int = 20
    rate: float = 0.1
    repeat_factor: float = 0.9
    carry_rates: bool = False  # from one target to the next
    ridge: float = 0.0  # on mandatory columns, as a share of their sums of squares

    def __post_init__(self) -> None:
        require_whole("steps", self.steps, 1, 10_000)
        require(0 < self.rate <= 1, "rate", self.rate, "above 0, and at most 1")
        require(self.repeat_factor > 0, "repeat_factor", self.repeat_factor, "above 0")
        require(self.ridge >= 0, "ridge", self.ridge, "0 or more")


@dataclass(frozen=True)
class AutoencoderSettings:
    """The boosting autoencoder, with the published defaults."""

    iterations: int = 1000
    boosting: BoostingSettings = BoostingSettings(steps=50)
    target_step: float = 1.0
    disentangle: str = "orthogonal"
    orthogonal_share: float = 1.0
    correlation_penalty: float = 0.01
    hidden: tuple[int, ...] = (64,)
    activation: str = "tanh"
    split_softmax: bool = False
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int = 512
    patience: int | None = None  # stop after this many iterations without a new lowest loss
    warm_passes: int = 0  # of the decoder alone, on a warm start or on transferred programs
    covariate_mode: str = "both"
    prior_mode: str = "frozen"
    trace: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("disentangle", self.disentangle, DISENTANGLING)
        require_choice("activation", self.activation, ACTIVATIONS)
        require_choice("covariate_mode", self.covariate_mode, COVARIATE_MODES)
        require_choice("prior_mode", self.prior_mode, PRIOR_MODES)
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
