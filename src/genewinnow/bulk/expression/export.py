"""A folder of the types' expression: three tables for each type, and which genes are resolved."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from genewinnow.bulk.expression.profiles import Profiles
from genewinnow.errors import plural
from genewinnow.io.folder import result_folder
from genewinnow.io.tables import write_table
from genewinnow.running.threads import use_threads

_LONGEST_NAME = 40
_DIGITS = 3  # after the point; more would only make the files larger


@dataclass(frozen=True)
class Export:
    """Some types of a deconvolution, to be written one at a time. `fingerprint` is that of its bulk."""

    profiles: Profiles
    cell_types: Sequence[str]
    fingerprint: str
    threads: int | None = None

    def save(self, folder: Path, overwrite: bool) -> None:
        profiles = self.profiles
        stems = {name: self._stem(name) for name in self.cell_types}
        record = {"command": "expression", "bulk": self.fingerprint, "cell_types": stems}
        with use_threads(self.threads), result_folder(folder, record, overwrite) as draft:
            resolution = profiles.resolution()
            write_table(resolution[resolution["cell_type"].isin(stems)], draft / "resolution.tsv")
            for name, stem in stems.items():
                genes = resolution.loc[resolution["cell_type"] == name, ["gene", "symbol", "status"]]
                for suffix, values in zip(("", ".low", ".high"), profiles.estimate(name), strict=True):
                    numbers = pd.DataFrame(values.astype(float).round(_DIGITS), genes.index, profiles.samples)
                    write_table(pd.concat([genes, numbers], axis=1), draft / f"{stem}{suffix}.tsv.gz")

    def _stem(self, cell_type: str) -> str:
        """A name that any file system takes. The number keeps apart types such as 'CD4+' and 'CD4-'."""
        plain = re.sub(r"[^A-Za-z0-9]+", "_", cell_type)[:_LONGEST_NAME].strip("_")
        return f"{self.profiles.index_of(cell_type) + 1:02}_{plain}"

    def summary(self, folder: Path) -> str:
        size = (
            f"{plural(len(self.profiles.bulk.genes), 'gene')} in {plural(len(set(self.cell_types)), 'type')}"
        )
        return f"Wrote the expression of {size}. See {folder}"
