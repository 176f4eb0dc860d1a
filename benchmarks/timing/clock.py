"""Timing a call here, and a process from its start to its end."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable

# A child's peak memory counts that of the process that started it, so a small one does the starting.
_STARTER = (
    "import resource, subprocess, sys, time; t = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
_RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def cold(*words: object, **environment: str) -> tuple[float, float]:
    """The seconds and peak megabytes of a new Python."""
    program = [sys.executable, "-S", "-c", _STARTER, sys.executable, *map(str, words)]
    done = subprocess.run(program, env=os.environ | environment, check=True, stdout=subprocess.PIPE)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / _RSS_PER_MB


def warm(call: Callable[[], object], at_least: int = 1) -> float:
    """The best of up to three runs. A call of over two seconds gets only `at_least`."""
    spent: list[float] = []
    while len(spent) < (3 if min(spent, default=0) < 2 else at_least):
        started = time.perf_counter()
        call()
        spent.append(time.perf_counter() - started)
    return min(spent)
