"""Which of a formula's columns are centred, and which belong to the condition."""

import numpy as np
import pandas as pd
import pytest

from genewinnow.design.question import Question
from genewinnow.design.samples import read_samples

AGES = np.array([31.0, 45, 52, 38, 70, 66, 59, 41])
SHEET = pd.DataFrame(
    {
        "donor": list("abcdefgh"),
        "arm": ["x", "y"] * 4,
        "farm": list("ppqqppqq"),
        "age": AGES,
        "age.years": AGES,
    }
)


def read(formula):
    return read_samples(SHEET, Question("donor", "arm", "x", formula=formula, summed=True))


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(age - 60)", AGES - 60),
        ("I((age.years - 60) / 10)", (AGES - 60) / 10),
        ("{-60 + age}", AGES - 60),
        ("age", AGES - AGES.mean()),
        ("I(age / 10)", (AGES - AGES.mean()) / 10),
        ("log(age + 1)", np.log(AGES + 1) - np.log(AGES + 1).mean()),
        ("scale(age.years)", (AGES - AGES.mean()) / AGES.std(ddof=1)),
    ],
)
def test_a_number_in_an_interaction_is_centred_unless_it_was_shifted(term, values):
    np.testing.assert_allclose(read(f"~ arm * {term}").comparison[:, 2], values, atol=1e-9)


def test_a_name_that_ends_as_the_conditions_does_is_not_the_condition():
    columns = read("~ arm:farm").columns
    assert dict(zip(columns.names, columns.is_condition, strict=True)) == {
        "Intercept": False,
        "farm[q]": False,
        "arm[y]:farm[p]": True,
        "arm[y]:farm[q]": True,
    }
