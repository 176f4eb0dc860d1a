"""Every setting of `de`, with its default. This file imports nothing heavy: `--help` reads it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from genewinnow.errors import InputError, not_found, plural
from genewinnow.settings import require, require_whole

METHODS = ("esvd", "published", "pseudobulk")
MOST_RANK = 200
MOST_TESTS = 30_000_000
FEWEST_CONTROLS = 5


@dataclass(frozen=True)
class CohortLimits:
    """The least that a cell type, a donor or a gene needs in order to be tested."""

    min_cells_per_donor: int = 3
    min_cells: int = 20
    min_cells_per_arm: int = 10
    min_donors: int = 3
    min_donors_per_arm: int = 2
    min_gene_count: float = 10  # `published` tests every gene with any count

    def __post_init__(self) -> None:
        require(self.min_donors_per_arm >= 2, "min_donors_per_arm", self.min_donors_per_arm, "2 or more")


@dataclass(frozen=True)
class FitSettings:
    """The low-rank Poisson fit. With `k` unset, the rank is chosen from the data, up to `max_auto_rank`."""

    k: int | None = None
    max_auto_rank: int = 30
    penalty: float = 0.1
    tolerance: float = 2e-5
    max_iterations: int = 300
    max_cells: int = 20_000

    def __post_init__(self) -> None:
        if self.k is not None:
            require_whole("-k", self.k, 1, MOST_RANK)
        require_whole("--max-cells", self.max_cells, 1)
        require_whole("max_auto_rank", self.max_auto_rank, 1, MOST_RANK)
        require_whole("max_iterations", self.max_iterations, 1, 1_000_000)
        require(0 < self.tolerance < math.inf, "--tolerance", self.tolerance, "above 0")
        require(0 < self.penalty < math.inf, "penalty", self.penalty, "above 0")


@dataclass(frozen=True)
class PosteriorSettings:
    """The dispersion and the posterior. Only the `published` test depends on them."""

    cap: float = 10
    covariates_as_library: bool = True
    intercept_as_library: bool = True
    min_library: float = 0.1
    max_expression: float | None = None  # twice the largest count, if unset
    pseudocount: float = 0
    stabilise: bool = True

    def __post_init__(self) -> None:
        require(self.cap > 0, "--cap", self.cap, "above 0, or inf")
        require(self.pseudocount >= 0, "pseudocount", self.pseudocount, "0 or more")


@dataclass(frozen=True)
class Settings:
    """How the question is answered."""

    method: str = "esvd"
    fdr: float = 0.05
    min_log2fc: float = 0
    shuffles: int | None = None  # see `n_shuffles`
    checks: bool = True
    seed: int = 0
    limits: CohortLimits = field(default_factory=CohortLimits)
    fit: FitSettings = field(default_factory=FitSettings)
    posterior: PosteriorSettings = field(default_factory=PosteriorSettings)
    control_genes: tuple[str, ...] | None = None  # as they were given

    @property
    def n_shuffles(self) -> int:
        """By default ten, or four without a fit: each then costs a fifth of the whole analysis."""
        usual = 4 if self.method == "pseudobulk" else 10
        if not self.checks or self.method == "published":
            return 0
        return usual if self.shuffles is None else self.shuffles

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise not_found(self.method, "a method (--method)", METHODS)
        require(0 < self.fdr < 1, "--fdr", self.fdr, "between 0 and 1")
        require(0 <= self.min_log2fc < math.inf, "--min-log2fc", self.min_log2fc, "0 or more")
        require_whole("--shuffles", self.shuffles or 0, 0, 1000)
        require_whole("--seed", self.seed, 0)
        if self.method == "published" and self.min_log2fc:
            raise InputError("The published test has no threshold. Drop --min-log2fc, or use --method esvd.")
        if self.control_genes is not None:
            self._check_controls(len(self.control_genes))

    def _check_controls(self, n_genes: int) -> None:
        if self.method == "published":
            raise InputError(
                "The published test takes sizes from all genes. Drop --control-genes, or use --method esvd."
            )
        if n_genes < FEWEST_CONTROLS:
            raise InputError(
                f"--control-genes names {plural(n_genes, 'gene')}, and sizes need {FEWEST_CONTROLS}. "
                "Give more genes that are known not to change."
            )


def method_for(method: str, summed: bool) -> str:
    """The method that runs. Summed rows have no cells to fit, which leaves the default its donor test."""
    if summed and method == "published":
        raise InputError(
            "--method published fits single cells, and --summed rows have none. Use the default method, or "
            "give the cells."
        )
    return "pseudobulk" if summed and method == Settings.method else method
