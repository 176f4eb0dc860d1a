"""The result of `run_study`, and what can be done with it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from genewinnow.bulk.study.answers import answer_all
from genewinnow.bulk.study.design import KEPT, SCENARIO, level_in_words
from genewinnow.bulk.study.settings import StudySettings
from genewinnow.errors import plural
from genewinnow.results.base import Result, as_record
from genewinnow.results.rows import NUMBER, TEXT, WHOLE, Column, Table, with_errors
from genewinnow.settings import require_choice
from genewinnow.status import Note

_SCENARIO = {
    "regime": Column(TEXT, "'mean-driven', 'covariance-only' or 'own reference'"),
    "n_cells": Column(WHOLE, "The reference's cells of an average type; of your own, the most of any"),
    "imbalance": Column(NUMBER, "The cells of its commonest type over those of its rarest"),
    "discordant": Column(NUMBER, "The share of genes that the bulk's platform measures otherwise"),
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
    "rare_recall": "The share of rare types (up to 5%) of which at least half is found",
    "inner_rmse": "The error that the inner folds saw, if they chose the size",
}
_QUESTION = Column(WHOLE, "The number of the question that it answers")
_PAIR = {
    "strategy": _STRATEGY,
    "other": Column(TEXT, "The strategy that it is compared with"),
    "rmse": Column(NUMBER, "The strategy's error"),
    "other_rmse": Column(NUMBER, "The other's error"),
}
_MARGIN = {
    "ratio": Column(NUMBER, "The strategy's error over the other's"),
    "ratio_low": Column(NUMBER, "The lower end of its 95% interval"),
    "ratio_high": Column(NUMBER, "The upper end of its 95% interval"),
    "verdict": Column(TEXT, "'lower' or 'higher' if that interval leaves out 1, or else 'unclear': a tie"),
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
            "question": _QUESTION,
            **_SCENARIO,
            **_PAIR,
            "difference": Column(NUMBER, "Their difference, paired by replicate"),
            "difference_se": Column(NUMBER, "Its standard error"),
            **_MARGIN,
        },
    ),
    "verdicts": Table(
        "pair of strategies and group of scenarios, whose errors are averaged geometrically",
        {
            "question": _QUESTION,
            "scenarios": Column(TEXT, "'all', or the levels that the group's scenarios share"),
            "n_scenarios": Column(WHOLE, "The scenarios in the group"),
            **_PAIR,
            **_MARGIN,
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
            "place": Column(TEXT, "The place on the Pareto front that the inner folds chose, if any"),
        },
        keys=(*SCENARIO, "replicate", "strategy"),
    ),
}


@dataclass(frozen=True, repr=False)
class Study(Result):
    """How the strategies of `select_panel` compare, on simulated tissues or on your own reference.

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
    verdicts: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __post_init__(self, _made: Any) -> None:
        if self.has_first_design:
            vars(self)["settings"] = replace(self.settings, imbalance=(1.0,), nested=())
            vars(self)["KEYS"] = {
                name: tuple(key for key in keys if key != "imbalance") for name, keys in self.KEYS.items()
            }
        super().__post_init__(_made)

    @property
    def has_first_design(self) -> bool:
        """Whether it was saved when all types were of one size, and every strategy had the presence gate."""
        return self.verdicts.columns.empty

    def recovery(self, regime: str) -> pd.DataFrame:
        """Get the share of each class of genes that each strategy keeps.

        Parameters
        ----------
        regime : {'mean-driven', 'covariance-only', 'own reference'}
            One of the regimes that the study ran.

        Returns
        -------
        pandas.DataFrame
            Strategies by classes, averaged over the regime's scenarios.

        Raises
        ------
        InputError
            If the study has no such regime, or a table has lost rows in place.
        """
        runs = self._of_regime("runs", regime).groupby("strategy", sort=False)
        return runs[list(KEPT.values())].mean().set_axis(list(KEPT), axis=1)

    def scenarios(self, regime: str) -> dict[str, pd.DataFrame]:
        """Split a regime's rows of `summary` by scenario.

        Parameters
        ----------
        regime : {'mean-driven', 'covariance-only', 'own reference'}
            One of the regimes that the study ran.

        Returns
        -------
        dict of str to pandas.DataFrame
            The rows, under a name for each scenario.

        Raises
        ------
        InputError
            If the study has no such regime, or a table has lost rows in place.
        """
        rows = self._of_regime("summary", regime)
        factors = [name for name in SCENARIO[1:] if name in rows]
        groups = rows.groupby(factors)
        return {", ".join(map(level_in_words, factors, levels)): part for levels, part in groups}

    def _of_regime(self, table: str, regime: str) -> pd.DataFrame:
        rows = getattr(self.in_order(), table)
        require_choice("regime", regime, self.settings.regimes)
        return rows[rows["regime"] == regime]

    def answers(self) -> list[str]:
        """Answer the three questions of the study's design from the numbers alone.

        `sentences` has two more: on cross-validation, and on the strategy with the lowest error.

        Returns
        -------
        list of str
            An answer to each question, over all scenarios. It names the winner of each comparison or
            a tie, with the margin and its 95% interval, as `verdicts` has them.

        Raises
        ------
        InputError
            If a table has lost rows in place.
        """
        return [answer.text for answer in answer_all(self.in_order())[:3]]

    def sentences(self) -> list[str]:
        """Give the design, then each question with its answer.

        Returns
        -------
        list of str
            The sentences.
        """
        answers = answer_all(self.in_order())
        return [*self._opening(), *(Note(f"{each.question} {each.text}", "answer") for each in answers)]

    def _opening(self) -> list[str]:
        n_strategies = self.summary["strategy"].nunique()
        replicates = self.settings.replicates
        design = (
            f"{n_strategies} {'strategy' if n_strategies == 1 else 'strategies'} in "
            f"{plural(len(self.summary) // n_strategies, 'scenario')}, with {replicates} replicates each."
        )
        lines: list[str] = [Note(design, "design")]
        if replicates < 5:
            text = "Warning: so few replicates show the study's shape, but answer nothing."
            lines.append(Note(text, "warning"))
        return [*lines, *self.notes]

    def _summary(self) -> list[str]:
        if self.has_first_design:
            return self.sentences()
        lines = self._opening()
        for answer in answer_all(self):
            lines += ["", answer.question, answer.short, *(f"  {detail}" for detail in answer.details)]
        return lines

    def _record(self) -> dict[str, Any]:
        return {"settings": as_record(self.settings)}

    def _write_report(self, path: Path) -> None:
        from genewinnow.bulk.study.page import write_report

        write_report(self, path)
