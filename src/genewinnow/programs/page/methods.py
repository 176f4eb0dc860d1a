"""The methods paragraph, written from what the run did."""

from __future__ import annotations

from importlib.metadata import version

from genewinnow.errors import listing
from genewinnow.figures.frame import Citations
from genewinnow.programs.charts import Source
from genewinnow.programs.result import Programs

_WORKS = {
    "Hackenberg et al. 2025": "Hackenberg M, Brunn N, Vogel T, Binder H (2025). Infusing structural "
    "assumptions into dimensionality reduction for single-cell RNA sequencing data to identify small gene "
    "sets. Communications Biology 8:414.",
}


def describe_methods(result: Source) -> tuple[str, list[str]]:
    """The text, and its references."""
    cite = Citations(_WORKS)

    def autoencoder() -> str:
        return f"boosting autoencoder {cite('Hackenberg et al. 2025')}"

    tool = f"genewinnow {version('genewinnow')}"
    if not isinstance(result, Programs):
        model = result.model
        values = "z-scored values" if result.scaling is None else "standardised Pearson residuals"
        text = (
            f"A {autoencoder()} with {len(result.dimensions)} dimensions was fitted to {values} of "
            f"{len(result.names.names):,} genes, with {model.settings.boosting.steps} boosting steps in "
            f"each of {len(model.history):,} iterations. Number {model.best + 1} had the lowest loss. "
            f"The fit was made with {tool} (seed {model.settings.seed})."
        )
        return text, cite.references()
    columns = result.columns
    removed = [name for name in (columns.donor, *columns.batches, *columns.covariates) if name]
    sentences = [
        f"Gene programs were found with {tool} (seed {result.settings.seed}).",
        f"Counts of {result.n_fitted:,} cells were turned into clipped negative binomial Pearson "
        f"residuals, adjusted for depth{f' and for {listing(removed, 30)}' if removed else ''}.",
        f"Programs were sought among {len(result.scaling.genes):,} variable genes, and kept if their "
        "genes were more correlated than a search finds by chance and other programs did not explain them.",
        *([f"A {autoencoder()} started from them seeded their anchor genes."] if result.encoder else []),
        "A program's score is a weighted sum of its anchor genes' counts, divided by the cell's size.",
        f"Each of {(result.genes['status'] == 'tested').sum():,} genes was tested against each score, "
        "computed without that gene and given the other programs that the gene follows. Each list holds the "
        f"genes that pass a weighted false discovery rate of {result.settings.fdr:g} "
        f"{cite('Benjamini and Hochberg 1995')}.",
    ]
    if result.halves:
        sentences.append(f"The search was repeated in two disjoint halves of the {result.halves}.")
    if len(result.activity):
        within = f" within each level of '{columns.cell_type}'" if columns.cell_type else ""
        sentences.append(
            f"Donors' mean scores{within} were regressed on '{columns.condition}' by least squares, with "
            "standard errors clustered by donor, or by batch where batches were a random effect."
        )
    return " ".join(sentences), cite.references()
