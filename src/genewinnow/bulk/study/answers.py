"""The study's answers in words. Every figure in them is read from the result's tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from genewinnow.bulk.study.compare import EVERYWHERE, HIGHER, LOWER, TIE
from genewinnow.bulk.study.design import KEPT, NESTED, QUESTIONS, RANKING, SEARCHES, UNIVARIATE
from genewinnow.bulk.study.settings import OWN, REGIMES
from genewinnow.errors import option, plural
from genewinnow.simulate.screening import COVARIANCE, MARKER, NOISE, PERFECT

if TYPE_CHECKING:
    from genewinnow.bulk.study.result import Study

_MOST = 0.5
_MOST_NAMED = 3


class Answer(NamedTuple):
    """A question, its answer in short, and the sentences that bear it out."""

    number: int
    question: str
    short: str
    details: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return " ".join([self.short, *self.details])


def answer_all(study: Study) -> list[Answer]:
    """Answer each question of a study whose tables are in order."""
    if study.has_first_design:
        return list(_of_first_design(study))
    answers = []
    for (number, question), write in zip(QUESTIONS.items(), _WRITERS, strict=True):
        rows = study.verdicts[study.verdicts["question"] == number]
        if rows.empty:
            wanted = option("nested") if write is _validation else option("strategy")
            answers.append(Answer(number, question.text, f"Not tested: {wanted} left out what it compares."))
            continue
        short, *details = write(study, rows)
        pairs = [] if number == RANKING else _pairs(rows, study.comparisons)
        answers.append(Answer(number, question.text, short, (*details, *pairs)))
    return answers


def change(ratio: float) -> str:
    """A ratio of errors as '12% lower'. Small changes keep decimals, so that they do not read as none."""
    percent = 100 * abs(ratio - 1)
    decimals = 0 if percent >= 9.95 else 1 if percent >= 0.095 else 2
    return f"{percent:.{decimals}f}% {'lower' if ratio < 1 else 'higher'}"


def interval(row: Any) -> str:
    """The ends of a ratio's interval, the nearer to no change first."""
    if row.verdict == TIE:
        return f"{change(row.ratio_low)} to {change(row.ratio_high)}"
    near, far = (row.ratio_high, row.ratio_low) if row.verdict == LOWER else (row.ratio_low, row.ratio_high)
    return f"{change(near).split()[0]} to {change(far).split()[0]}"


def winner(row: Any) -> str:
    return {LOWER: f"{row.strategy} wins", HIGHER: f"{row.other} wins", TIE: "a tie"}[row.verdict]


def is_same(row: Any) -> bool:
    return bool(row.verdict == TIE and row.ratio_low == row.ratio_high)


def _margin(row: Any) -> str:
    if is_same(row):
        return "a tie, with the same error in every run"
    return f"{winner(row)}; the error of {row.strategy} is {change(row.ratio)} (95% interval {interval(row)})"


def _and(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _overall(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["scenarios"] == EVERYWHERE]


def _over(rows: pd.DataFrame) -> str:
    count = rows["n_scenarios"].max()
    return {1: "In the one scenario", 2: "Over both scenarios"}.get(count, f"Over all {count} scenarios")


def _pairs(rows: pd.DataFrame, comparisons: pd.DataFrame) -> Iterator[str]:
    """Each pair over all scenarios, and in any group that has another winner."""
    for (number, strategy, other), pair in rows.groupby(["question", "strategy", "other"], sort=False):
        overall, *groups = pair.itertuples()
        text = f"{strategy} against {other}: {_margin(overall)}."
        if overall.n_scenarios > 1:
            of_pair = comparisons[["question", "strategy", "other"]] == [number, strategy, other]
            each = comparisons["verdict"][of_pair.all(axis=1)]
            wins, losses, ties = ((each == verdict).sum() for verdict in (LOWER, HIGHER, TIE))
            text += f" Scenario by scenario, {strategy} wins {wins}, loses {losses} and ties {ties}."
        for row in groups:
            if row.verdict not in (overall.verdict, TIE):
                text += f" But in the scenarios '{row.scenarios}', {_margin(row)}."
        yield text


def _standing(rows: pd.DataFrame, by: str, verbs: tuple[str, str, str]) -> str:
    """The names in a column, gathered by verdict."""
    overall = _overall(rows)
    named = {
        verb: overall[by][overall["verdict"] == verdict]
        for verb, verdict in zip(verbs, (LOWER, TIE, HIGHER), strict=True)
    }
    return "; it ".join(f"{verb} {_and(names)}" for verb, names in named.items() if len(names))


def _gate(study: Study, rows: pd.DataFrame) -> Iterator[str]:
    wins = _overall(rows)["verdict"] == LOWER
    word = "Yes" if wins.all() else "In part" if wins.any() else "No"
    standing = _standing(rows, "other", ("beats", "ties with", "loses to"))
    yield f"{word}. {_over(rows)}, effect-size {standing}."
    kept = study.summary.groupby("strategy")[list(KEPT.values())].mean()
    names = ["effect-size", rows["other"].iloc[0]]
    shares = [
        f"{kept[KEPT[name]][names[0]]:.0%} and {kept[KEPT[name]][names[1]]:.0%} of the {words}"
        for name, words in ((MARKER, "mean markers"), (PERFECT, "perfect markers"), (NOISE, "noise genes"))
        if kept[KEPT[name]].notna().all()
    ]
    if shares:
        yield f"{_and(names)} keep {'; '.join(shares)}."


def _covariance(study: Study, rows: pd.DataFrame) -> Iterator[str]:
    column = KEPT[COVARIANCE]
    summary = study.summary.dropna(subset=column)
    by_regime = {
        regime: part.groupby("strategy", sort=False)[column]
        for regime in (REGIMES[1], OWN, REGIMES[0])
        if len(part := summary[summary["regime"] == regime])
    }
    if needed := [regime for regime in by_regime if regime != REGIMES[0]]:
        shares = by_regime[needed[0]].mean()
        keeping = [f"{name} ({shares[name]:.0%})" for name in SEARCHES if shares.get(name, 0) > _MOST]
        kept = f"Yes: most are kept by {_and(keeping)}." if keeping else "No search keeps most of them."
    elif study.settings.is_own:
        kept = (
            "No gene was found to differ in covariance only. Such genes are sought only for bulks of few "
            f"cells; see {option('bulk_cells')}."
        )
    else:
        kept = "The design has no such types."
    standing = _standing(rows, "strategy", ("loses to", "ties with", "beats"))
    yield f"{kept} {_over(rows)}, the screen effect-size {standing}."
    for regime, groups in by_regime.items():
        means = groups.mean()
        listed = [
            f"{name} keeps {_share(groups.get_group(name))}" for name in SEARCHES if name in means.index
        ]
        yield (
            f"Of the covariance-only genes in {plural(groups.size().max(), f'{regime} scenario')}, "
            f"{', '.join(listed)}, and the best screen {means[means.index.isin(UNIVARIATE)].max():.0%}."
        )


def _share(by_scenario: pd.Series) -> str:
    """A mean share, with its range over the scenarios if they differ."""
    least, most = (f"{share:.0%}" for share in (by_scenario.min(), by_scenario.max()))
    return f"{by_scenario.mean():.0%}" + ("" if least == most else f" ({least} to {most})")


def _selection(_study: Study, rows: pd.DataFrame) -> Iterator[str]:
    standing = _standing(rows, "strategy", ("loses to", "ties with", "beats"))
    least, most = change(rows["ratio"].min()), change(rows["ratio"].max())
    span = least if least == most else f"from {least} to {most}"
    yield f"{_over(rows)}, keeping every gene {standing}. With selection, the error is {span}."


def _validation(study: Study, rows: pd.DataFrame) -> Iterator[str]:
    own = rows[rows["strategy"] == rows["other"].map(NESTED.format)]
    standing = _standing(
        own, "other", ("lowers the error of", "makes no clear difference to", "raises the error of")
    )
    yield f"{_over(rows)}, beside a fixed size of {study.settings.panel_size}, cross-validation {standing}."
    for name in own["strategy"].unique():
        runs = study.runs[study.runs["strategy"] == name]
        sizes = runs["n_genes"]
        spread = f"on average, from {sizes.min()} to {sizes.max()}" if sizes.nunique() > 1 else "in every run"
        text = f"{name} chose {sizes.mean():.0f} genes {spread}."
        places = runs["place"][runs["place"] != ""].value_counts()
        if len(places):
            listed = _and(f"'{place}' in {count}" for place, count in places.items())
            text += f" Of the panels on the Pareto front it took {listed} of the {len(runs)} runs."
        yield text


def _ranking(_study: Study, rows: pd.DataFrame) -> Iterator[str]:
    for name, group in rows.groupby("scenarios", sort=False):
        where = _over(group) if name == EVERYWHERE else f"In the scenarios '{name}'"
        second = next(group.itertuples())
        tied = list(group["other"][group["verdict"] == TIE])
        if len(tied) > _MOST_NAMED + 1:
            tied[_MOST_NAMED:] = [f"{len(tied) - _MOST_NAMED} others"]
        standing = f"leads, in a tie with {_and(tied)}" if tied else "wins against every other"
        lead = f"{change(second.ratio)} than that of {second.other} (95% interval {interval(second)})"
        if is_same(second):
            lead = f"the same as that of {second.other}"
        yield f"{where}, {second.strategy} {standing}. Its error of {second.rmse:.4f} is {lead}."


_WRITERS = (_gate, _covariance, _selection, _validation, _ranking)


def _of_first_design(study: Study) -> Iterator[Answer]:
    """A folder without verdicts compared fewer pairs in fewer scenarios, and is read as it was written."""
    runs = study.runs
    twins = runs[(runs["regime"] == REGIMES[1]) & (runs["discordant"] == runs["discordant"].min())]
    kept = twins.groupby("strategy")[KEPT[COVARIANCE]].mean()
    shares = (
        f"Of the covariance-only genes, information keeps {kept['information']:.0%}, "
        f"pareto {kept['pareto']:.0%}, "
        f"and the best univariate screen {kept[kept.index.isin(UNIVARIATE)].max():.0%}."
    )
    for number in (1, 2, 3):
        rows = study.comparisons[study.comparisons["question"] == number]
        sentences = [shares] if number == 2 else []
        for (regime, strategy), group in rows.groupby(["regime", "strategy"], sort=False):
            parts = [
                f"{part['rmse'].mean() / part['other_rmse'].mean():.2f} times that of {other} (clearly lower "
                f"in {(part['verdict'] == LOWER).sum()}, higher in {(part['verdict'] == HIGHER).sum()})"
                for other, part in group.groupby("other", sort=False)
            ]
            scenarios = plural(len(group) // len(parts), f"{regime} scenario")
            sentences.append(f"In {scenarios}, the error of {strategy} is {'; '.join(parts)}.")
        yield Answer(number, QUESTIONS[number].text, " ".join(sentences))
