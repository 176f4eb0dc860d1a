"""The colours of figures and reports, chosen to stay apart under red-green colour blindness."""

UP = "#c8501e"
DOWN = "#1f6fb2"
QUIET = "#b4bcc6"
INK = "#1d2733"
GROUPS = (DOWN, UP, "#009e73", "#a4569c", "#d99a00", "#56b4e9", "#6b5b3e", "#5d6875")
MARKS = ("#009e73", "#a4569c", "#d99a00", UP)  # for gene sets
CALLED = "#6b7684"  # for calls, where the colours are taken by gene sets
BARS = "#8db7dc"
DISPERSION = {"estimated": DOWN, "capped": "#d99a00", "boundary": "#a4569c", "failed": INK}
# Neighbours in a stack alternate between dark and light. Beyond these, types take tints of them.
TYPES = (
    DOWN,
    "#e69f00",
    "#00845f",
    "#e3a1c7",
    "#a63d12",
    "#7cc4ef",
    "#6a3d9a",
    "#d9d04a",
    "#6b5b3e",
    "#7fd1b9",
)
_TINTS = (0, -0.45, 0.5, -0.25, 0.25, -0.65, 0.7)

# Ramps, from low to high.
SHADES = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725")  # viridis
AMOUNTS = ("#ffffff", DOWN)
SIGNED = (DOWN, "#ffffff", UP)
MISSING = "#edf0f3"

# A page's colours by name. In dark mode, a chart's colour that is listed here takes its partner.
ON_LIGHT_AND_DARK = {
    "paper": ("#ffffff", "#1a212b"),
    "ink": (INK, "#e6ebf1"),
    "muted": ("#5a6675", "#a3aebc"),
    "quiet": (QUIET, "#5b6776"),
    "called": (CALLED, "#9aa5b3"),
    "missing": (MISSING, "#2b3440"),
    "up": (UP, "#f08a57"),
    "down": (DOWN, "#62a9e6"),
    "bars": (BARS, "#3a6790"),
    "brown": ("#6b5b3e", "#a8926a"),
    "violet": ("#6a3d9a", "#9d72cc"),
    "slate": ("#5d6875", "#8793a1"),
}


def group_colour(number: int) -> str:
    """The colour of a group. Beyond the first eight, groups take darker and then lighter tints."""
    return _tinted(GROUPS, number)


def type_colour(number: int) -> str:
    """The colour of a cell type in a stack."""
    return _tinted(TYPES, number)


def _tinted(colours: tuple[str, ...], number: int) -> str:
    turn, place = divmod(number, len(colours))
    tint = _TINTS[turn % len(_TINTS)]
    channels = bytes.fromhex(colours[place][1:])
    tinted = (value + tint * (255 - value if tint > 0 else value) for value in channels)
    return "#" + bytes(map(round, tinted)).hex()
