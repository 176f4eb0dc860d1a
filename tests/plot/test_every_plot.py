"""What the shared decorator gives each plot."""

import inspect
import re

import pandas as pd
import pytest

import genewinnow as gw


@pytest.mark.parametrize("name", gw.plot.__all__)
def test_a_docstring_has_its_parameters_and_sections_in_order(name):
    plot = getattr(gw.plot, name)
    text = inspect.getdoc(plot)
    assert re.findall(r"^(\w+) : ", text, re.MULTILINE) == list(inspect.signature(plot).parameters)
    sections = re.findall(r"^(\w+)\n-+$", text, re.MULTILINE)
    assert sections == ["Parameters", "Returns", "Raises", "Examples"]


@pytest.mark.parametrize("name", sorted(set(gw.plot.__all__) - {"coefficient_paths", "for_print"}))
def test_the_wrong_kind_of_result_is_refused(name):
    plot = getattr(gw.plot, name)
    first, *others = (
        key for key, each in inspect.signature(plot).parameters.items() if each.default is each.empty
    )
    needed = dict.fromkeys(others, "x")
    other_result = object.__new__(gw.DEResult if name.startswith("study") else gw.Study)
    with pytest.raises(gw.InputError, match=f"plot.{name} cannot draw this {type(other_result).__name__}"):
        plot(other_result, **needed)
    with pytest.raises(gw.InputError, match="Give it the result of `"):
        plot(**{first: pd.DataFrame()}, **needed)
