from __future__ import annotations

import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings
from support import analyse, cohort

import genewinnow as gw
from genewinnow.cli import main
from genewinnow.errors import spell_flags

spell_flags(True)  # also for results that are made once, as modules load

settings.register_profile("quick", max_examples=10, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def options_as_flags():
    """Messages are compared as the command line spells them. `test_spelling.py` covers Python's way."""
    spell_flags(True)
    yield
    spell_flags(True)  # for the fixtures of wider scope that are made next


@pytest.fixture(scope="session")
def clean() -> gw.DEResult:
    """The result for the standard cohort, which its untidy forms must reproduce."""
    return analyse(cohort())


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments: object) -> Finished:
        monkeypatch.setattr(sys, "argv", ["genewinnow", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code, *capsys.readouterr())

    return run
