import doctest
import inspect
import re

import pytest

import genewinnow as gw


@pytest.fixture(scope="module")
def session():
    """The names after each beginning of an example, since many start with the same analysis."""
    return {"": {}}


@pytest.mark.parametrize("name", gw.plot.__all__)
def test_a_plot_describes_each_parameter_and_its_example_runs(name, session):
    plot = getattr(gw.plot, name)
    assert re.findall(r"^(\w+) : ", plot.__doc__, re.MULTILINE) == list(inspect.signature(plot).parameters)
    assert re.findall(r"^(\w+)\n-+$", plot.__doc__, re.MULTILINE) == [
        "Parameters",
        "Returns",
        "Raises",
        "Examples",
    ]
    done = ""
    for example in doctest.DocTestParser().get_examples(plot.__doc__):
        names = dict(session[done])
        done += example.source
        if done not in session:
            exec(example.source, names)
            session[done] = names
    assert f"gw.plot.{name}(" in done and session[done]["figure"].axes[0].has_data()
