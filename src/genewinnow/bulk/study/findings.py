"""The study's tables, and its answers to the three questions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from scipy import special

from genewinnow.bulk.settings import StudySettings
from genewinnow.errors import plural
from genewinnow.results.rows import Keyed
from genewinnow.simulate.screening import GENE_CLASSES

TABLES = ("summary", "comparisons", "runs")
REGIMES = ("mean-driven", "covariance-only")
SCENARIO = ["regime", "n_cells", "discordant"]
KEPT = {name: "kept_" + name.replace(" ", "_").replace("-", "_") for name in GENE_CLASSES}
UNIVARIATE = ("markers", "variance-ratio", "effect-size", "condition-number", "four-scores")
# Each label's strategy, and what it changes in the settings. The source's own criterion is D.
STRATEGIES: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name, {}) for name in (*UNIVARIATE, "pareto")},
    "pareto (network)": ("pareto", {"network": True}),
    "information": ("information", {}),
    "information (D)": ("information", {"criterion": "D"}),
    "all-genes": ("all-genes", {}),
}
QUESTIONS = (
    "Does the gate with an effect-size rank beat a plain ratio, or lists of markers?",
    "When two types differ in covariance only, does a search keep the genes that screens drop?",
    "How much does selection change the error, beside keeping every gene?",
)


@dataclass(frozen=True, repr=False)
class StudyFindings(Keyed):
    """`runs` has a row for each replicate and strategy, and `summary` their means with Monte Carlo errors.

    `comparisons` has the differences in RMSE that answer the questions, paired by replicate.
    """

    summary: pd.DataFrame
    comparisons: pd.DataFrame
    runs: pd.DataFrame
    settings: StudySettings

    KEYS: ClassVar = {"summary": (*SCENARIO, "strategy"), "runs": (*SCENARIO, "replicate", "strategy")}

    def recovery(self, regime: str) -> pd.DataFrame:
        """The share of each class that each strategy keeps, over a regime's scenarios."""
        result = self.in_order()
        own = result.runs[result.runs["regime"] == regime].groupby("strategy", sort=False)
        return own[list(KEPT.values())].mean().set_axis(list(KEPT), axis=1)

    def scenarios(self, regime: str) -> dict[str, pd.DataFrame]:
        """A regime's rows of `summary`, under a name for each scenario."""
        result = self.in_order()
        groups = result.summary[result.summary["regime"] == regime].groupby(SCENARIO[1:])
        return {f"{n_cells} cells, {share:.0%} discordant": own for (n_cells, share), own in groups}

    def answers(self) -> list[str]:
        """An answer to each of `QUESTIONS`, from the numbers alone."""
        result = self.in_order()
        told = [
            result._told(result.comparisons[result.comparisons["question"] == number]) for number in (1, 2, 3)
        ]
        twins = result.runs[
            (result.runs["regime"] == REGIMES[1])
            & (result.runs["discordant"] == result.runs["discordant"].min())
        ]
        kept = twins.groupby("strategy")[KEPT["covariance only"]].mean()
        shares = (
            f"Of the covariance-only genes, information keeps {kept['information']:.0%}, "
            f"pareto {kept['pareto']:.0%}, "
            f"and the best univariate screen {kept[list(UNIVARIATE)].max():.0%}. "
        )
        return [told[0], shares + told[1], told[2]]

    @staticmethod
    def _told(rows: pd.DataFrame) -> str:
        sentences = []
        for (regime, strategy), group in rows.groupby(["regime", "strategy"], sort=False):
            parts = [
                f"{own['rmse'].mean() / own['other_rmse'].mean():.2f} times that of {other} (clearly lower "
                f"in {(own['verdict'] == 'lower').sum()}, higher in {(own['verdict'] == 'higher').sum()})"
                for other, own in group.groupby("other", sort=False)
            ]
            scenarios = plural(len(group) // len(parts), f"{regime} scenario")
            sentences.append(f"In {scenarios}, the error of {strategy} is {'; '.join(parts)}.")
        return " ".join(sentences)

    def sentences(self) -> list[str]:
        """The design, then each question with its answer."""
        n_scenarios = len(self.summary.drop_duplicates(SCENARIO))
        lines = [
            f"{len(STRATEGIES)} strategies in {n_scenarios} scenarios, "
            f"with {self.settings.replicates} replicates each."
        ]
        if self.settings.replicates < 5:
            lines.append("Warning: so few replicates show the study's shape, but answer nothing.")
        return lines + [
            f"{question} {answer}" for question, answer in zip(QUESTIONS, self.answers(), strict=True)
        ]


def summarise(runs: pd.DataFrame, settings: StudySettings) -> StudyFindings:
    """Average over replicates, and make the comparisons."""
    groups = runs.drop(columns="replicate").groupby([*SCENARIO, "strategy"], sort=False)
    means, errors = groups.mean(), groups.sem().add_suffix("_se")
    summary = means.join(errors)[[name + suffix for name in means.columns for suffix in ("", "_se")]]
    bound, records = special.stdtrit(settings.replicates - 1, 0.975), []
    for scenario, own in runs.groupby(SCENARIO, sort=False):
        rmse = own.pivot(index="replicate", columns="strategy", values="rmse")
        pairs = [(3, name, "all-genes") for name in ("effect-size", "information")]
        if scenario[0] == REGIMES[0]:
            pairs += [(1, "effect-size", name) for name in ("variance-ratio", "markers", "condition-number")]
        elif scenario[2] == min(settings.discordant_shares):
            pairs += [(2, "information", name) for name in UNIVARIATE]
        for question, strategy, other in pairs:
            difference = rmse[strategy] - rmse[other]
            is_clear = abs(difference.mean()) > bound * difference.sem()
            records.append(
                {
                    "question": question,
                    **dict(zip(SCENARIO, scenario, strict=True)),
                    "strategy": strategy,
                    "other": other,
                    "rmse": rmse[strategy].mean(),
                    "other_rmse": rmse[other].mean(),
                    "difference": difference.mean(),
                    "difference_se": difference.sem(),
                    "verdict": "unclear" if not is_clear else "lower" if difference.mean() < 0 else "higher",
                }
            )
    comparisons = pd.DataFrame(records).sort_values("question", kind="stable", ignore_index=True)
    return StudyFindings(summary.reset_index(), comparisons, runs, settings)
