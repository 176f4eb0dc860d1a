"""What the study runs: its scenarios, its entrants, and the pairs of them that answer each question."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

from genewinnow.bulk.study.settings import OWN, REGIMES, StudySettings
from genewinnow.simulate.screening import GENE_CLASSES

KEPT = {name: "kept_" + name.replace(" ", "_").replace("-", "_") for name in GENE_CLASSES}


class Scenario(NamedTuple):
    regime: str
    n_cells: int
    imbalance: float
    discordant: float

    def stream(self, seed: int, replicate: int) -> list[int]:
        """A run's seed, which does not depend on the design's other scenarios."""
        levels = round(1000 * self.imbalance), round(1000 * self.discordant)
        return [seed, (*REGIMES, OWN).index(self.regime), self.n_cells, *levels, replicate]


SCENARIO = list(Scenario._fields)


def scenarios(settings: StudySettings) -> list[Scenario]:
    """Every combination of the factors' levels."""
    levels = product(
        settings.regimes,
        sorted(map(int, settings.cells_per_type)),
        sorted(map(float, settings.imbalance)),
        sorted(map(float, settings.discordant_shares)),
    )
    return [Scenario(*each) for each in levels]


def level_in_words(factor: str, level: Any) -> str:
    """A factor's level, as it stands in a scenario's name."""
    if factor == "imbalance":
        return "equal types" if level == 1 else f"types {level:g}:1"
    if factor == "discordant":
        return f"{100 * level:g}% discordant"
    return f"{level} cells" if factor == "n_cells" else str(level)


@dataclass(frozen=True)
class Entrant:
    """A strategy of `panel` as the study runs it. `letter` is its name in the source, if it has one."""

    strategy: str
    letter: str
    about: str
    has_presence_gate: bool = False
    search: Mapping[str, Any] = field(default_factory=dict)  # what it changes in the search's settings
    skips_test: bool = False  # every gene passes the test that the types differ
    stays_in_shortlist: bool = False  # no gene that failed that test is offered
    is_nested: bool = False

    @property
    def pool_key(self) -> str:
        """Equal for entrants that choose from the same genes under the same model."""
        return repr((self.has_presence_gate, self.search, self.skips_test, self.stays_in_shortlist))


# The source gives the presence gate to B, to the searches within B's shortlist, and to G.
ENTRANTS = {
    "markers": Entrant("markers", "", "Each type's best markers in turn: the default of panel"),
    "variance-ratio": Entrant("variance-ratio", "A", "Between over within, every cell counting alike"),
    "variance-ratio (types)": Entrant(
        "effect-size", "A", "Between over within, every type counting alike", skips_test=True
    ),
    "effect-size": Entrant("effect-size", "B", "The F-test as a gate, then a rank by effect size", True),
    "condition-number": Entrant("condition-number", "C", "The best conditioned list of markers"),
    "four-scores": Entrant("four-scores", "D", "The union of four scores"),
    "pareto": Entrant("pareto", "E", "NSGA-II within the shortlist of B", True),
    "pareto (network)": Entrant("pareto", "", "E, with the linked genes added", True, {"network": True}),
    "stable-pareto": Entrant("stable-pareto", "D+E", "NSGA-II within the shortlist of D"),
    "information": Entrant("information", "", "The A-optimal search, beyond the shortlist", True),
    "information (D)": Entrant(
        "information", "", "The D-optimal search, beyond the shortlist", True, {"criterion": "D"}
    ),
    "information (D, gated)": Entrant(
        "information",
        "F",
        "The D-optimal search within the shortlist of B",
        True,
        {"criterion": "D"},
        stays_in_shortlist=True,
    ),
    "all-genes": Entrant("all-genes", "G", "No selection", True),
}
UNIVARIATE = tuple(ENTRANTS)[:6]
SEARCHES = tuple(ENTRANTS)[6:-1]
NESTED = "{} (nested)"


def entrants(settings: StudySettings) -> dict[str, Entrant]:
    """The strategies asked for, each with its variants, and then those whose size is cross-validated."""
    wanted = {*(settings.strategies or ENTRANTS), *settings.nested}
    chosen = {label: entrant for label, entrant in ENTRANTS.items() if label.split(" (")[0] in wanted}
    for name in settings.nested:
        about = f"As {name}, with its size" + " and its place on the front" * ("pareto" in name)
        chosen[NESTED.format(name)] = replace(
            ENTRANTS[name], about=f"{about} chosen by cross-validation", is_nested=True
        )
    return chosen


@dataclass(frozen=True)
class Question:
    """`pairs` are compared over all scenarios, and within the groups that each of the `splits` makes."""

    text: str
    pairs: tuple[tuple[str, str], ...] = ()
    splits: tuple[tuple[str, ...], ...] = (("regime", "discordant"),)

    def pairs_among(self, labels: Collection[str]) -> list[tuple[str, str]]:
        return [pair for pair in self.pairs if set(pair) <= set(labels)]


QUESTIONS = {
    1: Question(
        "Does the gate with an effect-size rank beat a plain ratio, or lists of markers?",
        tuple(
            ("effect-size", other)
            for other in ("variance-ratio", "variance-ratio (types)", "condition-number", "markers")
        ),
        (("imbalance",), ("regime", "discordant")),
    ),
    2: Question(
        "When two types differ in covariance only, does a search keep the genes that screens drop?",
        tuple(
            (search, "effect-size")
            for search in ("information", "information (D, gated)", "pareto", "pareto (network)")
        ),
    ),
    3: Question(
        "How much does selection change the error, beside keeping every gene?",
        tuple((name, "all-genes") for name in ("effect-size", "markers", "information")),
    ),
    4: Question(
        "Does it pay to choose the size by cross-validation, and to run the whole pipeline?",
        (
            *((NESTED.format(name), name) for name in ENTRANTS),
            (NESTED.format("stable-pareto"), "effect-size"),
        ),
    ),
    5: Question("Which strategy has the lowest error?"),  # its pairs are the leader and each other
}
RANKING = 5
