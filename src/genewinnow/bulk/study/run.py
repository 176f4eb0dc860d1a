"""`run_study`: which strategy of choosing genes is worth using."""

from __future__ import annotations

from dataclasses import replace

from genewinnow.bulk.settings import StudySettings
from genewinnow.bulk.study import replicates as run
from genewinnow.bulk.study.result import Study
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running


def run_study(
    *,
    quick: bool = False,
    replicates: int | None = None,
    seed: int = StudySettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Study:
    """Compare the strategies on simulated tissues whose genes' classes are known; see `docs/study.md`.

    It takes minutes, or seconds with `quick`, which only shows the shape of the result.
    """
    settings = StudySettings.quick(seed=seed) if quick else StudySettings(seed=seed)
    settings = settings if replicates is None else replace(settings, replicates=replicates)
    with running(threads, scheduler, quiet):
        return Study(**vars(run.run_study(settings)))
