import numpy as np
import pandas as pd
import pytest

from genewinnow.design.groups import combinations, distinct_in_groups


@pytest.mark.parametrize("sort", [False, True])
def test_groups_are_those_of_pandas(sort):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "label": pd.Categorical(rng.choice(["b", "a", "c"], 200), ["c", "unused", "b", "a"]),
            "text": rng.choice(["x", "y", ""], 200),
            "number": rng.integers(4, size=200) / 2,
        }
    )
    groups = table.groupby(["label", "text"], observed=True, sort=sort)
    found = combinations(table["label"], table["text"], sort=sort)
    np.testing.assert_array_equal(found, groups.ngroup())
    np.testing.assert_array_equal(distinct_in_groups(found, table["number"]), groups["number"].nunique())
