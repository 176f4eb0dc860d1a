import pandas as pd
import pytest

from genewinnow.design.identity import check_expressed_pairing, check_recorded_pairing
from genewinnow.errors import PairingError


@pytest.mark.parametrize(
    ("first", "same", "other"), [("F", "woman", "man"), ("XY", "male", "XX"), ("female", "f", "M")]
)
def test_a_sex_is_the_same_in_any_spelling(first, same, other):
    visits = pd.Categorical(["a", "a"]), pd.Categorical(["pre", "post"]), "visit"
    check_recorded_pairing(pd.DataFrame({"sex": [first, same]}), *visits)
    with pytest.raises(PairingError, match="different 'sex'"):
        check_recorded_pairing(pd.DataFrame({"sex": [first, other]}), *visits)


def test_ages_in_months_may_go_both_ways_in_a_crossover():
    visits = pd.Categorical(list("aabbccdd")), pd.Categorical(["drug", "placebo"] * 4), "arm"
    check_recorded_pairing(pd.DataFrame({"age": [300, 306, 520, 514, 410, 416, 700, 694]}), *visits)
    with pytest.raises(PairingError, match="different 'age'"):
        check_recorded_pairing(pd.DataFrame({"age": [300, 520, 514, 306, 410, 700, 694, 416]}), *visits)


def test_a_steady_record_vouches_for_a_transplant():
    rows = pd.DataFrame({"donor": list("aabb"), "condition": ["before", "after"] * 2})
    rows["expressed_sex"] = ["female", "male", "male", "male"]
    check_expressed_pairing(rows.assign(sex_mismatch=[False, True, False, False]))
    with pytest.raises(PairingError, match="--paired"):
        check_expressed_pairing(rows.assign(sex_mismatch=False))
