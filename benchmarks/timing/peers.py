"""Asking peers for their times. Each environment is started once, and is idle between questions."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

SCRIPTS = Path(__file__).parents[1] / "peers"
pythons = [sys.executable]  # `--peers` adds to these


@cache
def _session(*words: object) -> subprocess.Popen[str]:
    return subprocess.Popen(list(map(str, words)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _ask(session: subprocess.Popen[str], line: str) -> float:
    print(line, file=session.stdin, flush=True)
    if not (answer := session.stdout.readline()):
        raise RuntimeError(f"A peer stopped at {line}")
    return float(answer)


@cache
def python_with(package: str) -> str | None:
    """The first environment that has the package."""
    code = f"import importlib.util as u, sys; sys.exit(not u.find_spec('{package}'))"
    return next((own for own in pythons if not subprocess.run([own, "-c", code]).returncode), None)


def in_python(package: str, job: str, *arguments: object) -> float | None:
    """The seconds of a job of `peers/timed.py`, or None if no environment has the package."""
    if (python := python_with(package)) is None:
        return None
    return _ask(_session(python, SCRIPTS / "timed.py"), json.dumps([job, *map(str, arguments)]))


@cache
def r_has(package: str) -> bool:
    code = f"quit(status = !nzchar(system.file(package = '{package}')))"
    return bool(shutil.which("Rscript")) and not subprocess.run(["Rscript", "-e", code]).returncode


def in_r(job: str, *paths: Path) -> float | None:
    """The seconds of a job of `peers/timed.R`, or None without Seurat, which brings the other packages."""
    if not r_has("Seurat"):
        return None
    return _ask(_session("Rscript", SCRIPTS / "timed.R"), "\t".join([job, *map(str, paths)]))
