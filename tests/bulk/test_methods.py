from pkgutil import resolve_name

import pytest

from genewinnow.bulk import settings


@pytest.mark.parametrize(
    ("choices", "methods"),
    [
        (settings.TESTS[1:], settings.TEST_METHODS),
        (settings.STRATEGIES, settings.STRATEGY_METHODS),
        (settings.GENERATORS, settings.GENERATOR_METHODS),
        (settings.SOLVERS, settings.SOLVER_METHODS),
    ],
)
def test_each_choice_has_its_record_and_function(choices, methods):
    assert tuple(methods) == choices
    assert all(callable(resolve_name(method.function)) for method in methods.values())
