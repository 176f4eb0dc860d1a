"""Every setting of `study`, with its default. This file imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

from genewinnow.bulk.settings import PANEL_OPTIONS, SOLVERS, STRATEGIES, SearchSettings, SolverName
from genewinnow.errors import InputError, option, plural
from genewinnow.settings import (
    RUNNING,
    SEED,
    Option,
    options_of,
    require,
    require_choice,
    require_whole,
    setting,
)

REGIMES = ("mean-driven", "covariance-only")
OWN = "own reference"  # in place of a regime
GENES_PER_SCALE = 25
_FEWEST_OF_A_TYPE = 8


@dataclass(frozen=True)
class StudySettings:
    """The screening study's design. Each run's random stream follows from the seed and its place in it."""

    replicates: int = setting(5, "The runs of each scenario. For your own reference, 8.", "Design")
    cells_per_type: tuple[int, ...] = setting(
        (120,),
        "The cells of an average type. For your own reference the most of a type, 1,000.",
        "Factors",
    )
    discordant_shares: tuple[float, ...] = setting(
        (0.0, 0.3),
        "The share of genes that the bulk measures 2 to 8 times wrongly. For your own reference, 0.",
        "Factors",
        keyword="discordant",
    )
    gene_scale: int = setting(20, "A 25th of the number of genes.")
    panel_size: int = setting(120, "The genes in each panel.", "Design")
    bulk_cells: int = setting(100, "The cells in one bulk sample. For your own reference, 10,000.", "Design")
    seed: int = setting(0, SEED, "Running")
    regimes: tuple[str, ...] = setting(
        REGIMES,
        "All types differ in their means (mean-driven), or two only in covariance (covariance-only).",
        "Factors",
        "NAME",
        keyword="regime",
    )
    imbalance: tuple[float, ...] = setting(
        (1.0, 10.0), "The cells of the commonest type over those of the rarest.", "Factors"
    )
    n_types: int = setting(4, "The simulated cell types.", "Design")
    n_donors: int = setting(4, "The simulated reference's donors.", "Design")
    platform_spread: float = setting(
        0.0,
        "The spread of all genes' log ratios of bulk to reference. For your own reference, 0.6.",
        "Design",
    )
    presence: float = setting(0.05, "The presence gate: the share of every type's cells.", "Design")
    solver: SolverName = setting(
        "ml", "How the fractions are fitted. For your own reference, robust.", "Design"
    )
    strategies: tuple[str, ...] = setting(
        (), "A strategy of `panel` to compare. By default all.", "Strategies", "NAME", keyword="strategy"
    )
    nested: tuple[str, ...] = setting(
        ("markers", "stable-pareto"),
        "A strategy to run again with its size chosen by cross-validation, or 'none'.",
        "Strategies",
        "NAME",
    )
    sizes: tuple[int, ...] = setting(
        (), "A size for that choice. By default a quarter, half and all of the panel's size.", "Strategies"
    )
    search: SearchSettings = setting(
        SearchSettings(folds=3, generations=20, population=40, resamples=10),
        "The settings of the searches and the folds.",
    )

    @property
    def is_own(self) -> bool:
        """Whether the cells are the user's."""
        return self.regimes == (OWN,)

    def for_own_reference(self) -> StudySettings:
        """The design for real cells: bulks as `panel` expects them, and the solver that users get."""
        return replace(
            self,
            regimes=(OWN,),
            replicates=8,
            cells_per_type=(1000,),
            imbalance=(1.0,),
            discordant_shares=(0.0,),
            bulk_cells=round(SearchSettings.bulk_cells),
            platform_spread=SearchSettings.platform_spread,
            solver="robust",
        )

    def quick(self) -> StudySettings:
        """A small design that shows the study's shape in seconds. It answers nothing."""
        return replace(
            self,
            replicates=2,
            cells_per_type=(60,),
            imbalance=(1.0 if self.is_own else 4.0,),
            discordant_shares=(0.0,),
            gene_scale=4,
            panel_size=24,
            search=replace(self.search, generations=5, population=12, resamples=4),
        )

    def cells_of_types(self, n_cells: int, imbalance: float) -> list[int]:
        """Cells that fall by a constant factor from type to type, with a mean of `n_cells`."""
        shares = [imbalance ** (-index / (self.n_types - 1)) for index in range(self.n_types)]
        return [round(n_cells * self.n_types * share / sum(shares)) for share in shares]

    def __post_init__(self) -> None:
        for name, lowest, highest in (
            ("replicates", 2, 10_000),
            ("panel_size", 8, 2000),
            ("bulk_cells", 10, 10_000),
            ("n_types", 3, 20),
            ("n_donors", 1, 50),
        ):
            require_whole(option(name), getattr(self, name), lowest, highest)
        require_whole(option("seed"), self.seed, 0)
        require_whole("gene_scale", self.gene_scale, 2, 80)
        require_choice(option("solver"), self.solver, SOLVERS)
        require(isinstance(self.search, SearchSettings), "search", self.search, "a SearchSettings")
        for name, values in (("cells_per_type", self.cells_per_type), ("sizes", self.sizes)):
            for number in values:
                require_whole(option(name), number, *((4, 2000) if name == "sizes" else (20, 20_000)))
        for name, numbers, least, most in (
            ("discordant", self.discordant_shares, 0, 0.99),
            ("imbalance", self.imbalance, 1, 1000),
            ("platform_spread", (self.platform_spread,), 0, 2),
            ("presence", (self.presence,), 0, 1),
        ):
            for each in numbers:
                holds = isinstance(each, Real) and least <= float(each) <= most
                require(holds, option(name), each, f"between {least} and {most}")
        for name, levels in (
            ("regime", self.regimes),
            ("cells_per_type", self.cells_per_type),
            ("imbalance", self.imbalance),
            ("discordant", self.discordant_shares),
        ):
            require(bool(levels), option(name), "empty", "one value or more")
        for regime in () if self.is_own else self.regimes:
            require_choice(option("regime"), regime, REGIMES)
        for strategy in self.strategies:
            require_choice(option("strategy"), strategy, STRATEGIES)
        for strategy in self.nested:
            require_choice(option("nested"), strategy, [name for name in STRATEGIES if name != "all-genes"])

    def require_enough_cells(self) -> None:
        """Refuse a simulated design whose rarest type would be left with next to nothing in a fold."""
        n_cells = min(self.cells_per_type)
        rarest = self.cells_of_types(n_cells, max(self.imbalance))[-1]
        fewest = max(_FEWEST_OF_A_TYPE, 2 * self.n_donors)
        if rarest < fewest:
            raise InputError(
                f"With {option('cells_per_type', n_cells)} and {option('imbalance', max(self.imbalance))}, "
                f"the rarest type has {plural(rarest, 'cell')}, and it needs {fewest}. Raise the first, or "
                f"lower the second or {option('n_donors')}."
            )


def refuse_unused(given: dict[str, object], why: str) -> None:
    """Refuse options that would do nothing."""
    if names := [option(name) for name, value in given.items() if value is not None]:
        raise InputError(why.format(" and ".join(names)))


STUDY_OPTIONS = {
    "reference": Option(
        "Run the study on these cells, in place of simulated ones.",
        "Your own reference",
        "PATH",
        Path,
        repeats=True,
    ),
    "cell_type": Option("The column of cell types.", "Your own reference"),
    "donor": Option("The column of donors, who are held out in turn.", "Your own reference"),
    **{name: PANEL_OPTIONS[name] for name in ("layer", "metadata", "where")},
    "quick": Option(
        "Run a small design, which only shows the result's shape.", "Design", kind=bool, default=False
    ),
    **options_of(StudySettings),
    "n_genes": Option(
        "The simulated genes, a multiple of 25.",
        "Design",
        kind=int,
        default=GENES_PER_SCALE * StudySettings.gene_scale,
    ),
    **RUNNING,
}
