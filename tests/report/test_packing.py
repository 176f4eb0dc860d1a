import base64

import numpy as np
import pandas as pd
import pytest

from genewinnow.figures.chart import Points
from genewinnow.figures.frame.packing import Rounded, Store


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, False, True], "u1"),
        ([0.5, 2.0], "f4"),
        ([255.0, 0], "u1"),
        ([256, 65535], "u2"),
        ([2**24 + 1, 0], "u4"),
        ([-1, 3], "f4"),
        ([np.nan, np.inf, 1], "f4"),
        ([], "u1"),
    ],
)
def test_arrays_come_back_whole_from_the_narrowest_type(values, expected):
    store = Store()
    store.pack(np.array([7, 1]))
    handle = store.pack(np.array(values))
    kind, content = list(store.blocks)[handle["$"]].split(":")
    assert kind == expected
    np.testing.assert_array_equal(np.frombuffer(base64.b64decode(content), f"<{kind}"), values)


def test_a_chart_of_a_tables_columns_adds_no_numbers():
    rng, store = np.random.default_rng(0), Store()
    table = pd.DataFrame({"x": rng.random(999), "y": rng.random(999), "name": rng.choice(["a", "b"], 999)})
    store.pack(table)
    before = set(store.blocks)
    store.pack(Points(table["x"].to_numpy().copy(), table["y"], names=table["name"], rows=table.index >= 9))
    assert set(store.blocks) - before == {"range:9:990"}


def test_the_page_gets_back_what_was_packed(show):
    data = {
        "texts": pd.Series(["</script>", None, "__proto__"]),
        "run": np.arange(3, 6),
        "whole": pd.Series([1, None], dtype="Int64"),
        "rough": Rounded(np.array([-9, 0.26, np.nan, 9]), 0, 1, 4),
        "plain": [np.float32(0.5), np.nan, np.int64(2), "text"],
    }
    found = show(data).evaluate("Object.values(GW.unpack(GW.data)).map((part) => Array.from(part, String))")
    assert dict(zip(data, found, strict=True)) == {
        "texts": ["</script>", "", "__proto__"],
        "run": ["3", "4", "5"],
        "whole": ["1", "NaN"],
        "rough": ["0", "0.25", "NaN", "1"],
        "plain": ["0.5", "null", "2", "text"],
    }
