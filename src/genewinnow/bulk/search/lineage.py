"""A tree over the cell types: markers for each of its branches, and fractions of its lineages."""

from __future__ import annotations

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.reference.moments import Reference
from genewinnow.errors import InputError, listing, not_found, option

ROOT = ""


def complete_tree(
    parents: dict[str, str], all_types: tuple[str, ...], types: tuple[str, ...]
) -> dict[str, str]:
    """Each used type's and lineage's parent. What the user's tree leaves out hangs from the root."""
    lineages = set(parents.values()) - {ROOT}
    if both := sorted(lineages.intersection(all_types)):
        raise InputError(
            f"In {option('lineage')}, {listing(both)} is a cell type and also a parent. Rename the parent."
        )
    for name in parents:
        if name not in lineages and name not in all_types:
            raise not_found(
                name, f"a cell type of the reference, though {option('lineage')} names it", all_types
            )
    tree = {}
    for name in types:
        path = [name]
        while name != ROOT:
            tree[name] = parents.get(name, ROOT)
            name = tree[name]
            if name in path:
                raise InputError(
                    f"In {option('lineage')}, '{name}' descends from itself. Correct its parent."
                )
            path.append(name)
    return tree


def members(tree: dict[str, str], types: tuple[str, ...]) -> Mask:
    """Which types lie under each node; nodes × types, in the order of `tree`."""
    under = np.zeros((len(tree), len(types)), dtype=bool)
    place = {name: at for at, name in enumerate(tree)}
    for index, name in enumerate(types):
        while name != ROOT:
            under[place[name], index] = True
            name = tree[name]
    return under


def branch_scores(reference: Reference, genes: Ints, tree: dict[str, str]) -> Floats:
    """Each gene's worth as a marker of each branch that has siblings; genes × branches.

    It is the log ratio of the branch's lowest type to the rest, less one standard error. The rest is
    half its siblings and half all other types, since a bulk sample holds those too.
    """
    profile = reference.profile[genes]
    under = members(tree, reference.types)
    lowered = profile * np.exp(-np.sqrt(reference.sampling[genes]))
    parents = np.array(list(tree.values()))
    scores = []
    for branch, parent in zip(under, parents, strict=True):
        if (siblings := under[parents == parent].any(axis=0) & ~branch).any():
            rest = (profile[:, siblings].mean(axis=1) + profile[:, ~branch].mean(axis=1)) / 2
            scores.append(np.log(lowered[:, branch].min(axis=1) / rest))
    return np.column_stack(scores)


def lineage_fractions(
    tree: dict[str, str], types: tuple[str, ...], estimates: pd.DataFrame, correlation: Floats
) -> pd.DataFrame:
    """Each node's fraction of each sample and of its parent, from the types' `estimates`.

    A lineage's interval adds its types' intervals, on each side, as their errors correlate.
    """
    under = members(tree, types)
    known = estimates[estimates["cell_type"].isin(types)]
    fraction, low, high = (
        known[name].to_numpy().reshape(-1, len(types)) for name in ("fraction", "ci_low", "ci_high")
    )
    correlation = correlation[: len(types), : len(types)]
    totals = fraction @ under.T

    def half_width(widths: Floats) -> Floats:
        parts = widths[:, None, :] * under
        return np.sqrt(np.maximum((parts @ correlation * parts).sum(axis=2), 0))

    of_parent = pd.DataFrame(totals, columns=list(tree)).reindex(columns=list(tree.values()), fill_value=1.0)
    columns = {
        "sample": np.repeat(known["sample"].to_numpy()[:: len(types)], len(tree)),
        "lineage": list(tree) * len(totals),
        "parent": list(tree.values()) * len(totals),
        "fraction": totals.ravel(),
        "ci_low": np.clip(totals - half_width(fraction - low), 0, 1).ravel(),
        "ci_high": np.clip(totals + half_width(high - fraction), 0, 1).ravel(),
        "share_of_parent": (totals / of_parent.where(of_parent > 0).to_numpy()).ravel(),
    }
    return pd.DataFrame(columns)
