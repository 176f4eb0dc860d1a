"""The strategies. Each takes a pool, a size and the genes that must be in, and returns a `Choice`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from genewinnow.arrays import Ints
from genewinnow.bulk.panel import choose
from genewinnow.bulk.search import exchange, lineage, separation, union
from genewinnow.bulk.search.network import links_among
from genewinnow.bulk.search.pareto import pareto_front, places_on
from genewinnow.bulk.search.pool import Choice, Pool, in_rounds, merged
from genewinnow.bulk.settings import STRATEGY_METHODS
from genewinnow.errors import plural

ON_FRONT = ("pareto", "stable-pareto")
_LEAST_SEARCHED = 2000  # candidates; more are cut to the best markers and effect sizes
_PARETO_SHORTLIST = 3  # times the size
_MOST_FOR_COVER = 0.25  # of the panel


def _ranked(fixed: Ints, ranking: Ints, size: int) -> Choice:
    return Choice(merged(fixed, ranking)[:size])


def markers(pool: Pool, size: int, fixed: Ints) -> Choice:
    return _ranked(fixed, pool.markers(size), size)


def effect_size(pool: Pool, size: int, fixed: Ints) -> Choice:
    return _ranked(fixed, pool.by_effect_size(size), size)


def variance_ratio(pool: Pool, size: int, fixed: Ints) -> Choice:
    """No gate, and every cell counts alike. Sorted profiles have only the effect size."""
    table = pool.screened.table.loc[pool.present]
    ratio = table["ss_between"] / table["ss_within"] if "ss_between" in table else table["effect_size"]
    return _ranked(fixed, choose.by_effect_size(ratio.to_numpy(), pool.present, size), size)


def condition_number(pool: Pool, size: int, fixed: Ints) -> Choice:
    """Of the marker lists between a quarter of the size and all of it, the best conditioned."""
    genes = markers(pool, size, fixed).genes
    mean = pool.screened.reference.mean
    fewest = max(len(genes) // 4, len(fixed), min(mean.shape[1], len(genes)))
    lengths = np.unique(np.linspace(fewest, len(genes), 40).round().astype(int))
    best = min(lengths, key=lambda length: separation.condition_number(mean[genes[:length]]))
    why = f"Of the lists of up to {size} markers, that of {plural(best, 'gene')} is the best conditioned."
    return Choice(genes[:best], why_fewer=why)


def four_scores(pool: Pool, size: int, fixed: Ints) -> Choice:
    choice = union.four_scores(pool, size)
    return replace(choice, genes=merged(fixed, choice.genes)[:size])


def _on_front(pool: Pool, size: int, fixed: Ints, shortlist: Choice) -> Choice:
    genes = merged(fixed, shortlist.genes, *pool.proposed.values())
    place = np.arange(len(genes))
    others = [pool.markers(len(genes)), *pool.proposed.values()]
    position = dict(zip(genes.tolist(), place.tolist(), strict=True))
    ranked = [np.array([position[gene] for gene in listed.tolist() if gene in position]) for listed in others]
    starts = [
        merged(place[: len(fixed)], listed[: size // share], place)[:size]
        for listed in ranked
        for share in (1, 2)
    ]
    links = links_among(pool.links, genes)
    panels, table = pareto_front(
        pool.model(genes), pool.grid[1], links, [place[:size], *starts], len(fixed), pool.settings
    )
    names = pool.screened.names.names
    table["genes"] = [",".join(names[gene] for gene in genes[listed]) for listed in panels]
    chosen = genes[panels[table["chosen"].to_numpy().argmax()]]
    places = {name: genes[panels[row]] for name, row in places_on(table).items()}
    return Choice(chosen, table, shortlist.proposed | pool.proposed, places=places)


def pareto(pool: Pool, size: int, fixed: Ints) -> Choice:
    return _on_front(pool, size, fixed, Choice(pool.by_effect_size(_PARETO_SHORTLIST * size)))


def stable_pareto(pool: Pool, size: int, fixed: Ints) -> Choice:
    if union.has_donors(pool):
        return _on_front(pool, size, fixed, union.four_scores(pool, _PARETO_SHORTLIST * size))
    note = "With fewer than three donors, stable-pareto took its shortlist by effect size."
    return replace(pareto(pool, size, fixed), notes=(note,))


def information(pool: Pool, size: int, fixed: Ints) -> Choice:
    most = max(_LEAST_SEARCHED, 2 * size)
    # A gene that failed the gate has only its covariance to offer.
    candidates = pool.present if pool.settings.search.sees_covariance else pool.gated
    if len(candidates) > most:
        candidates = merged(pool.markers(3 * most // 4), pool.by_effect_size(most))[:most]
    genes = merged(fixed, candidates, pool.links.ravel(), *pool.proposed.values())
    totals = lineage.members(pool.tree, pool.screened.reference.types).astype(float)
    links = links_among(pool.links, genes)
    criterion = pool.settings.search.criterion
    panel = exchange.WorkingPanel(pool.model(genes), pool.grid[1], criterion, links, totals)
    return Choice(genes[exchange.search(panel, size, range(len(fixed)))], proposed=pool.proposed)


def all_genes(pool: Pool, _size: int, fixed: Ints) -> Choice:
    return Choice(merged(fixed, pool.by_effect_size(len(pool.gated)), pool.present))


def choose_genes(pool: Pool, strategy: str, size: int) -> Choice:
    """Run a strategy, with the user's genes and seeds in, and again if gene sets lack their cover."""
    method = STRATEGY_METHODS[strategy]
    run: Callable[[Pool, int, Ints], Choice] = resolve_name(method.function)
    fixed = pool.fixed
    if method.uses_gate and not len(pool.gated) and not (method.uses_links and len(pool.links)):
        return Choice(fixed)
    choice = run(pool, size, fixed)
    covering = _covering(pool, choice.genes, min(int(_MOST_FOR_COVER * size), size - len(fixed)))
    if np.isin(covering, choice.genes).all():
        return choice
    return run(pool, size, merged(fixed, covering))


def _covering(pool: Pool, chosen: Ints, room: int) -> Ints:
    """Genes by which each set would have its cover. Only genes that pass the gate serve, best markers first.

    Sets take turns, so that a panel with too little room covers many of them thinly.
    """
    cover = pool.settings.search.cover
    if not cover:
        return chosen[:0]
    order = merged(chosen, pool.markers(len(pool.gated)))
    best = [order[np.isin(order, members)][:cover] for members in pool.knowledge.gene_sets.values()]
    return in_rounds(best)[:room]
