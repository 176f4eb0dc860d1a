"""`run_study`: which strategy of choosing genes is worth using."""

from __future__ import annotations

from dataclasses import dataclass, replace

from genewinnow.api.running import running
from genewinnow.api.storing import as_record, save_result, table_files
from genewinnow.bulk.settings import StudySettings
from genewinnow.bulk.study import run
from genewinnow.bulk.study.findings import TABLES, StudyFindings
from genewinnow.core.cluster import Scheduler
from genewinnow.io.sources import PathLike


@dataclass(frozen=True, repr=False)
class Study(StudyFindings):
    """The tables `summary`, `comparisons` and `runs`."""

    def __repr__(self) -> str:
        return "\n".join(self.sentences())

    def save(self, folder: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Write the result folder."""
        result = self.in_order()
        tables = {name: getattr(result, name) for name in TABLES}
        record = {"command": "study", "settings": as_record(result.settings)}
        save_result(result, folder, record, table_files(tables), "study" if report else None, overwrite)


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
