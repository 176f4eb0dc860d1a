"""Every setting of `panel` and `deconvolve`, with its default. This file imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass, field

from genewinnow.settings import require, require_choice, require_whole

TESTS = ("auto", "donors", "f", "welch", "likelihood-ratio", "location-scale", "permutation")
STRATEGIES = (
    "markers",
    "variance-ratio",
    "effect-size",
    "condition-number",
    "four-scores",
    "pareto",
    "information",
    "all-genes",
    "stable-pareto",
)
SEARCHES = ("information", "pareto", "stable-pareto")  # these use the model's own information
CRITERIA = ("A", "D", "E")
GENERATORS = ("elastic-net", "berm", "discriminant", "group-lasso")
SOLVERS = ("robust", "wls", "gls", "fgls", "ml", "sandwich")
UNITS = ("counts", "tpm")
MOST_TYPES, MOST_PANEL_GENES = 100, 5000


@dataclass(frozen=True)
class ReferenceColumns:
    """Which columns of the cell table play which part."""

    cell_type: str
    donor: str | None = None
    batches: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    where: tuple[str, ...] = ()


@dataclass(frozen=True)
class QualitySettings:
    """Tier (i). Cells are taken to have had their quality control, so their filters are off."""

    min_counts: float = 0
    min_genes: int = 0
    max_mitochondrial: float = 1
    depth_mads: float | None = None  # from the type's median log depth
    distance_mads: float | None = None  # above the type's median distance between cells
    min_cells_per_type: int = 10
    drop_mitochondrial: bool = True
    drop_ribosomal: bool = True
    drop_sex_linked: bool = True  # XIST and the Y chromosome
    drop_x_chromosome: bool = False
    min_gene_count: float = 10
    min_detection: float = 0  # in at least one type
    presence: float = 0  # in every type

    def __post_init__(self) -> None:
        for name in ("max_mitochondrial", "min_detection", "presence"):
            require(0 <= getattr(self, name) <= 1, name, getattr(self, name), "between 0 and 1")
        for name in ("min_counts", "min_genes", "min_gene_count"):
            require(getattr(self, name) >= 0, name, getattr(self, name), "0 or more")
        for name in ("depth_mads", "distance_mads"):
            require(
                getattr(self, name) is None or getattr(self, name) > 0, name, getattr(self, name), "above 0"
            )
        require_whole("min_cells_per_type", self.min_cells_per_type, 2)


@dataclass(frozen=True)
class SearchSettings:
    """The bulk samples that a panel is meant for, and how the searches and the validation run."""

    criterion: str = "A"
    platform_spread: float = 0.6  # standard deviation of the genes' log ratios of bulk to reference
    bulk_cells: float = 10_000  # in one sample
    network: bool = False  # propose the genes whose correlations differ between types
    cover: int = 0  # genes wanted from each gene set
    generator: str = "elastic-net"
    resamples: int = 20
    population: int = 60
    generations: int = 50
    folds: int = 4

    @property
    def sees_covariance(self) -> bool:
        """Whether the variation between cells can show in a sample, beside the platform's error."""
        return self.bulk_cells * self.platform_spread**2 <= 100

    def __post_init__(self) -> None:
        require_choice("--criterion", self.criterion, CRITERIA)
        require_choice("generator", self.generator, GENERATORS)
        require(0 <= self.platform_spread <= 3, "--platform-spread", self.platform_spread, "between 0 and 3")
        require(1 <= self.bulk_cells <= 1e12, "--bulk-cells", self.bulk_cells, "between 1 and 1e12")
        require_whole("--cover", self.cover, 0)
        require_whole("resamples", self.resamples, 2, 1000)
        require_whole("population", self.population, 8, 2000)
        require_whole("generations", self.generations, 1, 10_000)
        require_whole("folds", self.folds, 3, 20)


@dataclass(frozen=True)
class PanelSettings:
    """Tier (ii), and the choice of the panel."""

    strategy: str = "markers"
    size: int | None = None  # see `size_for`
    test: str = "auto"
    fdr: float = 0.05
    permutations: int = 499
    cells_per_type: int = 500  # for covariances, influence, and the tests that refit
    seed: int = 0
    quality: QualitySettings = field(default_factory=QualitySettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    auto_size: bool = False  # cross-validation chooses `size`

    @property
    def uses_lineage(self) -> bool:
        """Whether a tree bears on the choice. A determinant ranks panels alike, however types are summed."""
        if self.strategy == "information":
            return self.search.criterion != "D"
        return self.strategy in ("markers", "condition-number")

    def size_for(self, n_types: int) -> int:
        """The number of genes wanted."""
        return self.size or min(max(600, 60 * n_types), MOST_PANEL_GENES)

    def __post_init__(self) -> None:
        require_choice("--strategy", self.strategy, STRATEGIES)
        require_choice("--test", self.test, TESTS)
        require(0 < self.fdr <= 1, "--fdr", self.fdr, "above 0, and at most 1")
        if self.size is not None:
            require_whole("--size", self.size, 2, MOST_PANEL_GENES)
        require_whole("permutations", self.permutations, 19, 9999)
        require(isinstance(self.quality, QualitySettings), "quality", self.quality, "a QualitySettings")
        require(isinstance(self.search, SearchSettings), "search", self.search, "a SearchSettings")
        require_whole("cells_per_type", self.cells_per_type, 10)
        require_whole("--seed", self.seed, 0)


@dataclass(frozen=True)
class MixtureSettings:
    """How bulk samples are fitted."""

    units: str | None = None  # told from the values if unset
    solver: str = "robust"
    unknown: bool = True
    range_filter: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("--solver", self.solver, SOLVERS)
        if self.units is not None:
            require_choice("--units", self.units, UNITS)
        require_whole("--seed", self.seed, 0)


@dataclass(frozen=True)
class StudySettings:
    """The screening study's design. Each run's random stream follows from the seed and its place in it."""

    replicates: int = 8
    cells_per_type: tuple[int, ...] = (120, 600)  # fewer and more than the genes
    discordant_shares: tuple[float, ...] = (0.0, 0.3)
    gene_scale: int = 20  # a 25th of the genes
    panel_size: int = 120
    bulk_cells: int = 100
    seed: int = 0

    @classmethod
    def quick(cls, seed: int = 0) -> StudySettings:
        """A small design that shows the study's shape in seconds. It answers nothing."""
        return cls(2, (60,), (0.0,), gene_scale=4, panel_size=24, seed=seed)

    def __post_init__(self) -> None:
        require_whole("--replicates", self.replicates, 2, 10_000)
        require_whole("--seed", self.seed, 0)
        for name, lowest, highest in (
            ("gene_scale", 2, 80),
            ("panel_size", 8, 2000),
            ("bulk_cells", 10, 10_000),
        ):
            require_whole(name, getattr(self, name), lowest, highest)
        cells, shares = self.cells_per_type, self.discordant_shares
        holds = bool(cells) and all(20 <= number <= 20_000 for number in cells)
        require(holds, "cells_per_type", cells, "numbers from 20 to 20,000")
        holds = bool(shares) and all(0 <= share < 1 for share in shares)
        require(holds, "discordant_shares", shares, "shares from 0 to below 1")
