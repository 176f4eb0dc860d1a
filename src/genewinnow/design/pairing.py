"""Donors who appear under several conditions: saying so."""

from __future__ import annotations

import pandas as pd

from genewinnow.errors import plural


def describe_pairing(rows: pd.DataFrame, paired: bool) -> str:
    """The summary's first line."""
    n_donors = rows["donor"].nunique()
    n_samples = len(rows[["donor", "sample"]].drop_duplicates())
    samples = f" Their {n_samples} samples do not count as further donors." if n_samples > n_donors else ""
    if not paired:
        return f"Unpaired design: {plural(n_donors, 'donor')}, each with one condition.{samples}"
    both = int((rows.groupby("donor")["condition"].nunique() > 1).sum())
    return (
        f"{'Paired' if both == n_donors else 'Partly paired'} design: {both} of {plural(n_donors, 'donor')} "
        f"appear under several conditions, and are compared with themselves.{samples} "
        "If equal names are different people, pass --unpaired."
    )
