import base64

import numpy as np

from genewinnow.figures.frame import Store


def test_arrays_come_back_whole_from_the_narrowest_aligned_type():
    arrays = {
        "flags": ([True, False, True], "u1"),
        "fractions": ([0.5, 2.0], "f4"),
        "bytes": ([255.0], "u1"),
        "counts": ([256, 65535], "u2"),
        "large": ([2**24 + 1], "u4"),
        "negative": ([-1, 3], "f4"),
        "missing": ([np.nan, np.inf, 1], "f4"),
        "empty": ([], "u1"),
    }
    store = Store()
    store.add(earlier=[1])
    handle = store.add(**{name: values for name, (values, _) in arrays.items()})
    content = base64.b64decode(store.blocks[handle["block"]])
    for name, (values, expected) in arrays.items():
        kind, start, length = handle["arrays"][name]
        assert kind == expected and start % int(kind[1]) == 0
        np.testing.assert_array_equal(np.frombuffer(content, f"<{kind}", length, start), values)
