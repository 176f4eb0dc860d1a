"""`run_study`: which strategy of choosing genes is worth using."""

from __future__ import annotations

from genewinnow.bulk.settings import STUDY_OPTIONS, StudySettings
from genewinnow.bulk.study import replicates as run
from genewinnow.bulk.study.result import Study
from genewinnow.running.cluster import Scheduler
from genewinnow.running.context import running
from genewinnow.settings import changed, documented


@documented(STUDY_OPTIONS)
def run_study(
    *,
    quick: bool = False,
    replicates: int | None = None,
    seed: int = StudySettings.seed,
    threads: int | None = None,
    scheduler: Scheduler = None,
    quiet: bool = True,
) -> Study:
    """Compare the strategies of `select_panel` on simulated tissues whose genes' classes are known.

    It takes minutes, or seconds with `quick`.

    Parameters
    ----------
    {options}

    Returns
    -------
    Study
        Each strategy's error in the fractions, and the classes of genes that it chose.

    Raises
    ------
    InputError
        If the input must be fixed. The message names the cause and the way out.

    Examples
    --------
    >>> study = gw.run_study(quick=True)
    >>> study.settings.replicates
    2
    """
    settings = StudySettings.quick(seed=seed) if quick else StudySettings(seed=seed)
    settings = changed(settings, replicates=replicates)
    with running(threads, scheduler, quiet):
        return run.run_study(settings)
