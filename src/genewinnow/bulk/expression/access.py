"""What a deconvolution offers of the types' expression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from genewinnow.bulk.expression.declared import RESOLVED
from genewinnow.bulk.expression.profiles import Profiles
from genewinnow.results.base import Result


@dataclass(frozen=True, repr=False)
class TypeExpression(Result):
    """A result that can give each type's expression. A subclass provides `_profiles`."""

    TABLES: ClassVar = {}

    @property
    def _profiles(self) -> Profiles:
        raise NotImplementedError

    @property
    def resolution(self) -> pd.DataFrame:
        """For each shared gene and type, whether `expression` can follow the samples."""
        return self._profiles.resolution()

    def expression(self, cell_type: str, *, resolved_only: bool = False) -> pd.DataFrame:
        """Estimate a cell type's expression in each sample, for all genes that bulk and reference share.

        It is the conditional mean given the sample. Where the bulk cannot show the type's own variation,
        as `resolution` marks, it stays near the cohort's mean. To compare groups, use `type_genes`: a
        change in one type leaks into the others' estimates.

        Parameters
        ----------
        cell_type : str
            The cell type.
        resolved_only : bool
            Leave the rows of genes that are not resolved empty.

        Returns
        -------
        pandas.DataFrame
            Genes × samples, in counts per million of the type's RNA, as the bulk's platform measures
            them. A sample that was not fitted is empty.

        Raises
        ------
        InputError
            If there is no such type, or the result did not keep its bulk.

        Examples
        --------
        >>> import genewinnow as gw
        >>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=200)
        >>> mixture = gw.deconvolve(tissue.bulk(6)[0], tissue.cells(), cell_type="cell_type")
        >>> mixture.expression("type1").shape
        (200, 6)
        """
        profiles = self._profiles
        values = profiles.estimate(cell_type)[0]
        if resolved_only:
            values[profiles.status[:, profiles.index_of(cell_type)] != RESOLVED] = np.nan
        return profiles.frame(values)

    def expression_interval(self, cell_type: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give the 95% intervals of `expression`.

        Parameters
        ----------
        cell_type : str
            The cell type.

        Returns
        -------
        low, high : pandas.DataFrame
            The two ends, each genes × samples.

        Raises
        ------
        InputError
            If there is no such type, or the result did not keep its bulk.

        Examples
        --------
        >>> import genewinnow as gw
        >>> tissue = gw.simulate.Tissue.draw(n_types=3, n_genes=200)
        >>> mixture = gw.deconvolve(tissue.bulk(6)[0], tissue.cells(), cell_type="cell_type")
        >>> low, high = mixture.expression_interval("type1")
        """
        _, low, high = self._profiles.estimate(cell_type)
        return self._profiles.frame(low), self._profiles.frame(high)
