"""Every setting of `panel` and `deconvolve`, with its default. This file imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar, get_args

from genewinnow.design.question import Question
from genewinnow.errors import option
from genewinnow.settings import (
    INPUT,
    RUNNING,
    SEED,
    WHERE,
    Method,
    Option,
    documented,
    options_of,
    require,
    require_choices,
    require_whole,
    setting,
)

TestName = Literal["auto", "donors", "f", "welch", "likelihood-ratio", "location-scale", "permutation"]
StrategyName = Literal[
    "markers",
    "variance-ratio",
    "effect-size",
    "condition-number",
    "four-scores",
    "pareto",
    "information",
    "all-genes",
    "stable-pareto",
]
GeneratorName = Literal["elastic-net", "berm", "discriminant", "group-lasso"]
SolverName = Literal["robust", "wls", "gls", "fgls", "ml", "sandwich"]
TESTS = get_args(TestName)
STRATEGIES = get_args(StrategyName)
GENERATORS = get_args(GeneratorName)
SOLVERS = get_args(SolverName)
MOST_TYPES = 100
_DESIGN = options_of(Question)
MOST_PANEL_GENES = 5000


@dataclass(frozen=True)
class GeneTest(Method):
    """A test of whether a gene differs between types. With `is_backed`, a deviance test must agree."""

    is_backed: bool = True


@dataclass(frozen=True)
class Strategy(Method):
    """A way to choose a panel. It accepts a tree even if it `refuses` to aim at the lineages."""

    uses_gate: bool = True  # it chooses among the genes that differ between types
    uses_links: bool = False  # correlations alone can earn a gene its place

    @property
    def is_search(self) -> bool:
        """Whether it goes by the model's own information."""
        return "criterion" not in self.refuses


@dataclass(frozen=True)
class Solver(Method):
    """A way to fit each sample. The switches are those of DeCovarT's normal model."""

    is_diagonal: bool = False  # it weighs by the genes' variances alone
    reweighs: bool = True  # the weights follow the estimate
    learns_from_covariance: bool = False
    has_sandwich_errors: bool = False


_Record = TypeVar("_Record", bound=Method)


def _by_name(*methods: _Record) -> dict[str, _Record]:
    return {method.name: method for method in methods}


_SCREEN = "genewinnow.bulk.panel.screen"
_RESIDUALS = "negative binomial Pearson residuals"
DONOR_TEST = GeneTest(
    "donors",
    f"{_SCREEN}:by_donors",
    "a moderated joint test in a log-linear model fitted by penalised quasi-likelihood",
    needs=("donors",),
    citation="Breslow and Clayton 1993",
)
F_TEST = GeneTest("f", f"{_SCREEN}:by_f", f"an F-test on {_RESIDUALS}")
TEST_METHODS = _by_name(
    DONOR_TEST,
    F_TEST,
    GeneTest("welch", f"{_SCREEN}:by_welch", f"a Welch-type test on {_RESIDUALS}"),
    GeneTest(
        "likelihood-ratio",
        f"{_SCREEN}:by_likelihood_ratio",
        "a negative binomial likelihood ratio test",
        needs=("sampled cells",),
        refuses=("batch", "covariates"),
    ),
    GeneTest(
        "location-scale",
        f"{_SCREEN}:by_location_and_scale",
        "a negative binomial test of both mean and dispersion",
        needs=("sampled cells",),
        refuses=("batch", "covariates"),
        is_backed=False,
    ),
    GeneTest(
        "permutation",
        f"{_SCREEN}:by_permutation",
        f"{{permutations:,}} permutations of {_RESIDUALS}",
        needs=("sampled cells",),
        citation="Freedman and Lane 1983",
        is_backed=False,
    ),
)

_CHOOSE = "genewinnow.bulk.search.strategies"
_OF_SEARCHES = ("seed_genes", "network", "criterion", "generator")
MARKERS = Strategy(
    "markers",
    f"{_CHOOSE}:markers",
    "letting each type in turn take its best remaining marker, by its log ratio to the mean of the other "
    "types less one standard error",
    refuses=_OF_SEARCHES,
)
STRATEGY_METHODS = _by_name(
    MARKERS,
    Strategy(
        "variance-ratio",
        f"{_CHOOSE}:variance_ratio",
        "the ratio of the sums of squares between and within types, whatever the test said",
        refuses=(*_OF_SEARCHES, "lineage"),
        uses_gate=False,
    ),
    Strategy(
        "effect-size",
        f"{_CHOOSE}:effect_size",
        "effect size, the variation between types over that within them",
        refuses=(*_OF_SEARCHES, "lineage"),
    ),
    Strategy(
        "condition-number",
        f"{_CHOOSE}:condition_number",
        "taking the list of one-versus-rest markers with the smallest condition number",
        refuses=_OF_SEARCHES,
    ),
    Strategy(
        "four-scores",
        f"{_CHOOSE}:four_scores",
        "uniting four scores: contrasts between types, a sparse classifier, the Jeffreys divergence and the "
        "overlap",
        refuses=("criterion", "lineage"),
    ),
    Strategy(
        "pareto",
        f"{_CHOOSE}:pareto",
        "NSGA-II on the condition number and the types' overlap, and then by Fisher information",
        refuses=("generator", "lineage"),
    ),
    Strategy(
        "information",
        f"{_CHOOSE}:information",
        "greedy and exchange search on the Fisher information of the fractions",
        refuses=("generator",),
        uses_links=True,
    ),
    Strategy(
        "all-genes",
        f"{_CHOOSE}:all_genes",
        "keeping every gene that passed the filters",
        refuses=(*_OF_SEARCHES, "lineage", "size"),
        uses_gate=False,
    ),
    Strategy(
        "stable-pareto",
        f"{_CHOOSE}:stable_pareto",
        "NSGA-II on the condition number and the types' overlap within a shortlist, and then by Fisher "
        "information",
        refuses=("lineage",),
    ),
)

_PROPOSE = "genewinnow.bulk.search.union"
GENERATOR_METHODS = _by_name(
    Method("elastic-net", f"{_PROPOSE}:elastic_net", "a multinomial elastic net"),
    Method("berm", f"{_PROPOSE}:berm", "an elastic net refitted on the genes that a bootstrap keeps"),
    Method("discriminant", f"{_PROPOSE}:discriminant", "penalised discriminant analysis"),
    Method("group-lasso", f"{_PROPOSE}:group_lasso", "a group lasso", needs=("gene sets",)),
)

_normal = partial(
    Solver,
    function="genewinnow.bulk.mixture.fit:fit_normally",
    needs=("covariances",),
    citation="Chassagnol, DeCovarT",
)
ROBUST = Solver(
    "robust",
    "genewinnow.bulk.mixture.fit:fit_robustly",
    "Student-t regression of its log values on the log of the mixed profiles",
)
SOLVER_METHODS = _by_name(
    ROBUST,
    _normal("wls", sentence="weighted least squares, with the covariance's diagonal", is_diagonal=True),
    _normal(
        "gls",
        sentence="generalised least squares, with the covariance at a fixed starting composition",
        reweighs=False,
    ),
    _normal("fgls", sentence="feasible generalised least squares, with the covariance at the estimate"),
    _normal("ml", sentence="maximum likelihood", learns_from_covariance=True),
    _normal(
        "sandwich",
        sentence="weighted least squares, with a sandwich estimate of the errors",
        is_diagonal=True,
        has_sandwich_errors=True,
    ),
)


@dataclass(frozen=True)
class ReferenceColumns:
    """Which columns of the cell table play which part."""

    cell_type: str
    donor: str | None = setting(
        None, "The column of donors, who are then the test's replicates.", "Reference"
    )
    batches: tuple[str, ...] = setting(
        (), "Columns of labels to adjust the screen for.", "Reference", keyword="batch"
    )
    covariates: tuple[str, ...] = setting((), "Other columns to adjust the screen for.", "Reference")
    where: tuple[str, ...] = setting((), WHERE, "Input", "COL=VALUE")
    exact_labels: bool = setting(False, _DESIGN["exact_labels"].sentence, "Reference")


@documented()
@dataclass(frozen=True)
class QualitySettings:
    """The filters of a reference's cells and genes.

    Cells are taken to have had their quality control, so their filters are off. Give it to
    `select_panel` as `quality=`. That call's own keywords overrule it.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> quality = gw.QualitySettings(min_genes=200, max_mitochondrial=0.1)
    """

    min_counts: float = setting(0, "Drop cells with fewer counts.", "Filters", "N")
    min_genes: int = setting(0, "Drop cells with fewer genes.", "Filters")
    max_mitochondrial: float = setting(
        1, "Drop cells with a larger share of mitochondrial counts.", "Filters"
    )
    depth_mads: float | None = setting(None, "Drop cells this many MADs from their type's median log depth.")
    distance_mads: float | None = setting(
        None, "Drop cells this many MADs above their type's median distance between cells."
    )
    min_cells_per_type: int = setting(10, "Drop types with fewer cells.")
    drop_mitochondrial: bool = setting(True, "Drop mitochondrial genes.")
    drop_ribosomal: bool = setting(True, "Drop ribosomal protein genes.")
    drop_sex_linked: bool = setting(True, "Drop XIST and the genes of the Y chromosome.")
    drop_x_chromosome: bool = setting(False, "Drop the genes of the X chromosome.", "Filters")
    min_gene_count: float = setting(10, "Drop genes with fewer counts.")
    min_detection: float = setting(0, "A gene must be seen in this share of some type's cells.", "Filters")
    presence: float = setting(0, "A gene must be seen in this share of every type's cells.", "Filters")
    protein_coding: bool = setting(False, "Keep only protein-coding genes, by their biotypes.", "Filters")
    max_cpm: float | None = setting(
        None, "Drop genes above this many counts per million in any type.", "Filters", kind=float
    )

    def __post_init__(self) -> None:
        for name in ("max_mitochondrial", "min_detection", "presence"):
            require(0 <= getattr(self, name) <= 1, option(name), getattr(self, name), "between 0 and 1")
        for name in ("min_counts", "min_genes"):
            require(getattr(self, name) >= 0, option(name), getattr(self, name), "0 or more")
        require(self.min_gene_count >= 0, "min_gene_count", self.min_gene_count, "0 or more")
        for name in ("depth_mads", "distance_mads"):
            mads = getattr(self, name)
            require(mads is None or mads > 0, name, mads, "above 0")
        require(self.max_cpm is None or self.max_cpm > 0, option("max_cpm"), self.max_cpm, "above 0")
        require_whole("min_cells_per_type", self.min_cells_per_type, 2)


@documented()
@dataclass(frozen=True)
class SearchSettings:
    """The bulk samples that a panel is meant for, and how the searches and the validation run.

    Give it to `select_panel` as `search=`. A keyword of the same name overrules it.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> search = gw.SearchSettings(generator="berm", folds=5)
    """

    criterion: Literal["A", "D", "E"] = setting(
        "A", "Seek the least mean variance (A), volume (D) or worst variance (E).", "Search"
    )
    platform_spread: float = setting(
        0.6, "The expected spread of the genes' log ratios of bulk to reference.", "Search"
    )
    bulk_cells: float = setting(10_000, "The cells in one bulk sample.", "Search", "N")
    network: bool = setting(False, "Propose the genes whose correlations differ between types.", "Search")
    cover: int = setting(0, "Try for this many genes of each gene set.", "Knowledge")
    generator: GeneratorName = setting("elastic-net", "The sparse classifier that proposes genes.")
    resamples: int = setting(20, "The resamples that the classifier is fitted on.")
    population: int = setting(60, "The panels in each generation of a Pareto search.")
    generations: int = setting(50, "The generations of a Pareto search.")
    folds: int = setting(4, "The folds of the cross-validation.")

    @property
    def sees_covariance(self) -> bool:
        """Whether the variation between cells can show in a sample. Correlations outlast any platform."""
        return self.bulk_cells <= 1000 or self.bulk_cells * self.platform_spread**2 <= 100

    def __post_init__(self) -> None:
        require_choices(self)
        require(
            0 <= self.platform_spread <= 3, option("platform_spread"), self.platform_spread, "between 0 and 3"
        )
        require(1 <= self.bulk_cells <= 1e12, option("bulk_cells"), self.bulk_cells, "between 1 and 1e12")
        require_whole(option("cover"), self.cover, 0)
        require_whole("resamples", self.resamples, 2, 1000)
        require_whole("population", self.population, 8, 2000)
        require_whole("generations", self.generations, 1, 10_000)
        require_whole("folds", self.folds, 3, 20)


@dataclass(frozen=True)
class PanelSettings:
    """The test of each gene, and the choice of the panel."""

    strategy: StrategyName = setting("markers", "How the genes are chosen.", "Panel")
    size: int | None = setting(
        None,
        "The genes to choose, or 'auto' to cross-validate. By default 60 a type, and 600 or more.",
        "Panel",
        "N|auto",
        kind=lambda text: int(text) if text.isdecimal() else text,
    )
    test: TestName = setting("auto", "The test of whether a gene differs between types.", "Panel")
    fdr: float = setting(0.05, "The false discovery rate at which genes pass that test.", "Panel")
    permutations: int = setting(499, "The permutations of the 'permutation' test.")
    cells_per_type: int = setting(500, "The cells drawn for covariances, influence and the tests that refit.")
    seed: int = setting(0, SEED, "Running")
    quality: QualitySettings = setting(QualitySettings(), "All the filters of cells and genes.")
    search: SearchSettings = setting(SearchSettings(), "All the settings of the searches.")
    auto_size: bool = setting(False, "Cross-validation chooses the size.")

    @property
    def method(self) -> Strategy:
        """The strategy's record."""
        return STRATEGY_METHODS[self.strategy]

    @property
    def uses_lineage(self) -> bool:
        """Whether a tree bears on the choice. A determinant ranks panels alike, however types are summed."""
        is_determinant = self.method.is_search and self.search.criterion == "D"
        return "lineage" not in self.method.refuses and not is_determinant

    def size_for(self, n_types: int) -> int:
        """The number of genes wanted."""
        return self.size or min(max(600, 60 * n_types), MOST_PANEL_GENES)

    def __post_init__(self) -> None:
        require_choices(self)
        require(0 < self.fdr <= 1, option("fdr"), self.fdr, "above 0, and at most 1")
        if self.size is not None:
            require(
                not isinstance(self.size, str), option("size"), repr(self.size), "a whole number, or auto"
            )
            require_whole(option("size"), self.size, 2, MOST_PANEL_GENES)
        require_whole("permutations", self.permutations, 19, 9999)
        require(isinstance(self.quality, QualitySettings), "quality", self.quality, "a QualitySettings")
        require(isinstance(self.search, SearchSettings), "search", self.search, "a SearchSettings")
        require_whole("cells_per_type", self.cells_per_type, 10)
        require_whole(option("seed"), self.seed, 0)


@dataclass(frozen=True)
class MixtureSettings:
    """How bulk samples are fitted."""

    units: Literal["counts", "tpm"] | None = setting(
        None, "The bulk's units. By default they are told from the values.", "Fit"
    )
    solver: SolverName = setting("robust", "How the fractions are fitted.", "Fit")
    unknown: bool = setting(True, "Allow for a cell type that the reference lacks.", "Fit")
    range_filter: bool = setting(False, "Drop genes whose bulk values lie outside the types' range.", "Fit")
    seed: int = setting(0, SEED, "Running")

    @property
    def method(self) -> Solver:
        """The solver's record."""
        return SOLVER_METHODS[self.solver]

    def __post_init__(self) -> None:
        require_choices(self)
        require_whole(option("seed"), self.seed, 0)


PANEL_OPTIONS = {
    "cell_type": Option("The column of cell types.", "Reference"),
    **options_of(ReferenceColumns, PanelSettings, SearchSettings, QualitySettings),
    "genes": Option("Make a panel of exactly these genes.", "Panel", kind=Path),
    "include": Option("Genes that must be in the panel.", "Knowledge", kind=Path),
    "exclude": Option("Genes that must not be in the panel.", "Knowledge", kind=Path),
    "seed_genes": Option("Include these genes, and propose their neighbours.", "Knowledge", kind=Path),
    "gene_sets": Option(
        "Gene sets to annotate with: GMT files or lists.", "Knowledge", kind=Path, repeats=True
    ),
    "lineage": Option("Each cell type's parent, in a table with a header.", "Knowledge", "TABLE", Path),
    "criteria": Option("Score the panel by every criterion.", "Scores", kind=bool, default=False),
    "validate": Option("Cross-validate the strategy at this size.", "Scores", kind=bool, default=False),
    "matched": Option("Validate on these bulks of the reference's own donors.", "Scores", "TABLE", Path),
    "calibration": Option(
        "Two tables of the same samples: their bulks, and their summed cells.",
        "Platform",
        "BULKS SUMS",
        Path,
        n_values=2,
    ),
    "mads": Option("Drop cells this many MADs out in depth or in distance.", "Filters", kind=float),
    "keep_mitochondrial": Option("Keep mitochondrial genes.", "Filters", kind=bool, default=False),
    "keep_ribosomal": Option("Keep ribosomal protein genes.", "Filters", kind=bool, default=False),
    "keep_sex_linked": Option("Keep XIST and the Y chromosome's genes.", "Filters", kind=bool, default=False),
    **INPUT,
    **RUNNING,
}
# The options that `deconvolve` passes on when it has to make the panel.
FOR_A_NEW_PANEL = (
    *("cell_type", "donor", "batch", "covariates", "layer", "metadata", "where"),
    *("strategy", "size", "genes", "test", "fdr", "criteria", "validate", "search", "quality"),
    *("include", "exclude", "seed_genes", "gene_sets", "lineage"),
)
MIXTURE_OPTIONS = {
    "spots": Option("Fit the raw counts of spatial spots, and map them.", "Fit", kind=bool, default=False),
    **options_of(MixtureSettings),
    "matched": Option("Bulks of the reference's own donors, named as they are.", "Fit", "TABLE", Path),
    "calibration": PANEL_OPTIONS["calibration"],
    "cell_sizes": Option(
        "Each type's RNA per cell, in any unit. By default the reference's.", "Fit", "TABLE", Path
    ),
    "samples": Option("A sheet with a row for each bulk sample.", "Groups", "TABLE", Path),
    "platform": Option("The sheet's column of platforms. By default they are told from the values.", "Fit"),
    "condition": Option("The sheet's column to compare the fractions by.", "Groups"),
    "control": Option("The reference level. By default the one that reads like it.", "Groups", "LEVEL"),
    "subject": Option("The sheet's column of the bulk samples' donors, which pairs them.", "Groups"),
    "adjust": Option("The sheet's columns to adjust the comparison for.", "Groups", repeats=True),
    **{
        name: replace(_DESIGN[name], group="Groups")
        for name in ("case", "formula", "contrast", "unpaired", "paired", "exact_labels")
    },
    **{
        name: replace(about, group="A new panel, if the reference is not one")
        for name, about in PANEL_OPTIONS.items()
        if name in FOR_A_NEW_PANEL
    },
    **RUNNING,
}
