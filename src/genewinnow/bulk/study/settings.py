"""Every setting of `study`, with its default. This file imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass

from genewinnow.errors import option
from genewinnow.settings import RUNNING, SEED, Option, options_of, require, require_whole, setting


@dataclass(frozen=True)
class StudySettings:
    """The screening study's design. Each run's random stream follows from the seed and its place in it."""

    replicates: int = setting(8, "The runs of each scenario.", "Design")
    cells_per_type: tuple[int, ...] = setting(
        (120, 600), "The references' sizes: fewer and more than the genes."
    )
    discordant_shares: tuple[float, ...] = setting(
        (0.0, 0.3), "The shares of markers that the bulk measures wrongly."
    )
    gene_scale: int = setting(20, "A 25th of the number of genes.")
    panel_size: int = setting(120, "The genes in each panel.")
    bulk_cells: int = setting(100, "The cells in one bulk sample.")
    seed: int = setting(0, SEED, "Running")

    @classmethod
    def quick(cls, seed: int = 0) -> StudySettings:
        """A small design that shows the study's shape in seconds. It answers nothing."""
        return cls(2, (60,), (0.0,), gene_scale=4, panel_size=24, seed=seed)

    def __post_init__(self) -> None:
        require_whole(option("replicates"), self.replicates, 2, 10_000)
        require_whole(option("seed"), self.seed, 0)
        for name, lowest, highest in (
            ("gene_scale", 2, 80),
            ("panel_size", 8, 2000),
            ("bulk_cells", 10, 10_000),
        ):
            require_whole(name, getattr(self, name), lowest, highest)
        cells = self.cells_per_type
        shares = self.discordant_shares
        holds = bool(cells) and all(20 <= number <= 20_000 for number in cells)
        require(holds, "cells_per_type", cells, "numbers from 20 to 20,000")
        holds = bool(shares) and all(0 <= share < 1 for share in shares)
        require(holds, "discordant_shares", shares, "shares from 0 to below 1")


STUDY_OPTIONS = {
    "quick": Option(
        "Run a small design, which only shows the result's shape.", "Design", kind=bool, default=False
    ),
    **options_of(StudySettings),
    **RUNNING,
}
