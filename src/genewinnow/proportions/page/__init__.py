"""The report of `proportions`. The page of `de` includes its section."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path
from typing import Any

from genewinnow.errors import plural
from genewinnow.figures.frame import Citations, joined, write_page
from genewinnow.proportions.charts import by_evidence, changes_chart, shares_chart, with_effects
from genewinnow.proportions.result import REFERENCE, SHARE, Proportions, answers
from genewinnow.proportions.settings import LIMITS
from genewinnow.status import TESTED, USED, not_of_kind, of_kind

HOME = Path(__file__).parent
SCRIPT = "proportions.js"
_MOST_PANELS = 100
_OPEN_PANELS = 9
_MOST_LEVELS = 8
_HEADINGS = {
    "cell_type": "Cell type",
    SHARE: "Share",
    "log2fc": "log2 FC",
    "ci_low": "95% low",
    "ci_high": "95% high",
    "pvalue": "p-value",
    "padj": "Adjusted p",
    "status": "Status",
}
_WORKS = {
    "Bell and McCaffrey 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear "
    "regression with multi-stage samples. Survey Methodology 28:169–181.",
    "Simes 1986": "Simes RJ (1986). An improved Bonferroni procedure for multiple tests of significance. "
    "Biometrika 73:751–754.",
    "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Statistical Applications in Genetics and Molecular Biology 3:3.",
}


def write_report(result: Proportions, path: str | Path) -> None:
    """Write the result as one HTML file that works offline."""
    text, data = section(result)
    context = {
        "proportions": text,
        "question": result.question,
        "design": " ".join(of_kind(result.notes, "design")),
        "notes": not_of_kind(result.notes, "design", "warning"),
    }
    write_page(Path(path), [HOME], [SCRIPT, "main.js"], context, {"proportions": data})


def section(result: Proportions) -> tuple[dict[str, Any], dict[str, Any]]:
    """What proportions.html and its script need, each under the name `proportions`."""
    result = result.in_order()
    contrasts = with_effects(result)
    shown = by_evidence(result)[:_MOST_PANELS] if (result.types["status"] == TESTED).any() else []
    shares = [f"{SHARE}_{level}" for level in result.levels] or [SHARE]
    columns = ["cell_type", *shares, "log2fc", "ci_low", "ci_high", "pvalue", "padj", "status"]
    headings = _HEADINGS | {f"{SHARE}_{level}": f"Share in {level}" for level in result.levels}
    tables = {
        contrast: rows.sort_values("pvalue", kind="stable")[columns].rename(columns=headings)
        for contrast, rows in result.types.groupby("contrast", sort=False)
    }
    methods, references = describe_methods(result)
    text = {
        "answers": answers(result),
        "warnings": of_kind(result.notes, "warning"),
        "groups": _group_sizes(result),
        "unseen": _unseen(result),
        "contrasts": contrasts,
        "panels": shown,
        "n_open": _OPEN_PANELS,
        "n_types": result.types["cell_type"].nunique(),
        "tables": tables,
        "methods": methods,
        "references": references,
    }
    data = {
        "changes": [changes_chart(result, contrast) for contrast in contrasts],
        "shares": [shares_chart(result, name) for name in shown],
    }
    return text, data


def _group_sizes(result: Proportions) -> str:
    used = result.samples[result.samples["status"] == USED]
    groups = {f" in '{level}'": used[used["condition"] == level] for level in result.levels} or {"": used}
    sizes = [
        f"{plural(rows['donor'].nunique(), 'donor')} with {plural(int(rows['n_cells'].sum()), 'cell')}{where}"
        for where, rows in groups.items()
    ]
    return f"The test used {joined(sizes)}." if len(groups) <= _MOST_LEVELS else ""


def _unseen(result: Proportions) -> str:
    """How large a change the intervals of the types that were not called leave open."""
    rest = result.types[result.types["padj"] > result.settings.fdr]
    reach = rest[["ci_low", "ci_high"]].abs().max(axis=1).dropna()
    if reach.empty:
        return ""
    return (
        "A type that is not called may still have changed. For a typical one, the 95% interval allows a log2 "
        f"fold change of up to {reach.median():.2g}."
    )


def describe_methods(result: Proportions) -> tuple[str, list[str]]:
    """A paragraph for a paper, and its references."""
    cite = Citations(_WORKS)
    question = result.question
    used = result.samples[result.samples["status"] == USED]
    named = result.types.loc[result.types["status"] == REFERENCE, "cell_type"]
    reference = (
        f"'{named.iloc[0]}'"
        if len(named)
        else "a mean of the other types, weighted by their precision and by the probability that they share "
        "the commonest change"
    )
    model = f"the model {question.formula}" if question.formula else f"'{question.condition}'"
    adjusted = [f"'{name}'" for name in result.adjusted_for]
    units = f"batches of {joined(result.random_batches)}" if result.random_batches else "donors"
    is_joint = (result.types["log2fc"].isna() & (result.types["status"] == TESTED)).any()
    sentences = [
        f"The abundance of cell types was compared with genewinnow {version('genewinnow')}, in "
        f"{used['n_cells'].sum():,} cells from "
        f"{used['sample_index'].nunique()} samples of {used['donor'].nunique()} donors.",
        f"Samples needed {LIMITS.min_cells_per_donor} cells, and types {LIMITS.min_cells} cells from two or "
        "more donors.",
        f"The reference was {reference}.",
        f"Each type's log ratio to it, with an offset for small counts, was regressed on {model}"
        + (f", adjusting for {joined(adjusted)}" if adjusted else "")
        + ", with less weight on samples of few cells.",
        f"Standard errors took {units} as the replicates, and were the larger of the pooled and the "
        f"cluster-robust estimate {cite('Bell and McCaffrey 2002')}.",
        f"Where three or more types were tested, their variances were moderated {cite('Smyth 2004')}.",
        f"A joint test combined its contrasts' p-values {cite('Simes 1986')}." if is_joint else "",
        f"Types were called at a false discovery rate of {result.settings.fdr:g} in each contrast "
        f"{cite('Benjamini and Hochberg 1995')}.",
    ]
    return " ".join(filter(None, sentences)), cite.references()
