import pandas as pd
import pytest

from genewinnow.bulk.mixture.compare import compare_groups, read_groups


@pytest.mark.parametrize(
    ("low", "high", "control", "contrast", "difference"),
    [
        ("control", "case", None, "case vs control", 0.4),
        ("WT", "KO", None, "KO vs WT", 0.4),
        ("pre", "post", None, "post vs pre", 0.4),
        ("south", "north", None, "south vs north", -0.4),
        ("control", "case", "case", "control vs case", -0.4),
    ],
)
def test_the_control_is_the_one_named_or_the_one_that_reads_so(low, high, control, contrast, difference):
    groups = read_groups(pd.DataFrame({"group": [low, low, high, high]}), "group", control)
    [row] = compare_groups(pd.DataFrame({"T": [0.1, 0.2, 0.5, 0.6]}), groups).itertuples()
    assert row.contrast == contrast
    assert row.difference == pytest.approx(difference)
