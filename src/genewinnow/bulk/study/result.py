"""The result of `run_study`, and what can be done with it."""

from __future__ import annotations

from dataclasses import dataclass

from genewinnow.bulk.study.findings import TABLES, StudyFindings
from genewinnow.io.sources import PathLike
from genewinnow.results.saving import as_record, save_result, table_files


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
