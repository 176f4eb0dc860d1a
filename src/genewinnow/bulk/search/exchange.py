"""Greedy and exchange search for the panel with most information, by rank-one updates.

A gene is one observation x·b + e of the vector b of the types' amounts and the covariance's factors.
Adding or removing it changes the covariance of b by rank one (Sherman and Morrison), and that gives
the information in the mean exactly. What cells' covariance adds enters as further observations of the
fractions: each gene's log variance, and Fisher's z of each linked pair whose genes are both in.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.search.model import BulkModel, contrast_basis

_MOST_FACTORS = 200
_SCALE_PRIOR = 25.0
# A plain maximum gives greedy steps no slope, so power means stand in for it, over compositions and
# over eigenvalues. A's traces are already led by the worst compositions.
_WORST_CASE = {"A": 1.0, "D": 4.0, "E": 4.0}
_EIGEN_POWER = 6
_PASSES = 2
_NEGLIGIBLE = 1e-4


class WorkingPanel:
    """A set of genes, with the covariance that it leaves the fractions at each composition.

    `links` are pairs of genes (pairs × 2). The errors that count are those of `totals` × the fractions.
    """

    def __init__(self, model: BulkModel, grid: Floats, criterion: str, links: Ints, totals: Floats) -> None:
        n_types = model.n_types
        self.criterion = criterion
        self.links = links
        basis = contrast_basis(n_types)
        root = np.linalg.cholesky(basis.T @ totals.T @ totals @ basis).T
        factors, factor_variances, variances = _factors(model, grid)
        self._rows = np.hstack([model.mean, factors])
        self._unshared = variances - factor_variances @ (factors**2).T
        size = self._rows.shape[1]
        types = slice(n_types)

        # Fractions start with the spread of a flat prior, so that the first genes have a gain too.
        self._covariance = np.zeros((len(grid), size, size))
        self._covariance[:, types, types] = basis @ basis.T / (n_types * (n_types + 1))
        self._covariance[:, types, types] += _SCALE_PRIOR * grid[:, :, None] * grid[:, None, :]
        self._covariance[:, range(n_types, size), range(n_types, size)] = factor_variances
        self._to_errors = np.zeros((len(grid), n_types - 1, size))
        self._to_errors[..., types] = root @ basis.T @ (np.eye(n_types) - grid[:, :, None])

        solved = self._covariance @ self._rows.T
        self._leverage = np.einsum("gr,crg->cg", self._rows, solved)
        self._reach = self._to_errors @ solved
        self._errors = self._to_errors @ self._covariance @ self._to_errors.swapaxes(1, 2)

        to_slopes = (basis @ np.linalg.inv(root)).T
        self._of_variance, self._of_link = (
            to_slopes @ s for s in _covariance_slopes(model, grid, variances, links)
        )
        self._uses_variance = (self._of_variance**2).sum(axis=1).max(initial=0) > _NEGLIGIBLE / model.n_types
        self.inside: Mask = np.zeros(len(model.mean), dtype=bool)

    def _losses(self) -> tuple[Floats, Floats]:
        """Each composition's log loss, and the matrix H by which a fall of aaᵀ lowers it by about aᵀHa."""
        values, vectors = np.linalg.eigh(self._errors)
        values = np.maximum(values, 1e-12 * values[:, -1:])
        if self.criterion == "D":
            losses = np.log(values).mean(axis=1)
            slopes = 1 / values / values.shape[1]
        else:
            power = 1 if self.criterion == "A" else _EIGEN_POWER
            total = (values**power).sum(axis=1, keepdims=True)
            losses = np.log(total[:, 0]) / power
            slopes = values ** (power - 1) / total
        return losses, (vectors * slopes[:, None, :]) @ vectors.swapaxes(1, 2)

    @property
    def errors(self) -> Floats:
        """The covariance of the fractions at each composition."""
        return self._errors

    @property
    def loss(self) -> float:
        """The log of the criterion, at about the worst composition."""
        power = _WORST_CASE[self.criterion]
        return float(np.logaddexp.reduce(power * self._losses()[0]) / power)

    def gains(self) -> tuple[Floats, Floats]:
        """How far each gene would lower the loss, or does if it is in, and each link with its two genes."""
        losses, metric = self._losses()
        weights = np.exp(_WORST_CASE[self.criterion] * (losses - losses.max()))
        weights /= weights.sum()

        def gain(reach: Floats, leverage: Floats, variance: Floats | float, inside: Mask) -> Floats:
            total = np.maximum(variance + np.where(inside, -leverage, leverage), 1e-300)
            return weights @ (np.einsum("cjg,cjg->cg", metric @ reach, reach) / total)

        def of_slopes(slopes: Floats, inside: Mask) -> Floats:
            reach = self._errors @ slopes
            return gain(reach, np.einsum("cjg,cjg->cg", reach, slopes), 1.0, inside)

        alone = gain(self._reach, self._leverage, self._unshared, self.inside)
        if self._uses_variance:
            alone += of_slopes(self._of_variance, self.inside)
        of_link = of_slopes(self._of_link, self.inside[self.links[:, 0]] & self.inside[self.links[:, 1]])
        with_partner = of_link[:, None] * self.inside[self.links[:, ::-1]]
        genes = alone + np.bincount(self.links.ravel(), with_partner.ravel(), len(alone))
        return genes, genes[self.links].sum(axis=1) + of_link

    def switch(self, gene: int) -> None:
        """Add a gene, or remove it if it is in."""
        sign = -1.0 if self.inside[gene] else 1.0
        self._observe(np.tile(self._rows[gene], (len(self._unshared), 1)), sign * self._unshared[:, gene])
        self.inside[gene] = True
        whole = (self.links == gene).any(axis=1) & self.inside[self.links].all(axis=1)
        slopes = [self._of_link[..., link] for link in np.flatnonzero(whole)]
        if self._uses_variance:
            slopes.append(self._of_variance[..., gene])
        for slope in slopes:
            self._observe(np.einsum("cj,cjr->cr", slope, self._to_errors), sign)
        self.inside[gene] = sign > 0

    def _observe(self, rows: Floats, variance: Floats | float) -> None:
        """Take in an observation at each composition. A negative variance takes it out again."""
        solved = (self._covariance @ rows[..., None])[..., 0]
        scaled = solved / (variance + (solved * rows).sum(axis=1))[:, None]
        along, scaled_along = np.split(np.vstack([solved, scaled]) @ self._rows.T, 2)
        fall, scaled_fall = (self._to_errors @ values[..., None] for values in (solved, scaled))
        self._covariance -= solved[:, :, None] * scaled[:, None, :]
        self._leverage -= along * scaled_along
        self._reach -= fall * scaled_along[:, None, :]
        self._errors -= fall * scaled_fall.swapaxes(1, 2)

    def fill(self, count: int) -> list[int]:
        """Add `count` genes, each time the gene or the linked pair that gains most for its size."""
        added: list[int] = []
        while len(added) < count:
            of_gene, of_pair = self.gains()
            of_gene[self.inside] = -np.inf
            of_pair[self.inside[self.links].any(axis=1)] = -np.inf
            is_pair = count - len(added) > 1 and of_pair.max(initial=-np.inf) > 2 * of_gene.max()
            for gene in self.links[of_pair.argmax()].tolist() if is_pair else [int(of_gene.argmax())]:
                self.switch(gene)
                added.append(gene)
        return added


def search(panel: WorkingPanel, size: int, fixed: Sequence[int] = (), passes: int = _PASSES) -> Ints:
    """Grow a panel from the fixed genes, then exchange its weaker genes while that lowers the loss."""
    for gene in fixed:
        panel.switch(gene)
    free = panel.fill(min(size, len(panel.inside)) - len(fixed))
    for _ in range(0 if panel.inside.all() else passes):
        start = panel.loss
        weakest = np.array(free, dtype=int)[np.argsort(panel.gains()[0][free], kind="stable")].tolist()
        for place, gene in enumerate(weakest[: max(len(weakest) // 4, 40)]):
            partners = panel.links[(panel.links == gene).any(axis=1)].ravel().tolist()
            # Two leave together wherever a pair could take their place.
            leaving = [gene, *partners, *weakest[place + 1 :]] if len(panel.links) else [gene]
            if gene in free:
                _exchange(panel, free, [each for each in dict.fromkeys(leaving) if each in free][:2])
        if panel.loss > start - _NEGLIGIBLE:
            break
    return np.array([*fixed, *free], dtype=int)


def _exchange(panel: WorkingPanel, free: list[int], leaving: list[int]) -> None:
    before = panel.loss
    for gene in leaving:
        panel.switch(gene)
    entering = panel.fill(len(leaving))
    if panel.loss < before - 1e-9 and set(entering) != set(leaving):
        free[:] = [gene for gene in free if gene not in leaving] + entering
    else:
        for gene in sorted(set(entering) ^ set(leaving), key=lambda each: (each in entering, each)):
            panel.switch(gene)


def _factors(model: BulkModel, grid: Floats) -> tuple[Floats, Floats, Floats]:
    """The strongest factors, their variances at each composition, and the genes' variances there."""
    parts = model.covariances.between + model.covariances.within
    factors = np.hstack([part.factors for part in parts])
    weights = np.repeat(model.weights(grid), [part.factors.shape[1] for part in parts], axis=1)
    variances = np.array([model.covariance(fractions).variances for fractions in grid])
    strength = (weights * (1 / variances @ factors**2)).max(axis=0)
    kept = np.argsort(-strength, kind="stable")[: min((strength > 100 * _NEGLIGIBLE).sum(), _MOST_FACTORS)]
    return factors[:, kept], weights[:, kept], variances


def _covariance_slopes(
    model: BulkModel, grid: Floats, variances: Floats, links: Ints
) -> tuple[Floats, Floats]:
    """The slopes in each fraction of genes' log variances over √2, and of links' Fisher z.

    Both are compositions × types × genes or links. Only Σ_W counts: Σ_B rests on few donors, and
    would draw the search to the genes that vary most between them. The platform does not blur a link:
    the solver learns each gene's ratio from the cohort, and a rescaled gene keeps its correlations.
    """
    within = model.covariances.within
    (first, second) = links.T
    of_cells = np.array([part.variances for part in within]) / model.n_cells
    of_variance = of_cells / variances[:, None, :] / np.sqrt(2)
    if len(links):
        variances = np.array([model.between_samples().covariance(fractions).variances for fractions in grid])
    relative = of_cells / variances[:, None, :]
    shared = np.array([(part.factors[first] * part.factors[second]).sum(axis=1) for part in within])
    by_type = shared / model.n_cells / np.sqrt(variances[:, first] * variances[:, second])[:, None, :]
    correlation = grid[:, None, :] @ by_type
    slopes = by_type - correlation * (relative[..., first] + relative[..., second]) / 2
    return of_variance, slopes / (1 - correlation**2)
