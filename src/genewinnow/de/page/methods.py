"""A methods paragraph for a paper, which says only what this run did."""

from __future__ import annotations

import math
from collections.abc import Iterator
from importlib.metadata import version

import pandas as pd

from genewinnow.de import across_types
from genewinnow.de.empirical_null import EmpiricalNull
from genewinnow.de.outcome import CONTROL_GENES, TWO_READINGS
from genewinnow.de.pathways import methods_sentence
from genewinnow.de.result import DEResult
from genewinnow.design.contrasts import read_contrasts
from genewinnow.errors import listing, plural
from genewinnow.figures.frame import Citations, joined
from genewinnow.status import TESTED, USED

_WORKS = {
    "Efron 2004": "Efron B (2004). Large-scale simultaneous hypothesis testing: the choice of a null "
    "hypothesis. Journal of the American Statistical Association 99:96–104.",
    "Lin et al. 2024": "Lin KZ, Qiu Y, Roeder K (2024). eSVD-DE: cohort-wide differential expression in "
    "single-cell RNA-seq data using exponential-family embeddings. BMC Bioinformatics 25:113.",
    "McCarthy and Smyth 2009": "McCarthy DJ, Smyth GK (2009). Testing significance relative to a fold-change "
    "threshold is a TREAT. Bioinformatics 25:765–771.",
}


def describe_methods(result: DEResult) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    cite = Citations(_WORKS | across_types.WORKS)
    tested = result.summary[result.summary["status"] == TESTED]
    test = _published_test if result.settings.method == "published" else _donor_test
    sentences = [
        *_design(result, tested),
        *test(result, tested, cite),
        *_calls(result, tested, cite),
        *across_types.methods(result.across_types, cite),
        *_checks(result, tested),
    ]
    return " ".join(sentences), cite.references()


def _is_of_format_1(tested: pd.DataFrame) -> bool:
    """Whether the result was stored with the test of 0.2.0, which its paragraph must still describe."""
    return "shift_is_real" in tested


def _design(result: DEResult, tested: pd.DataFrame) -> Iterator[str]:
    question = result.question
    settings = result.settings
    columns = result.census.columns
    used = result.donors[result.donors["status"] == USED]
    n_types = tested["cell_type"].nunique()
    apart = f", separately in {n_types} cell types" if n_types > 1 else ""
    replicates = f"the batches of {joined(map(repr, columns.random))}" if columns.random else "donors"
    release = "0.2.0 or earlier" if _is_of_format_1(tested) else version("genewinnow")
    yield (
        f"Differential expression was tested with genewinnow {release} "
        f"(method {settings.method}, seed {settings.seed}) "
        f"on the {_material(result, used)} "
        f"from {plural(used['donor'].nunique(), 'donor')}{apart}, with {replicates} as the replicates."
    )
    if question.where:
        yield f"{question.noun.capitalize()}s were selected by {joined(question.where)}."
    kind = "" if columns.levels else ", taken as continuous"
    formula = f", in the model {question.formula}" if question.formula else ""
    contrasts = tested["contrast"].unique().tolist()
    named = listing(contrasts, 3) if columns.is_screen else joined(map(repr, contrasts))
    yield (
        f"The variable of interest was '{question.condition}'{kind}{formula}; the "
        f"{'contrast was' if len(contrasts) == 1 else 'contrasts were'} {named}."
    )
    if result.census.paired:
        n_paired = (used.groupby("donor")["condition"].nunique() > 1).sum()
        yield f"The design was paired, with {plural(n_paired, 'donor')} seen under more than one condition."
    if adjustments := dict.fromkeys(columns.terms[len(columns.terms) - columns.n_adjustments :]):
        yield f"The model adjusted for {joined(adjustments)}."
    if columns.random:
        yield "These batches were nested in the groups compared, wholly or mostly, and were a random effect."
    limits = settings.limits
    few = f"fewer than {limits.min_gene_count:g} counts" if limits.min_gene_count > 0 else "no counts"
    has_cells = result.has_cells
    small = f"fewer than {plural(max(limits.min_cells_per_donor, 1), 'cell')}" if has_cells else "no counts"
    yield (
        f"Samples with {small}"
        f"{' of a type' if question.cell_type else ''} were left out, as were genes with "
        f"{'no counts' if settings.method == 'published' else few} in the remaining {question.noun}s, "
        f"leaving {_span(tested['n_tested'])} genes."
    )
    if len(tested) < len(result.summary) or any(e.cohort and e.cohort.shortfalls for e in result.cell_types):
        yield (
            f"Conditions and comparisons with too few donors{', cells' if has_cells else ''} or genes, or "
            "confounded with other terms, were not tested."
        )


def _material(result: DEResult, used: pd.DataFrame) -> str:
    cells = plural(used["n_cells"].sum(), "cell")
    if not result.question.summed:
        return f"raw counts of {cells}"
    samples = plural(len(used[["donor", "condition", "sample"]].drop_duplicates()), "sample")
    return f"counts of {samples}" + (f" (sums of {cells})" if result.has_cells else "")


def _fit(result: DEResult, tested: pd.DataFrame, cite: Citations) -> str:
    fits = [(e.embedding, e.cohort) for e in result.cell_types if e.embedding and e.cohort and not e.reason]
    sampled = [fit.n_fitted_cells for fit, cohort in fits if fit.n_fitted_cells < len(cohort.cells)]
    sample = f", using at most {max(sampled):,} cells drawn evenly from the samples" if sampled else ""
    return (
        f"A penalised Poisson factorisation of rank {_span(tested['rank'])}, with sequencing depth and the "
        "design as covariates, was fitted to the single cells following the model of eSVD-DE "
        f"{cite('Lin et al. 2024')}{sample}."
    )


def _published_test(result: DEResult, tested: pd.DataFrame, cite: Citations) -> Iterator[str]:
    cap = result.settings.posterior.cap
    yield _fit(result, tested, cite)
    limit = f"{cap:g} times the gene's median" if math.isfinite(cap) else "the gene's largest"
    yield (
        "Each gene's Gamma rate around the fit was estimated by maximum likelihood, up to "
        f"{limit} library size, and the posterior mean and variance of its expression were averaged over "
        "each donor's cells."
    )
    yield (
        f"The two groups of donors were compared by Welch's t statistic {cite('Welch 1947')}, and p-values "
        f"were taken from an empirical null fitted to the central z-scores {cite('Efron 2004')}."
    )
    for row in tested.itertuples():
        if null := EmpiricalNull.in_summary(row):
            which = f"In {row.cell_type}, that" if len(tested) > 1 else "That"
            yield f"{which} null had {null}."


def _donor_test(result: DEResult, tested: pd.DataFrame, cite: Citations) -> Iterator[str]:
    settings = result.settings
    used = result.donors[result.donors["status"] == USED].groupby(["cell_type", "donor"])["condition"]
    most_rows = used.size().max()
    summed = result.question.summed
    summing = "" if summed else f"summed over the cells of each {'sample' if most_rows > 1 else 'donor'} and "
    controls = [e.cohort.is_control for e in result.cell_types if e.cohort and not e.reason]
    n_controls = pd.Series([mask.sum() for mask in controls if mask is not None])
    among = f", taken over {_span(n_controls)} control genes" if len(n_controls) else ""
    yield f"Counts were {summing}scaled by a robust mean of their log ratios to the pooled profile{among}."
    sampled = "reads" if summed else "cells"
    is_nested = most_rows > 1 or result.unit == "batch"
    parts = (
        f"a variance between samples and a random {result.unit} effect" if is_nested else "one between donors"
    )
    yield (
        "For each gene, a log-linear model was fitted by penalised quasi-likelihood "
        f"{cite('Breslow and Clayton 1993')}, with a variance for the sampling of {sampled}"
        f"{', ' if is_nested else ' and '}{parts}. Variances were moderated by empirical Bayes, with a "
        "prior learned from genes of similar abundance."
    )
    if result.census.columns.is_screen:
        yield (
            "The effects of replicates and covariates, and each gene's variance, were estimated from all "
            "levels together. Standard errors combined that variance with a jackknife over donors. P-values "
            "came from moderated t-tests"
            + (f" against a log2 fold change of ±{settings.min_log2fc:g}" if settings.min_log2fc else "")
            + ", and the joint test of all levels took the smallest of them, with Bonferroni's correction."
        )
        return
    if settings.method == "esvd":
        yield _fit(result, tested, cite)
    cells = "in the factorisation's variation within samples and " if settings.method == "esvd" else ""
    sought = f"Axes along which many genes vary together were sought {cells}in the donor-level residuals."
    yield from (
        _errors_of_format_1(tested, sought)
        if _is_of_format_1(tested)
        else _errors(tested, sought, result.unit)
    )
    contrasts = read_contrasts(result.census.columns, result.question.contrasts)
    joint = [contrast.is_joint for contrast in contrasts if contrast.name in set(tested["contrast"])]
    if settings.min_log2fc:
        yield (
            f"Effects were tested against a log2 fold change of ±{settings.min_log2fc:g} "
            f"{cite('McCarthy and Smyth 2009')}."
        )
        if any(joint):
            yield "A joint contrast took the smallest p-value of its parts, with Bonferroni's correction."
    else:
        kinds = (
            "F-tests" if all(joint) else "t-tests (F-tests for joint contrasts)" if any(joint) else "t-tests"
        )
        yield f"P-values came from moderated {kinds}."


def _errors(tested: pd.DataFrame, sought: str, unit: str) -> Iterator[str]:
    units = "batches" if unit == "batch" else "donors"
    yield f"Standard errors came from a jackknife over {units}, moderated in the same way."
    if (tested["baseline"] == CONTROL_GENES).all():
        return
    yield "Fold changes are relative to the largest group of genes with a common change."
    if len(unsure := tested[tested["baseline"] == TWO_READINGS]):
        yield (
            f"A second group was nearly as large{_where(unsure, tested)}, and genes then had to differ "
            "from both."
        )
    yield sought
    if len(removed := tested[tested["shared_axes"] > 0]):
        yield (
            f"For the gene list, but not for fold changes or p-values, part of the difference along such "
            f"axes ({_span(removed['shared_axes'])}) was subtracted{_where(removed, tested)}."
        )
    else:
        yield "None was used."


def _errors_of_format_1(tested: pd.DataFrame, sought: str) -> Iterator[str]:
    yield sought
    if len(removed := tested[tested["shared_axes"] > 0]):
        yield f"Chance differences along them were subtracted from the effects{_where(removed, tested)}."
    if len(kept := tested[tested["shift_is_real"]]):
        yield f"The difference along them exceeded chance{_where(kept, tested)}, and was kept in the effects."
    if len(kept) < len(tested):
        yield (
            f"{'Elsewhere, standard' if len(kept) else 'Standard'} errors were widened as far as the "
            "unchanged genes' statistics, or the estimation of such axes, called for."
        )


def _where(rows: pd.DataFrame, tested: pd.DataFrame) -> str:
    return "" if len(rows) == len(tested) else f" in {len(rows)} of {len(tested)} comparisons"


def _calls(result: DEResult, tested: pd.DataFrame, cite: Citations) -> Iterator[str]:
    scopes = [name.replace("_", " ") for name in ("cell_type", "contrast") if tested[name].nunique() > 1]
    within = f" within each {joined(scopes)}" if scopes else ""
    states = ", by variation among cells" if result.settings.method == "esvd" else ""
    weights = (
        f", with p-values weighted by abundance{states} and by the estimated share of unchanged genes, "
        "and with a stricter threshold for short lists"
    )
    is_weighted = result.settings.method != "published" and not _is_of_format_1(tested)
    yield (
        f"Genes were called at a false discovery rate of {result.settings.fdr:g}{within} "
        f"{cite('Benjamini and Hochberg 1995')}{weights if is_weighted else ''}."
    )
    if "effect" in result.enrichment and result.gene_sets:
        yield methods_sentence(result.unit)
    elif result.gene_sets:  # as 0.2.0 tested them
        yield (
            "Gene sets were compared with other genes of similar abundance on donor-level scores, against a "
            f"null from flipping the sign of each {result.unit}'s contribution to all genes at once, which "
            "keeps the genes' correlation."
        )


def _checks(result: DEResult, tested: pd.DataFrame) -> Iterator[str]:
    if not result.settings.checks:
        return
    if len(shuffled := tested["n_shuffles"][tested["n_shuffles"] > 0]):
        times = "once" if shuffled.max() == 1 else f"{_span(shuffled)} times"
        where = "" if len(shuffled) == len(tested) else ", where the design allowed it"
        yield f"To count chance calls, the test was repeated {times} with the condition reassigned{where}."
    if tested["n_called"].sum():
        ambient = ", and against ambient RNA from the other cell types" if len(result.cell_types) > 1 else ""
        yield f"Each call was checked by leaving out one {result.unit} at a time{ambient}."


def _span(values: pd.Series) -> str:
    low, high = values.min(), values.max()
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
