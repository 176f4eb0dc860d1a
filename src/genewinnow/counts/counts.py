"""The one view of the cells that every analysis uses: validated CSR blocks of raw counts."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Ints, Mask
from genewinnow.counts.audit import Audit, with_traits
from genewinnow.counts.blocks import BadValueError, Block, read_block
from genewinnow.errors import InputError, option
from genewinnow.running.cluster import on_cluster, spread_map
from genewinnow.running.progress import step
from genewinnow.running.threads import spans

Summary = TypeVar("Summary")
NOT_A_GENE = "not a gene"
NOT_IN_EVERY_FILE = "not in every file"

# Small blocks keep threads busy on a small data set. Large ones shrink more when they are summarised.
_BLOCK_SIZES = (1024, 4096)
_BLOCKS_WANTED = 64
_BLOCKS_READ_AGAIN = 12


@dataclass(frozen=True)
class Counts:
    """Raw counts, cells × genes, in memory or on disk.

    `matrix` is anything that slices by rows; if it `is_stored`, other processes can read it too.
    Features where `is_gene` is false keep their column and read as zero. `name` is 'X', 'raw' or
    the layer that the counts were found in.
    """

    matrix: Any
    obs: pd.DataFrame
    genes: pd.Index
    is_gene: Mask
    name: str = "X"
    notes: tuple[str, ...] = ()
    var: pd.DataFrame = field(default_factory=pd.DataFrame)
    block_size: int | None = None
    unlisted: tuple[int, ...] = ()  # genes that some file does not list; their `is_gene` is false
    precision: type = np.float32  # of the blocks; summed rows need more
    audit: Audit | None = None  # looks at each cell the first time that it is read

    def pieces(self, cells: Ints | None = None) -> list[Ints]:
        """The cells (sorted), cut into the blocks that hold any of them."""
        n_cells = len(self.obs)
        chosen = np.arange(n_cells) if cells is None else cells
        size = self.block_size or int(np.clip(n_cells // _BLOCKS_WANTED, *_BLOCK_SIZES))
        cuts = np.searchsorted(chosen, [span.start for span in spans(n_cells, size)])
        return [piece for piece in np.split(chosen, cuts) if len(piece)]

    def map_blocks(
        self, function: Callable[[Block], Summary], cells: Ints | None = None, label: str = "Reading cells"
    ) -> Iterator[Summary]:
        """Yield the function's result for each block that holds any of `cells` (sorted), in order.

        On a cluster, all that the function refers to is sent along, so it should not refer to these counts.
        """
        pieces = self.pieces(cells)
        if self.audit is None or self.audit.has_seen(cells):
            yield from self._map(function, pieces, label)
            return
        for summary, read, traits in self._map(partial(with_traits, function), pieces, label):
            self.audit.record(read, traits)
            yield summary
        self.audit.judge(self.obs, self.name, self._read_some)

    def _read_some(self, cells: Ints) -> sparse.csr_matrix:
        """Those of some cells that lie in the few blocks with most of them."""
        pieces = sorted(self.pieces(cells), key=len, reverse=True)[:_BLOCKS_READ_AGAIN]
        return sparse.vstack([read_block(self.matrix, self.is_gene, p).counts for p in pieces], format="csr")

    def _map(self, function: Callable[[Block], Summary], pieces: list[Ints], label: str) -> Iterator[Summary]:
        read = partial(read_block, self.matrix, self.is_gene, precision=self.precision)
        if self._must_be_sent:
            summaries = spread_map(function, map(read, pieces))
        else:
            summaries = spread_map(lambda piece: function(read(piece)), pieces)
        with step(label, len(pieces)) as advance:
            try:
                for summary in summaries:
                    advance()
                    yield summary
            except BadValueError as error:
                raise self._explain(*error.args) from None

    def for_worker(self, cells: Ints) -> tuple[Counts, Ints]:
        """The least that a worker needs in order to read some cells, and their rows in it."""
        if not on_cluster():
            return self, cells
        matrix = self.matrix
        if self._must_be_sent:
            blocks = [read_block(matrix, self.is_gene, piece).counts for piece in self.pieces(cells)]
            matrix = sparse.vstack(blocks, format="csr")
            cells = np.arange(len(cells))
        unlabelled = pd.DataFrame(index=pd.RangeIndex(matrix.shape[0]))
        return Counts(matrix, unlabelled, self.genes, self.is_gene), cells

    @property
    def _must_be_sent(self) -> bool:
        return on_cluster() and not getattr(self.matrix, "is_stored", False)

    def _explain(self, cell: int, gene: int, value: float) -> InputError:
        kind = "missing" if np.isnan(value) else "infinite" if np.isinf(value) else f"negative ({value:g})"
        return InputError(
            f"The count of gene '{self.genes[gene]}' in cell '{self.obs.index[cell]}' is {kind}. "
            "Counts must be finite and not negative: correct it, "
            f"or name the raw counts with {option('layer')}."
        )


def why_barred(is_gene: Mask, unlisted: tuple[int, ...]) -> np.ndarray:
    """The status of each feature that is not read, and '' for the others."""
    reasons = np.array([NOT_A_GENE, ""], dtype=object)[is_gene.astype(int)]
    reasons[list(unlisted)] = NOT_IN_EVERY_FILE
    return reasons


def digest_names(names: pd.Index) -> str:
    """A short stand-in for the cells' names and their order."""
    return hashlib.sha256("\n".join(map(str, names.tolist())).encode()).hexdigest()
