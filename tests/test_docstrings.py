"""Every public call, class, method and figure describes its parameters, and its examples run."""

import doctest
import inspect
import re

import pytest

import genewinnow as gw
from genewinnow.errors import spell_flags

# Analyses make these, so their fields are attributes and not parameters.
RESULTS = {
    "Autoencoder",
    "DEResult",
    "Deconvolution",
    "SpotDeconvolution",
    "Inspection",
    "Panel",
    "Programs",
    "Proportions",
    "Result",
    "Study",
}


def public(owner, prefix=""):
    for name in owner.__all__:
        value = getattr(owner, name)
        if inspect.ismodule(value):
            yield from public(value, f"{name}.")
            continue
        yield prefix + name, value
        for member, method in inspect.getmembers(value, inspect.isroutine) if inspect.isclass(value) else ():
            if not member.startswith("_") and (getattr(method, "__module__", None) or "").startswith(
                "genewinnow"
            ):
                yield f"{prefix}{name}.{member}", method


PUBLIC = dict(public(gw))


def section(text, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", text, re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_each_parameter_is_described(name):
    value = PUBLIC[name]
    text = inspect.getdoc(value)
    assert text
    assert "{options}" not in text
    if name in RESULTS or value is gw.InputError:
        return
    signature = inspect.signature(value)
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?\n    \S", section(text, "Parameters"), re.MULTILINE)
    described = [each for entry in entries for each in entry.split(", ")]
    assert sorted(described) == sorted(set(signature.parameters) - {"self"})
    assert not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    if not inspect.isclass(value) and signature.return_annotation not in ("None", None):
        assert section(text, "Returns")


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    spell_flags(False)
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {"gw": gw}, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(examples, clear_globs=False)
    assert attempted or name.partition(".")[0] in RESULTS - {name}  # a result's method may lean on its class
    assert not failed
    if name.startswith("plot."):
        assert f"gw.{name}(" in examples.docstring
        assert examples.globs["figure"].axes[0].has_data()
