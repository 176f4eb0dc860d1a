"""A methods paragraph for a paper, which says only what this deconvolution did."""

from __future__ import annotations

from collections.abc import Iterator

from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.page.methods import DECOVART, WORKS, panel_sentences
from genewinnow.errors import plural
from genewinnow.figures.frame import Citations, joined

_NORMAL_SOLVERS = {
    "wls": "weighted least squares, with the covariance's diagonal",
    "gls": "generalised least squares, with the covariance at a fixed starting composition",
    "fgls": "feasible generalised least squares, with the covariance at the estimate",
    "ml": "maximum likelihood",
    "sandwich": "weighted least squares, with a sandwich estimate of the errors",
}


def describe_methods(result: Deconvolution) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    cite = Citations(WORKS)
    sentences = [*panel_sentences(result.panel, cite), *_fit(result, cite), *_inference(result, cite)]
    return " ".join(sentences), cite.references()


def _fit(result: Deconvolution, cite: Citations) -> Iterator[str]:
    settings = result.settings
    n_genes, n_samples = result.observed.shape
    yield f"Fractions in {plural(n_samples, 'bulk sample')} were estimated from {n_genes:,} panel genes."
    if settings.range_filter:
        yield "Genes whose bulk mean lay outside the types' range, by a Chernoff bound, were left out."
    if "matched_padj" in result.genes:
        yield "The reference was first corrected by gene ratios measured on matched bulks of its donors."
    yield (
        f"Each gene's ratio of bulk to reference was estimated from the {'mean ' if n_samples > 1 else ''}"
        "sample, with heavy-tailed errors, and used to correct the signature."
    )
    if settings.solver == "robust":
        how = "Student-t regression of its log values on the log of the mixed profiles"
    elif settings.solver in _NORMAL_SOLVERS:
        model = "sorted populations" if result.panel.is_sorted else "single cells"
        how = f"{_NORMAL_SOLVERS[settings.solver]}, in DeCovarT's normal model for {model} {cite(DECOVART)}"
    else:
        how = f"the solver '{settings.solver}'"
    yield f"Each sample was then fitted, with non-negative amounts, by {how}."
    if result.panel.is_sorted:
        yield "Fractions are shares of RNA, as sorted profiles do not show how much of it a cell holds."
    else:
        yield "Shares of RNA were converted to cell fractions by each type's RNA per cell in the reference."


def _inference(result: Deconvolution, cite: Citations) -> Iterator[str]:
    errors = ["the platform ratios", "the sample's own fit"]
    seed = result.settings.seed
    if not result.panel.is_sorted:
        errors.append("RNA per cell")
    if result.fractions.shape[1] - 1 > len(result.panel.reference.types):
        errors.append("the unknown share")
        yield (
            "Content that the reference lacks was estimated, as a lower bound, from genes that far exceed "
            "the reference's prediction and vary together across samples."
        )
    else:
        yield "Content that the reference lacks was not estimated."
    yield f"The 95% intervals came from simulated errors of {joined(errors)} (seed {seed})."
    if len(result.comparisons):
        yield (
            f"Each type's fraction was compared between groups by Welch's t-test {cite('Welch 1947')}, with "
            f"p-values adjusted over the types of each contrast {cite('Benjamini and Hochberg 1995')}."
        )
