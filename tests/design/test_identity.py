import pandas as pd
import pytest

from genewinnow.design.identity import check_recorded_pairing
from genewinnow.errors import PairingError


@pytest.mark.parametrize(
    ("first", "same", "other"), [("F", "woman", "man"), ("XY", "male", "XX"), ("female", "f", "M")]
)
def test_a_sex_is_the_same_in_any_spelling(first, same, other):
    visits = pd.Categorical(["a", "a"]), pd.Categorical(["pre", "post"]), "visit"
    check_recorded_pairing(pd.DataFrame({"sex": [first, same]}), *visits)
    with pytest.raises(PairingError, match="different 'sex'"):
        check_recorded_pairing(pd.DataFrame({"sex": [first, other]}), *visits)
