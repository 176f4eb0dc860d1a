"""The result of `run_study`, and what can be done with it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from genewinnow.bulk.study.settings import StudySettings
from genewinnow.errors import plural
from genewinnow.results.base import Result, as_record
from genewinnow.results.rows import NUMBER, TEXT, WHOLE, Column, Table, with_errors
from genewinnow.simulate.screening import GENE_CLASSES
from genewinnow.status import Note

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

_SCENARIO = {
    "regime": Column(TEXT, "'mean-driven' or 'covariance-only'"),
    "n_cells": Column(WHOLE, "The reference's cells of each type"),
    "discordant": Column(NUMBER, "The share of markers that the bulk's platform measures otherwise"),
}
_STRATEGY = Column(TEXT, "The strategy")
_MEASURES = {
    **{column: f"The share kept of the {name} genes" for name, column in KEPT.items()},
    "rmse": "The fractions' root mean square error",
    "mae": "Their mean absolute error",
    "worst_type_rmse": "The error of the worst type",
    "default_solver_rmse": "The error under the default solver",
    "balanced_rmse": "The error in balanced compositions",
    "rare_type_rmse": "The error in compositions with a rare type",
    "sparse_rmse": "The error in sparse compositions",
    "near_collinear_rmse": "The error in compositions of the most alike types",
    "flagged_discordant": "The share of discordant panel genes that the range bound flags",
    "flagged_others": "The share of other panel genes that it flags",
}
_TABLES = {
    "summary": Table(
        "scenario and strategy, with the means of `runs`",
        {
            **_SCENARIO,
            "strategy": _STRATEGY,
            **with_errors({"n_genes": "The panel's size", **_MEASURES}),
        },
        keys=(*SCENARIO, "strategy"),
    ),
    "comparisons": Table(
        "scenario and pair of strategies",
        {
            "question": Column(WHOLE, "The number of the question that it answers"),
            **_SCENARIO,
            "strategy": _STRATEGY,
            "other": Column(TEXT, "The strategy that it is compared with"),
            "rmse": Column(NUMBER, "The strategy's error"),
            "other_rmse": Column(NUMBER, "The other's error"),
            "difference": Column(NUMBER, "Their difference, paired by replicate"),
            "difference_se": Column(NUMBER, "Its standard error"),
            "verdict": Column(TEXT, "'lower', 'higher' or 'unclear', by a t-test at 5%"),
        },
    ),
    "runs": Table(
        "scenario, replicate and strategy",
        {
            **_SCENARIO,
            "replicate": Column(WHOLE, "The replicate's number"),
            "strategy": _STRATEGY,
            "n_genes": Column(WHOLE, "The panel's size"),
            **{name: Column(NUMBER, meaning) for name, meaning in _MEASURES.items()},
        },
        keys=(*SCENARIO, "replicate", "strategy"),
    ),
}


@dataclass(frozen=True, repr=False)
class Study(Result):
    """How the strategies of `select_panel` compare on simulated tissues.

    Attributes
    ----------
    settings : StudySettings
        The scenarios and the number of replicates.

    Examples
    --------
    >>> import genewinnow as gw
    >>> gw.Study.describe("comparisons").loc["difference", "meaning"]
    'Their difference, paired by replicate'
    """

    COMMAND: ClassVar = "study"
    TABLES: ClassVar = _TABLES

    summary: pd.DataFrame
    comparisons: pd.DataFrame
    runs: pd.DataFrame
    settings: StudySettings

    def recovery(self, regime: str) -> pd.DataFrame:
        """Get the share of each class of genes that each strategy keeps.

        Parameters
        ----------
        regime : {'mean-driven', 'covariance-only'}
            Whether all types differ in their means, or two only in covariance.

        Returns
        -------
        pandas.DataFrame
            Strategies by classes, averaged over the regime's scenarios.

        Raises
        ------
        InputError
            If a table has lost rows in place.
        """
        result = self.in_order()
        runs = result.runs[result.runs["regime"] == regime].groupby("strategy", sort=False)
        return runs[list(KEPT.values())].mean().set_axis(list(KEPT), axis=1)

    def scenarios(self, regime: str) -> dict[str, pd.DataFrame]:
        """Split a regime's rows of `summary` by scenario.

        Parameters
        ----------
        regime : {'mean-driven', 'covariance-only'}
            Whether all types differ in their means, or two only in covariance.

        Returns
        -------
        dict of str to pandas.DataFrame
            The rows, under a name for each scenario.

        Raises
        ------
        InputError
            If a table has lost rows in place.
        """
        result = self.in_order()
        groups = result.summary[result.summary["regime"] == regime].groupby(SCENARIO[1:])
        return {f"{n_cells} cells, {share:.0%} discordant": part for (n_cells, share), part in groups}

    def answers(self) -> list[str]:
        """Answer the study's three questions from the numbers alone.

        Returns
        -------
        list of str
            An answer to each question.

        Raises
        ------
        InputError
            If a table has lost rows in place.
        """
        result = self.in_order()
        compared = [
            result._compare(result.comparisons[result.comparisons["question"] == number])
            for number in (1, 2, 3)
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
        return [compared[0], shares + compared[1], compared[2]]

    @staticmethod
    def _compare(rows: pd.DataFrame) -> str:
        sentences = []
        for (regime, strategy), group in rows.groupby(["regime", "strategy"], sort=False):
            parts = [
                f"{part['rmse'].mean() / part['other_rmse'].mean():.2f} times that of {other} (clearly lower "
                f"in {(part['verdict'] == 'lower').sum()}, higher in {(part['verdict'] == 'higher').sum()})"
                for other, part in group.groupby("other", sort=False)
            ]
            scenarios = plural(len(group) // len(parts), f"{regime} scenario")
            sentences.append(f"In {scenarios}, the error of {strategy} is {'; '.join(parts)}.")
        return " ".join(sentences)

    def sentences(self) -> list[str]:
        """Give the design, then each question with its answer.

        Returns
        -------
        list of str
            The sentences.
        """
        n_scenarios = len(self.summary.drop_duplicates(SCENARIO))
        replicates = self.settings.replicates
        design = (
            f"{len(STRATEGIES)} strategies in {n_scenarios} scenarios, with {replicates} replicates each."
        )
        lines: list[str] = [Note(design, "design")]
        if replicates < 5:
            text = "Warning: so few replicates show the study's shape, but answer nothing."
            lines.append(Note(text, "warning"))
        for question, answer in zip(QUESTIONS, self.answers(), strict=True):
            lines.append(Note(f"{question} {answer}", "answer"))
        return lines

    def _summary(self) -> list[str]:
        return self.sentences()

    def _record(self) -> dict[str, Any]:
        return {"settings": as_record(self.settings)}

    def _write_report(self, path: Path) -> None:
        from genewinnow.bulk.study.page import write_report

        write_report(self, path)
