"""What a column's name and values say about it, going by the words that the field uses."""

from __future__ import annotations

import re
from collections.abc import Sequence

DONOR = "donor"
SAMPLE = "sample"
CONDITION = "condition"
CELL_TYPE = "cell type"
BATCH = "batch"
COVARIATE = "covariate"
SEX = "sex"
AGE = "age"
CLUSTER = "cluster"
TECHNICAL = "technical"

_SUFFIX = r"( ?(ids?|uuid|name|no|nr|num|number|code|label|\d+))*"
# The first that matches counts, so that 'donor_age' is an age and 'cell_type_score' no cell type.
_NAMES = {
    TECHNICAL: r".*\b(n ?(counts?|genes?|features?|umis?|reads|cells)|total|pct|percent|mito|score|prob\w*|"
    r"conf|confidence|doublets?|scrublet|phase|qc|umap|tsne|source|method|barcodes?|outlier|pass\w*)\b.*",
    SEX: r".*\b(sex|gender)\b.*",
    AGE: r".*\bage\b.*",
    CELL_TYPE: r".*\b(cell ?(sub)?(types?|class|group|label|state|ontology|identity)|annot\w*|lineage|"
    r"subclass)\b.*|ct|labels?|(cell )?population",
    CLUSTER: r".*\b((sub)?clusters?|leiden|louvain|snn res)\b.*",
    BATCH: r".*\b(batch|run|lane|pool|plate|chip|flow ?cell|site|cent(er|re)|cohort|chemistry|assay|study|"
    r"dataset|platform|date|experiment)\b.*",
    CONDITION: r".*\b(cond|condition|disease|diagnosis|dx|treatment|treated|stim|stimulation|genotype|"
    r"status|group|arm|phenotype|case|time ?point|time|visit|day|dose|drug|infection|severity|response)\b.*",
    DONOR: r"(\w+ )?(donor|patient|subject|individual|indiv|ind|participant|person|animal|mouse|rat|"
    rf"embryo|pid){_SUFFIX}",
    SAMPLE: rf"(\w+ )?((bio)?sample|specimen|library|orig ident|replicate|channel|file){_SUFFIX}",
    COVARIATE: r".*\b(bmi|pmi|rin|ethnicity|ancestry|race|smok\w+|weight|tissue|region|stage)\b.*",
}
_CONTROL = re.compile(
    r"controls?|ctrl?|ctl|cntrl|con|healthy|hc|normal|wt|wild ?type|un(treated|stim\w*|infected|affected)|"
    r"vehicle|veh|dmso|pbs|saline|mock|sham|placebo|baseline|scrambled?|non ?targeting"
)
_ABSENCE = re.compile(r"([a-z]+ ?)?0+( ?[a-z]+)?|false|(no|non|not|pre|before)\b.*|none|neg|negative|ref")
_CELL_WORDS = re.compile(
    r"\b(cells?|\w+(cyte|blast|phage|phil|glia|thelial)s?|neurons?|cd ?\d+\w*|nk|[cp]?dc|mono|treg|opc|"
    r"astro|oligo|excitatory|inhibitory|platelets?|plasma|stromal?|myeloid|lymphoid|progenitors?)\b"
)
_PLACEHOLDER = re.compile(r"un(known|assigned|labell?ed|classified|determined)|missing|ambiguous|doublets?|")
# As CELLxGENE marks cells of no one donor, and as demultiplexing does.
_NOBODY = re.compile(
    r"pool(ed)?( donors?)?|mixed|multiple( donors?)?|multiplets?|negative|"
    r"not (assigned|available|reported|known)|null|dbl"
)
# A word for no one person, with a number or a word for donors on either side.
_ONE_OF_NOBODY = re.compile(
    r"((donor|patient|subject|individual|sample)s? ?)?(pool(ed)?|unknown|unassigned|ambiguous|doublets?)"
    r"( ?(donor|patient|subject|individual|sample|cell)s?)?( ?\d+| [a-z])?"
)
_SEXES = (("f", "m"), ("female", "male"), ("woman", "man"), ("xx", "xy"))
SEX_OF_WORD = {word: sex for pair in _SEXES for word, sex in zip(pair, ("female", "male"), strict=True)}
_TECHNICAL_VALUES = ({"g1", "s", "g2m"}, {"singlet", "doublet"})
_MOST_ARMS = 8


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def read_name(name: str) -> str:
    """The kind of column that goes by this name, or ''."""
    spellings = _words(re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", name)), _words(name)
    for kind, pattern in _NAMES.items():
        if any(re.fullmatch(pattern, words) for words in spellings):
            return kind
    return ""


def read_values(levels: Sequence[str]) -> str:
    """The kind of column that holds these values, or ''."""
    words = {_words(level) for level in levels[:200]}
    if len(words) <= 4 and any(map(words.issuperset, _SEXES)):
        return SEX
    if len(words) <= 4 and any(usual <= words for usual in _TECHNICAL_VALUES):
        return TECHNICAL
    if sum(bool(_CELL_WORDS.search(word)) for word in words) >= max(2, 0.4 * len(words)):
        return CELL_TYPE
    if len(words) <= _MOST_ARMS and any(_CONTROL.fullmatch(word) for word in words):
        return CONDITION
    return ""


def control_like(levels: Sequence[str]) -> list[str]:
    """The levels that read most like a control."""
    signs = (_CONTROL.fullmatch, _ABSENCE.fullmatch, _holds_control_word)
    found = ([level for level in levels if reads_so(_words(level))] for reads_so in signs)
    return next(filter(None, found), [])


def default_control(levels: Sequence[str]) -> str:
    """The control where none is named: the first level that reads like one, or else the first of all."""
    return (control_like(levels) or levels)[0]


def likely_control(levels: Sequence[str]) -> str | None:
    """The level that reads most like a control, unless several do so equally."""
    found = control_like(levels)
    return found[0] if len(set(map(_words, found))) == 1 else None


def placeholders(levels: Sequence[str]) -> list[str]:
    """The labels that stand for no label."""
    return [level for level in levels if _PLACEHOLDER.fullmatch(_words(level))]


def nobodies(donors: Sequence[str]) -> list[str]:
    """The donors' names that stand for no one person. CELLxGENE's 'na' is one, and the initials 'NA' not.

    Where half the names or more are like 'pool 1', pools of animals are the study's replicates.
    """
    signs = (_PLACEHOLDER.fullmatch, _NOBODY.fullmatch)
    found = {name for name in donors if name == "na" or any(reads_so(_words(name)) for reads_so in signs)}
    others = set(donors) - found
    alike = {name for name in others if _ONE_OF_NOBODY.fullmatch(_words(name))}
    if 2 * len(alike) < len(others):
        found |= alike
    found |= {name for name in others if "+" in name and others.issuperset(name.split("+"))}
    return [name for name in donors if name in found]


def _holds_control_word(words: str) -> bool:
    return any(_CONTROL.fullmatch(word) for word in words.split())
