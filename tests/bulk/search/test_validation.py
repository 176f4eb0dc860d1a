import pandas as pd

from genewinnow.bulk.search import validation
from genewinnow.bulk.search.pareto import places_on


def test_the_ends_the_middle_and_the_most_informative_of_a_front_go_to_validation():
    front = pd.DataFrame({"chosen": [False, False, False, True, False]})
    assert places_on(front) == {"most informative": 3, "best conditioned": 0, "middle": 2, "least overlap": 4}


def test_validation_takes_the_best_place_of_the_smallest_good_size():
    errors = {
        (10, "a"): [5, 7],
        (10, "b"): [6, 8],
        (20, "a"): [4, 5],
        (20, "b"): [2.5, 3.3],
        (40, "a"): [1, 3],
    }
    scores = pd.DataFrame(
        [{"size": size, "place": place, "rmse": each} for (size, place), of in errors.items() for each in of]
    )
    best = validation.best_candidate(scores.assign(worst_type_rmse=1.0, rare_recall=1.0))
    assert best[["size", "place"]].to_numpy().tolist() == [[20, "b"]] * 2
