"""A quoted word reaches the program as it was, in each shell that is installed."""

import json
import shutil
import subprocess
import sys

import pytest

from genewinnow.inspection.commands import as_shell
from genewinnow.inspection.shell import can_quote, quote

WORDS = [
    *("a b", "it's", 'say "hi"', "$HOME; `x` $(y)", "%PATH%", "a,b", "@x", "=ls", "-a.b", "007", "1e3", "~"),
    *("C:\\my data\\x.h5ad", "a&b|c", "(x)", "#1", "“細胞”", "\x1b[2J 5%\\n'!", "a\nb", "x\\"),
]
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"


@pytest.mark.parametrize("program", ["sh", "bash", "zsh", "pwsh"])
def test_words_arrive_unchanged(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    shell = "powershell" if program == "pwsh" else "posix"
    words = [word for word in WORDS if can_quote(word, shell)]
    line = " ".join(quote(word, shell) for word in [sys.executable, "-c", ECHO, *words])
    assert line.isprintable()
    finished = subprocess.run([program, "-c", "& " * (program == "pwsh") + line], capture_output=True)
    assert json.loads(finished.stdout) == words


def test_cmd_sees_no_variable_and_no_stray_quote():
    assert quote('5%A% "b\\" c\\', "cmd") == '"5"^%"A"^%" ""b\\\\"" c\\\\"'


def test_cmd_and_powershell_get_the_same_single_line_for_usual_names():
    given = "de", ["C:\\my data\\" + "x" * 100], {"donor": "patient's id", "control": "WT"}
    assert as_shell(*given, "cmd") == as_shell(*given, "powershell")
    assert as_shell(*given, "cmd").endswith('x" --donor "patient\'s id" --control WT -o de-result')
