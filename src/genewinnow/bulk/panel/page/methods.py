"""A methods paragraph for a paper, which says only how this panel was made."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import version

from genewinnow.bulk.panel.result import EXCLUDED, Panel
from genewinnow.bulk.settings import GeneTest
from genewinnow.errors import plural
from genewinnow.figures.frame import Citations, joined
from genewinnow.status import TESTED, USED

DECOVART = "Chassagnol, DeCovarT"
WORKS = {
    DECOVART: "Chassagnol, Bastien. DeCovarT. Software and vignettes, GitHub repository "
    "bastienchassagnol/DeCovarT.",
    "Freedman and Lane 1983": "Freedman D, Lane D (1983). A nonstochastic interpretation of reported "
    "significance levels. Journal of Business and Economic Statistics 1:292–298.",
}


def describe_methods(panel: Panel) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    cite = Citations(WORKS)
    return " ".join(panel_sentences(panel, cite)), cite.references()


def panel_sentences(panel: Panel, cite: Citations) -> Iterator[str]:
    """How the reference was filtered and screened, and the panel chosen."""
    source = plural(int(panel.reference.n_cells.sum()), "sorted bulk profile" if panel.is_sorted else "cell")
    donors = (
        f" from {plural(len(panel.donors), 'donor')}" if panel.columns.donor and not panel.is_sorted else ""
    )
    yield (
        f"Genes were screened with genewinnow {version('genewinnow')} (seed {panel.settings.seed}), "
        f"following the tiers of DeCovarT's gene selection {cite(DECOVART)}, in a reference of {source} of "
        f"{len(panel.reference.types)} cell types{donors}."
    )
    yield from _filters(panel)
    yield from _gate(panel, cite)
    yield _choice(panel)


def _filters(panel: Panel) -> Iterator[str]:
    quality = panel.settings.quality
    if panel.columns.where:
        yield f"Cells were selected by {joined(panel.columns.where)}."
    cells = [
        (quality.min_counts, "fewer than {:g} counts"),
        (quality.min_genes, "fewer than {:g} genes"),
        (quality.depth_mads, "a log depth over {:g} scaled MADs from their type's median"),
        (quality.distance_mads, "a distance from their type's centre over {:g} scaled MADs above the median"),
    ]
    faults = [words.format(limit) for limit, words in cells if limit]
    if quality.max_mitochondrial < 1:
        faults.append(f"over {100 * quality.max_mitochondrial:g}% mitochondrial counts")
    if faults and not panel.is_sorted:
        yield f"Cells were left out for any of: {'; '.join(faults)}."
    if (panel.cell_types["status"] != USED).any():
        few = "no counts" if panel.is_sorted else f"fewer than {quality.min_cells_per_type} cells"
        yield f"Types with {few} were left out."
    stopped = panel.genes["status"][panel.genes["status"] != TESTED].value_counts()
    rules = {
        "too few counts": f"fewer than {quality.min_gene_count:g} counts",
        "too abundant": f"over {quality.max_cpm or 0:,g} counts per million in some type",
        "rarely detected": f"detected in under {100 * quality.min_detection:g}% of every type",
        "absent from a type": f"detected in under {100 * quality.presence:g}% of some type",
    }
    if len(stopped):
        reasons = "; ".join(f"{rules.get(str(why), why)}: {count:,}" for why, count in stopped.items())
        yield f"Quality filters stopped {stopped.sum():,} of {plural(len(panel.genes), 'gene')} ({reasons})."


def _gate(panel: Panel, cite: Citations) -> Iterator[str]:
    test = panel.gate
    if test is None:
        yield "The profiles had too few replicates for a test of differences between types."
        return
    yield f"Differences between types were tested by {_test(panel, test, cite)}."
    adjustments = [*panel.columns.batches, *panel.columns.covariates]
    if adjustments and "donors" not in test.needs and not panel.is_sorted:
        yield f"The test adjusted for {joined(adjustments)}."
    if test.is_backed and not panel.is_sorted:
        yield "Each gene took the larger of that p-value and one from a deviance test of the types' sums."
    passed = int((panel.genes["padj"] <= panel.settings.fdr).sum())
    yield (
        f"At a false discovery rate of {panel.settings.fdr:g} {cite('Benjamini and Hochberg 1995')}, "
        f"{plural(passed, 'gene')} passed."
    )
    if "donors" not in test.needs:
        yield "Cells were the replicates, so these p-values served only as a screen."


def _test(panel: Panel, test: GeneTest, cite: Citations) -> str:
    text = test.sentence.format(permutations=panel.settings.permutations)
    if test.citation:
        text += f" {cite(test.citation)}"
    if "donors" in test.needs:
        text += f", with {'profiles' if panel.is_sorted else 'donors'} as the replicates"
    if "sampled cells" in test.needs:
        text += f", in at most {panel.settings.cells_per_type:,} cells of each type"
    return text


def _choice(panel: Panel) -> str:
    strategy = panel.settings.method
    size = plural(len(panel.chosen), "gene")
    if not len(panel.chosen):
        return "No gene was left for a panel."
    if panel.is_given:
        return f"The panel of {size} was given beforehand, and kept whatever the screen made of it."
    search = panel.settings.search
    text = f"A panel of {size} was chosen by {strategy.sentence}."
    if strategy.is_search:
        text += (
            f" The criterion was {search.criterion}-optimality, for bulks of {search.bulk_cells:,.0f} cells "
            f"and a platform spread of {search.platform_spread:g}."
        )
    if panel.lineage and panel.settings.uses_lineage:
        text += " The lineages of a given tree counted along with the types."
    if "proposed_by" in panel.genes and panel.genes["proposed_by"].str.contains("user|seed genes").any():
        text += " Some genes were named beforehand."
    if n_excluded := int((panel.genes["reason"] == EXCLUDED).sum()):
        text += f" A given list barred {plural(n_excluded, 'gene')} that had passed the filters."
    if search.cover:
        text += f" Up to {plural(search.cover, 'gene')} of each given gene set took precedence."
    if panel.settings.auto_size:
        text += " Its size was chosen by cross-validation, with the one-standard-error rule."
    if "place" in panel.front:
        text += " Cross-validation then chose between that panel and the ends and the middle of the front."
    return text
