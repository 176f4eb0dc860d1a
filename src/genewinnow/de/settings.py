"""Every setting of `de`, with its default. This file imports nothing heavy: `--help` reads it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from genewinnow.design.limits import Minimums
from genewinnow.design.question import Question
from genewinnow.errors import InputError, option, plural
from genewinnow.settings import (
    INPUT,
    RUNNING,
    SEED,
    Method,
    Option,
    documented,
    options_of,
    require,
    require_choices,
    require_whole,
    setting,
)

MethodName = Literal["esvd", "published", "pseudobulk"]
_METHODS = (
    Method(
        "esvd",
        "genewinnow.de.donor_test:donor_test",
        "tests donors with the help of a low-rank fit to the cells",
        needs=("cells",),
        citation="Lin et al. 2024",
    ),
    Method(
        "published",
        "genewinnow.de.published:published_test",
        "is eSVD2's own test, which does not hold its FDR",
        needs=("cells", "two unpaired groups"),
        citation="Lin et al. 2024",
        refuses=("min_log2fc", "control_genes", "shuffles"),
    ),
    Method(
        "pseudobulk",
        "genewinnow.de.donor_test:donor_test",
        "tests donors with no fit, and is the fastest",
    ),
)
METHODS = {method.name: method for method in _METHODS}
MOST_RANK = 200
MOST_TESTS = 30_000_000
FEWEST_CONTROLS = 5


@documented()
@dataclass(frozen=True)
class CohortLimits(Minimums):
    """The least that a cell type, a donor or a gene needs in order to be tested.

    Give it to `differential_expression` as `limits=`.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> limits = gw.CohortLimits(min_cells_per_donor=10)
    """

    min_gene_count: float = setting(
        10,
        "The counts that a gene needs in a type, in molecules if reads are amplified. 'published' takes any.",
    )

    def __post_init__(self) -> None:
        require(self.min_donors_per_arm >= 2, "min_donors_per_arm", self.min_donors_per_arm, "2 or more")


@documented()
@dataclass(frozen=True)
class FitSettings:
    """The low-rank Poisson fit to the cells.

    Give it to `differential_expression` as `fit=`. A keyword of the same name overrules it.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> fit = gw.FitSettings(k=10, penalty=0.5)
    """

    k: int | None = setting(None, "The rank of the fit. By default it is chosen from the data.", "Fit")
    max_auto_rank: int = setting(30, "The highest rank that is chosen from the data.")
    penalty: float = setting(0.1, "The ridge penalty on the fit's factors.")
    tolerance: float | None = setting(
        None,
        "Stop the fit once a step lowers its loss by less than this share. By default it stops once steps "
        "mostly fit noise, or at 2e-5 for 'published'.",
        "Fit",
    )
    max_iterations: int = setting(300, "Stop the fit after this many steps.")
    max_cells: int = setting(20_000, "Fit on at most this many cells of a type. All are tested.", "Fit")

    def __post_init__(self) -> None:
        if self.k is not None:
            require_whole(option("k"), self.k, 1, MOST_RANK)
        require_whole(option("max_cells"), self.max_cells, 1)
        require_whole("max_auto_rank", self.max_auto_rank, 1, MOST_RANK)
        require_whole("max_iterations", self.max_iterations, 1, 1_000_000)
        if self.tolerance is not None:
            require(0 < self.tolerance < math.inf, option("tolerance"), self.tolerance, "above 0")
        require(0 < self.penalty < math.inf, "penalty", self.penalty, "above 0")


@documented()
@dataclass(frozen=True)
class PosteriorSettings:
    """The dispersion and each cell's posterior. Only the 'published' test depends on them.

    Give it to `differential_expression` as `posterior=`. The keyword `cap=` overrules it.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> posterior = gw.PosteriorSettings(cap=float("inf"), pseudocount=1)
    """

    cap: float = setting(
        10, "The largest Gamma rate, in median libraries. It moves only the published test.", "Fit", "X|inf"
    )
    covariates_as_library: bool = setting(True, "Count the covariates' effects as part of the library size.")
    intercept_as_library: bool = setting(True, "Count each gene's intercept as part of the library size.")
    min_library: float = setting(0.1, "Smaller library sizes are raised to this.")
    max_expression: float | None = setting(
        None, "The ceiling of fitted expression. By default twice the largest count."
    )
    pseudocount: float = setting(0, "This is added to every count.")
    stabilise: bool = setting(True, "Divide the genes' rates by their geometric mean, if that is above 1.")

    def __post_init__(self) -> None:
        require(self.cap > 0, option("cap"), self.cap, "above 0, or inf")
        require(self.pseudocount >= 0, "pseudocount", self.pseudocount, "0 or more")


@dataclass(frozen=True)
class Settings:
    """How the question is answered."""

    method: MethodName = setting(
        "esvd", "; ".join(f"'{each.name}' {each.sentence}" for each in _METHODS) + ".", "Test"
    )
    fdr: float = setting(0.05, "The false discovery rate of the calls.", "Test")
    min_log2fc: float = setting(0, "Test against this log2 fold change in place of zero.", "Test")
    shuffles: int | None = setting(
        None, "Reruns on shuffled labels. By default 10, or 4 for 'pseudobulk'.", "Test"
    )
    checks: bool = setting(True, "Run the shuffles and the other checks of the result.", "Test")
    seed: int = setting(0, SEED, "Running")
    limits: CohortLimits = setting(CohortLimits(), "The least that a cell type, a donor or a gene needs.")
    fit: FitSettings = setting(FitSettings(), "The rarely changed settings of the fit.")
    posterior: PosteriorSettings = setting(
        PosteriorSettings(), "The rarely changed settings of the published test."
    )
    control_genes: tuple[str, ...] | None = setting(
        None,
        "Genes that are known not to change. Samples' sizes then come from these alone.",
        "Test",
        kind=Path,
    )

    @property
    def fits_cells(self) -> bool:
        return "cells" in METHODS[self.method].needs

    @property
    def as_published(self) -> bool:
        """Whether every stage keeps to eSVD2's choices, so that its numbers are reproduced."""
        return self.method == "published"

    @property
    def n_shuffles(self) -> int:
        """By default ten, or four without a fit: each then costs a fifth of the whole analysis."""
        if not self.checks or "shuffles" in METHODS[self.method].refuses:
            return 0
        usual = 10 if self.fits_cells else 4
        return usual if self.shuffles is None else self.shuffles

    def __post_init__(self) -> None:
        require_choices(self)
        require(0 < self.fdr < 1, option("fdr"), self.fdr, "between 0 and 1")
        require(0 <= self.min_log2fc < math.inf, option("min_log2fc"), self.min_log2fc, "0 or more")
        require_whole(option("shuffles"), self.shuffles or 0, 0, 1000)
        require_whole(option("seed"), self.seed, 0)
        if self.min_log2fc:
            self._require_taken("min_log2fc", "has no threshold")
        if self.control_genes is not None:
            self._require_taken("control_genes", "takes sizes from all genes")
            if len(self.control_genes) < FEWEST_CONTROLS:
                raise InputError(
                    f"{option('control_genes')} names {plural(len(self.control_genes), 'gene')}, and sizes "
                    f"need {FEWEST_CONTROLS}. Give more genes that are known not to change."
                )

    def _require_taken(self, name: str, why_not: str) -> None:
        if name in METHODS[self.method].refuses:
            raise InputError(
                f"The {self.method} test {why_not}. Drop {option(name)}, or use {option('method', 'esvd')}."
            )


def method_for(method: MethodName, summed: bool) -> MethodName:
    """The method that runs. Summed rows have no cells to fit, which leaves the default its donor test."""
    if not summed:
        return method
    if method == Settings.method:
        return "pseudobulk"
    if method in METHODS and "cells" in METHODS[method].needs:
        raise InputError(
            f"{option('method', method)} fits single cells, and {option('summed', True)} rows have none. "
            "Use the default method, or give the cells."
        )
    return method


OPTIONS = {
    **options_of(Question, Settings, FitSettings, PosteriorSettings),
    "gene_sets": Option("Gene sets to mark and test: GMT, tables or lists.", "Test", kind=Path, repeats=True),
    **INPUT,
    **RUNNING,
}
