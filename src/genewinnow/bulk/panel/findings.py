"""The value that `panel` produces. It is all that `deconvolve` needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.panel.choose import FEWEST_DISTINCT
from genewinnow.bulk.reference.covariance import Covariances
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.settings import PanelSettings, ReferenceColumns
from genewinnow.errors import listing, plural
from genewinnow.genes import GeneNames
from genewinnow.results.rows import Keyed

TABLES = ("genes", "cell_types", "pairs", "selection_effect")
OPTIONAL_TABLES = ("criteria", "separation", "front", "sizes", "validation", "gene_sets", "links")
GIVEN, EXCLUDED = "given", "excluded by the user"


@dataclass(frozen=True, repr=False)
class PanelFindings(Keyed):
    """`docs/panel.md` describes the tables. Gene positions are those of the input.

    `chosen` are the panel's genes in the order chosen, and `covariances` are theirs. `background` marks
    the genes that are not barred by their kind. `donor_counts` is donors × genes, over all types.
    `docs/panel-strategies.md` describes the fields with defaults, which are empty unless called for.
    """

    genes: pd.DataFrame
    cell_types: pd.DataFrame
    pairs: pd.DataFrame
    selection_effect: pd.DataFrame
    columns: ReferenceColumns
    settings: PanelSettings
    test: str
    is_sorted: bool
    names: GeneNames
    reference: Reference
    chosen: Ints
    covariances: Covariances
    background: Mask
    donors: tuple[str, ...]
    donor_counts: Floats
    fingerprint: str
    notes: tuple[str, ...]
    criteria: pd.DataFrame = field(default_factory=pd.DataFrame)
    separation: pd.DataFrame = field(default_factory=pd.DataFrame)
    front: pd.DataFrame = field(default_factory=pd.DataFrame)
    sizes: pd.DataFrame = field(default_factory=pd.DataFrame)
    validation: pd.DataFrame = field(default_factory=pd.DataFrame)
    gene_sets: pd.DataFrame = field(default_factory=pd.DataFrame)
    links: pd.DataFrame = field(default_factory=pd.DataFrame)
    fraction_covariance: dict[str, Floats] = field(default_factory=dict)
    lineage: dict[str, str] = field(default_factory=dict)
    is_given: bool = False

    KEYS: ClassVar = {
        "genes": ("gene_index",),
        "cell_types": ("cell_type",),
        "pairs": ("cell_type", "other"),
        "sizes": ("strategy", "size"),
    }

    def _original(self, name: str) -> pd.DataFrame:
        if name != "genes":
            return super()._original(name)
        return pd.DataFrame({"gene_index": range(len(self.names.names))})

    @property
    def selected(self) -> list[str]:
        """The panel's genes, in the order chosen."""
        return [self.names.names[gene] for gene in self.chosen]

    @property
    def signature(self) -> pd.DataFrame:
        """The panel genes' mean counts in a cell of each type."""
        genes = pd.Index(self.selected, name="gene")
        return pd.DataFrame(self.reference.mean[self.chosen], genes, list(self.reference.types))

    @property
    def alike(self) -> list[tuple[str, str]]:
        """The pairs of types that no panel from this reference can tell apart."""
        pairs = self.in_order(whole=False).pairs
        pairs = pairs[pairs["n_distinct"] < FEWEST_DISTINCT]
        return list(zip(pairs["cell_type"], pairs["other"], strict=True))

    def sentences(self) -> list[str]:
        """The answer, what its p-values are worth, and the types that are alike."""
        reference, passed = self.reference, int((self.genes["padj"] <= self.settings.fdr).sum())
        source = plural(int(reference.n_cells.sum()), "sorted profile" if self.is_sorted else "cell")
        size = plural(len(self.chosen), "gene")
        lines = [f"The panel has {size} for {len(reference.types)} cell types, from {source}."]
        tested = f"{passed:,} of {plural(int(self.genes['padj'].notna().sum()), 'tested gene')}"
        if self.test == "donors":
            lines.append(
                f"{tested} differ between types at FDR {self.settings.fdr:g}, with {len(self.donors)} "
                f"{'profiles' if self.is_sorted else 'donors'} as the replicates. If the types were "
                "clustered from these same counts, the p-values are only a screen."
            )
        elif self.test == "none":
            lines.append("The profiles have too few replicates for a test, so genes were chosen without one.")
        else:
            lines.append(
                f"{tested} pass the gate at FDR {self.settings.fdr:g}. The p-values are only a screen: "
                "they take cells as replicates, and labels as given."
            )
        if self.alike:
            named = "; ".join(" and ".join(listing([name]) for name in pair) for pair in self.alike[:12])
            more = f", and {len(self.alike) - 12} more pairs" if len(self.alike) > 12 else ""
            if len(self.links) and self.links["selected"].any():
                lines.append(
                    f"No panel's means can tell apart {named}{more}. The panel has genes whose correlations "
                    "differ between types, and only --solver ml uses those."
                )
            else:
                lines.append(
                    f"No panel from this reference can tell apart {named}{more}. Trust only their sums."
                )
        return lines

    def scores(self) -> list[str]:
        """How the panel fared by the model and in cross-validation, beside plain markers."""
        lines = []
        if len(self.criteria):
            errors = (self.criteria["robust_a"] / len(self.reference.types)) ** 0.5
            listed = ", ".join(
                f"{error:.3f} ({name})" for name, error in zip(self.criteria["panel"], errors, strict=True)
            )
            lines.append(
                f"By the model, a fraction's error at the worst composition is {listed}. "
                "That flatters a panel chosen by the same model."
            )
        if len(self.validation):
            listed = ", ".join(
                f"{row.rmse:.3f} ± {row.rmse_se:.3f} ({row.strategy})" for row in self.validation.itertuples()
            )
            chose = (
                f"Cross-validation chose a size of {self.settings.size}. " if self.settings.auto_size else ""
            )
            lines.append(f"{chose}On held-out samples, the fractions' RMSE is {listed}.")
        return lines
