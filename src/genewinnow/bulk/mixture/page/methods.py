"""A methods paragraph for a paper, which says only what this deconvolution did."""

from __future__ import annotations

from collections.abc import Iterator

from genewinnow.bulk.expression.page import expression_methods
from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.page.methods import WORKS, panel_sentences
from genewinnow.bulk.reference.sizes import GIVEN
from genewinnow.errors import plural
from genewinnow.figures.frame import Citations, joined

_WORKS = WORKS | {
    "Bell and McCaffrey 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear "
    "regression with multi-stage samples. Survey Methodology 28:169–181.",
}


def describe_methods(result: Deconvolution) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    cite = Citations(_WORKS)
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
    if (calibration := result.panel.calibration) is not None:
        yield (
            "The reference was first corrected by gene ratios from "
            f"{plural(calibration.n_samples, 'sample')} measured both as bulk and as single cells."
        )
    yield (
        f"Each gene's ratio of bulk to reference was estimated from the {'mean ' if n_samples > 1 else ''}"
        "sample, with heavy-tailed errors, and used to correct the signature."
    )
    how = settings.method.sentence
    if citation := settings.method.citation:
        model = "sorted populations" if result.panel.is_sorted else "single cells"
        how += f", in DeCovarT's normal model for {model} {cite(citation)}"
    yield f"Each sample was then fitted, with non-negative amounts, by {how}."
    sources = set(result.panel.reference.cell_sizes.sources)
    if not result.panel.counts_cells:
        yield "Fractions are shares of RNA, as sorted profiles do not show how much of it a cell holds."
    elif GIVEN in sources:
        yield "Shares of RNA were converted to cell fractions by given values of each type's RNA per cell."
    else:
        assumed = ", or by the average where the reference could not show it" if any(sources) else ""
        yield f"Shares of RNA were converted to cell fractions by the reference's RNA per cell{assumed}."


def _inference(result: Deconvolution, cite: Citations) -> Iterator[str]:
    errors = ["the platform ratios", "the sample's own fit"]
    seed = result.settings.seed
    if result.panel.counts_cells:
        errors.append("RNA per cell")
    if result.fractions.shape[1] - 1 > len(result.panel.reference.types):
        errors.append("the unknown share")
        yield (
            "Content that the reference lacks was estimated, as a lower bound, from how far markers fall "
            "short of the genes that all types share, and from genes that far exceed the prediction."
        )
    else:
        yield "Content that the reference lacks was not estimated."
    yield f"The 95% intervals came from simulated errors of {joined(errors)} (seed {seed})."
    if len(result.comparisons):
        yield (
            f"Each type's fraction was {_comparison(result, cite)}, with p-values adjusted over the types of "
            f"each contrast {cite('Benjamini and Hochberg 1995')}."
        )
    yield from expression_methods(result, cite)


def _comparison(result: Deconvolution, cite: Citations) -> str:
    question = result.question
    is_between_two = result.comparisons["n_case"].notna().all()
    if question is None or (
        is_between_two and not (question.formula or question.covariates or question.donor)
    ):
        test = f"compared between groups by Welch's t-test {cite('Welch 1947')}"
        return f"{test}, with at most the degrees of freedom that equal variances would give"
    text = f"fitted by least squares on {question.formula or question.condition}"
    if question.covariates:
        text += f", adjusted for {joined(question.covariates)}"
    units = joined(result.random_batches) if result.random_batches else question.donor or "sample"
    errors = f"errors that are robust to clustering by {units} {cite('Bell and McCaffrey 2002')}"
    return f"{text}, and tested by {errors}"
