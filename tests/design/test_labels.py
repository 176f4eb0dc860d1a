import numpy as np
import pandas as pd
import pytest

from genewinnow import InputError
from genewinnow.design import labels


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (pd.Series(["d10", "d2", " d2 ", "", "nan", None, "NA"]), ["d2", "d10"]),
        (pd.Series([1.0, np.nan, 2.5]), ["1", "2.5"]),
        (pd.Series([0.1, 0.3], dtype="float32"), ["0.1", "0.3"]),
        (pd.Series([0.1, 0.3], dtype="float32").astype("category"), ["0.1", "0.3"]),
        (pd.Series([1, None], dtype="Int64"), ["1"]),
        (pd.Series([b"case", b"control"]), ["case", "control"]),
        (pd.Series(["trait\u00e9", "traite\u0301"]), ["trait\u00e9"]),
        (pd.Series(["007", "7"]), ["007", "7"]),
        (pd.Series(["None", "statin"]), ["None", "statin"]),
    ],
)
def test_labels_are_spelt_as_a_user_would_type_them(values, levels):
    assert list(labels.as_labels(values).categories) == levels


def test_a_donor_may_be_called_na_but_not_none():
    assert list(labels.as_identifiers(pd.Series(["NA", "None", "nan", "JB"])).categories) == ["JB", "NA"]


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        (["34", "34,5", " 7.25", "1e2", ""], [34, 34.5, 7.25, 100, np.nan]),
        (["1,250", "2,5"], [1.25, 2.5]),
        ([1, np.inf], [1, np.nan]),
    ],
)
def test_numbers_are_read_from_text(values, numbers):
    np.testing.assert_array_equal(labels.as_numbers(pd.Series(values), "age"), numbers)


@pytest.mark.parametrize("values", [["F", "M"], [True, False], ["1", "a", "b"]])
def test_labels_are_not_numbers(values):
    assert labels.as_numbers(pd.Series(values), "x") is None


@pytest.mark.parametrize(
    ("values", "named"), [(["34", "50", "90+"], r"'90\+'"), (["900", "1,250"], "'1,250'")]
)
def test_doubtful_numbers_are_named(values, named):
    with pytest.raises(InputError, match=named):
        labels.as_numbers(pd.Series(values), "age")


@pytest.mark.parametrize(
    ("numbers", "name", "expected"),
    [
        ([1, 2, 3], "x", True),
        ([104, 230, 377], "Seq run", True),
        ([34, 35, 36], "age", False),
        ([0.5, 1.5, 2.5], "batch", False),
    ],
)
def test_codes_are_told_from_measurements(numbers, name, expected):
    assert labels.looks_like_codes(np.array(numbers, float), name) is expected


@pytest.mark.parametrize("other", ["not treated.", "not  treated", "ｎｏｔ treated"])
def test_slips_of_typing_never_become_groups(other):
    with pytest.raises(InputError, match="Spell them alike"):
        labels.require_one_spelling(pd.Categorical(["not treated", other, "case"]), "arm")


def test_a_column_is_found_in_another_letter_case_unless_that_is_a_guess():
    table = pd.DataFrame({"AGE": [1], "Sex": [2], "SEX": [3]})
    assert [labels.column(table, name, "--covariate")[0] for name in ("age", "SEX")] == [1, 3]
    with pytest.raises(InputError, match="'sex' is not a column"):
        labels.column(table, "sex", "--covariate")
