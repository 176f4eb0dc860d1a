"""The test of gene sets, for sets that are plain positions among a model's genes."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.de import pathways
from genewinnow.genes import GeneNames, GeneSet
from genewinnow.stats.donor_model.model import DonorModel


def enrichment(
    model: DonorModel, directions: list[int], members: Mapping[str, Ints], called: Mask, seed: int
) -> pd.DataFrame:
    """Test each set with equal weights. The genes have no names here, so none are listed as leading."""
    weighted = {name: GeneSet(genes, np.ones(len(genes))) for name, genes in members.items()}
    unnamed = ("",) * len(called)
    sets = pathways.SetMatrix.of(weighted, GeneNames(unnamed, unnamed, unnamed))
    return pathways.enrichment(model, directions, sets, called, seed).assign(leading_genes="")
