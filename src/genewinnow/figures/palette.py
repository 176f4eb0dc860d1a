"""The colours of figures and reports, chosen to stay apart under red-green colour blindness."""

UP, DOWN, QUIET, INK = "#c8501e", "#1f6fb2", "#b4bcc6", "#1d2733"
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
