"""`compare_types`: from a design to the result. `de` runs this stage too."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats
from genewinnow.design.contrasts import Contrast
from genewinnow.design.question import Question
from genewinnow.design.samples import Samples
from genewinnow.design.subsets import Subset, why_untestable, with_reasons
from genewinnow.design.summed import N_CELLS
from genewinnow.errors import UntestableError, listing, option, plural
from genewinnow.proportions.census import Census, take_census
from genewinnow.proportions.model import Cohort, estimate_changes
from genewinnow.proportions.result import REFERENCE, SHARE, STEADY, TABLES, Proportions
from genewinnow.proportions.settings import FEWEST_DONORS, LIMITS, Settings
from genewinnow.stats.compare import least_squares
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.status import TESTED, USED, Note


def compare_types(
    samples: Samples, question: Question, settings: Settings, notes: Sequence[str] = ()
) -> Proportions:
    """Test every type under every contrast. What cannot be tested gets a reason, and raises nothing.

    `samples` is as `read_samples` gives it, before any cells are dropped for their counts.
    """
    if samples.columns.is_screen:  # one reason stands for all of its levels
        whole = Contrast(f"{question.condition} (joint)", np.zeros((1, len(samples.columns.names))))
        samples = replace(samples, contrasts=(whole,))
    levels = () if samples.columns.is_screen else samples.levels
    census = take_census(samples)
    said = [*samples.notes, *notes, *(_describe_left_out(census) if _is_counted(samples) else ())]
    tests = list(_test_all(census, samples, settings, said))
    shares = _sample_table(census, samples)
    parts = [
        test.assign(cell_type=samples.cell_types, contrast=contrast.name)
        for contrast, test in zip(samples.contrasts, tests, strict=True)
    ]
    types = _with_shares(TABLES["types"].conform(parts), shares, levels)
    fingerprint = hashlib.sha256(census.counts.tobytes()).hexdigest()
    return Proportions(
        types=types,
        samples=shares,
        question=question,
        settings=settings,
        levels=levels,
        adjusted_for=tuple(name for name in samples.adjustments if name not in census.of_cells),
        random_batches=samples.columns.random,
        fingerprint=fingerprint,
        notes=tuple(dict.fromkeys(said)),
    )


def _test_all(
    census: Census, samples: Samples, settings: Settings, notes: list[str]
) -> Iterator[pd.DataFrame]:
    for contrast in samples.contrasts:
        try:
            if samples.columns.is_screen:
                raise UntestableError(
                    f"a screen has too many levels. Test shares on their own, and choose levels with "
                    f"{option('case')} or {option('where')}"
                )
            if not _is_counted(samples):
                raise UntestableError(f"no column '{N_CELLS}' says how many cells each row holds")
            yield _test_contrast(census, contrast, samples.cell_types, settings, notes)
        except UntestableError as error:
            yield pd.DataFrame({"status": [str(error)] * len(samples.cell_types)})


def _is_counted(samples: Samples) -> bool:
    return not samples.summed or samples.n_cells is not None


def _test_contrast(
    census: Census,
    contrast: Contrast,
    names: Sequence[str],
    settings: Settings,
    notes: list[str],
) -> pd.DataFrame:
    subset = census.subset()
    [(contrast, reason)] = with_reasons(subset, census.whole.columns, [contrast])
    if reason:
        raise UntestableError(reason)
    subset = _compared_groups(census, subset, contrast)
    rows = census.rows.iloc[subset.rows]
    counts = census.counts[subset.rows]
    status = np.full(len(names), TESTED, dtype=object)
    n_donors = pd.DataFrame(counts > 0).groupby(rows["donor"].to_numpy()).any().sum().to_numpy()
    status[n_donors < FEWEST_DONORS] = "found in only one donor"
    status[counts.sum(axis=0) < LIMITS.min_cells] = f"fewer than {LIMITS.min_cells} cells"
    kept = np.flatnonzero(status == TESTED)
    reference = _choose_reference(names, status, census.counts.sum(axis=0), settings, notes)
    cohort = Cohort(
        counts=counts[:, kept],
        matrix=subset.matrix,
        unit=subset.donor,
        repeats=rows.groupby(["donor", "condition"])["donor"].transform("size").to_numpy(float),
        pair=pd.factorize(rows["donor"])[0] if census.whole.paired else np.arange(len(rows)),
    )
    place = None if reference is None else int(np.searchsorted(kept, reference))
    test = _test(cohort, contrast, place).set_axis(kept).reindex(range(len(names))).assign(status=status)
    relative_to = STEADY if reference is None else names[reference]
    return test.assign(relative_to=np.where(status == TESTED, relative_to, ""))


def _compared_groups(census: Census, subset: Subset, contrast: Contrast) -> Subset:
    """Leave out groups that have no part in the estimate: their spread and their types say nothing of it."""
    if not census.whole.levels:
        return subset
    influence = np.abs(least_squares(subset.matrix, contrast.weights)[0]).max(axis=0)
    arm = census.rows["condition"].to_numpy()[subset.rows]
    kept = np.isin(arm, arm[influence > 1e-9 * influence.max()])
    unit = pd.factorize(subset.donor[kept])[0]
    fewer = replace(subset, rows=subset.rows[kept], matrix=subset.matrix[kept], donor=unit)
    return subset if why_untestable(fewer, census.whole.columns, contrast) else fewer


def _choose_reference(
    names: Sequence[str], status: np.ndarray, totals: Floats, settings: Settings, notes: list[str]
) -> int | None:
    """The one type that the others are compared with, if any. It is marked in `status`."""
    kept = np.flatnonzero(status == TESTED)
    if len(kept) < 2:
        raise UntestableError(
            f"shares need two cell types with {LIMITS.min_cells} cells from {FEWEST_DONORS} donors, and "
            f"there {'is one' if len(kept) else 'are none'}"
        )
    if settings.reference_type is not None:
        reference = list(names).index(settings.reference_type)
        if status[reference] != TESTED:
            raise UntestableError(
                f"the reference '{names[reference]}' is too rare ({status[reference]}). Name a common type "
                f"with {option('reference_type')}"
            )
    elif len(kept) == 2:
        reference = int(kept[totals[kept].argmax()])
        text = (
            "With two cell types, a rise of one cannot be told from a fall of the other. The commoner, "
            f"'{names[reference]}', is taken as the reference."
        )
        notes.append(Note(text, "warning"))
    else:
        return None
    status[reference] = REFERENCE
    return reference


def _test(cohort: Cohort, contrast: Contrast, reference: int | None) -> pd.DataFrame:
    parts = [estimate_changes(cohort, weights, reference) for weights in contrast.weights]
    # Simes's rule joins the parts of a joint test, each of which has its own reference and variances.
    ranked = np.sort([part.pvalue for part in parts], axis=0)
    pvalue = np.min(ranked * len(parts) / np.arange(1, len(parts) + 1)[:, None], axis=0)
    table = pd.DataFrame({"pvalue": pvalue, "padj": benjamini_hochberg(pvalue)})
    if contrast.is_joint:
        return table
    [changes] = parts
    log2fc = changes.effect / np.log(2)
    se = np.sqrt(changes.variance) / np.log(2)
    half_width = special.stdtrit(changes.df, 0.975) * se
    return table.assign(
        log2fc=log2fc,
        log2fc_se=se,
        ci_low=log2fc - half_width,
        ci_high=log2fc + half_width,
        df=changes.df,
        reference_weight=changes.weight,
    )


def _sample_table(census: Census, samples: Samples) -> pd.DataFrame:
    n_samples, n_types = census.counts.shape
    is_known = _is_counted(samples)
    counts = census.counts if is_known else np.full_like(census.counts, np.nan)
    totals = counts.sum(axis=1, keepdims=True)
    index = np.repeat(np.arange(n_samples), n_types)
    table = census.rows.iloc[index].assign(
        sample_index=index,
        cell_type=np.tile(samples.cell_types, n_samples),
        n_cells=counts.ravel(),
        share=(counts / np.where(totals > 0, totals, np.nan)).ravel(),
    )
    return TABLES["samples"].conform([table if is_known else table.assign(status="cells were not counted")])


def _with_shares(types: pd.DataFrame, shares: pd.DataFrame, levels: Sequence[str]) -> pd.DataFrame:
    """Add each type's cells and mean shares. A donor counts once, however many samples it gave."""
    used = shares[shares["status"] == USED]
    by_donor = used.groupby(["cell_type", "condition", "donor"])["share"].mean().reset_index()
    columns = {SHARE: by_donor.groupby("cell_type")["share"].mean()}
    for level in levels:
        arm = by_donor[by_donor["condition"] == level]
        columns[f"{SHARE}_{level}"] = arm.groupby("cell_type")["share"].mean()
    names = types["cell_type"]
    means = pd.DataFrame({name: values.reindex(names).to_numpy(float) for name, values in columns.items()})
    cells = used.groupby("cell_type")["n_cells"].sum().reindex(names, fill_value=0)
    types = types.assign(n_cells=cells.array)
    before, after = np.split(np.array(types.columns), [list(types.columns).index(SHARE)])
    return pd.concat([types[before], means, types[after[1:]]], axis=1)


def _describe_left_out(census: Census) -> list[str]:
    notes = []
    if census.of_cells:
        notes.append(
            f"For shares, {listing(census.of_cells)} is not adjusted for: it varies more among a sample's "
            "cells than between samples."
        )
    for status, rows in census.rows[census.rows["status"] != USED].groupby("status"):
        names = rows["sample"].where(rows["sample"] != "", rows["donor"])
        notes.append(f"Left out of the shares {plural(len(rows), 'sample')} ({status}): {listing(names)}.")
    return notes
