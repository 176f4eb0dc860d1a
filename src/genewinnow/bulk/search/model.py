"""The normal model of a bulk sample on some genes, and the compositions at which a panel is scored."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.mixture.normal import normal_information
from genewinnow.bulk.reference.covariance import Covariances, LowRank, combine, mixing_weights

RARE = 0.01
_MOST_GROUPS = 4
_CROWDED = 0.9  # what the few types of a sparse or collinear composition hold


@dataclass(frozen=True)
class BulkModel:
    """At fractions p, counts per cell have mean μp and covariance Σ p_j² Σ_B,j + Σ p_j Σ_W,j / n + D.

    D holds `noise` × (μp)² for the measurement, μp / `reads` for counting, Σ p_j² × `error` for the
    reference's own means, and `ratio_variance` × μp (μp + `background`) for the platform's ratios. It says
    nothing of p. Without `known_scale`, the scales of the mean and of Σ_W are estimated along with p.
    """

    mean: Floats
    covariances: Covariances
    n_cells: float = 1.0
    noise: float = 0.0
    reads: float = np.inf
    error: Floats | None = None
    known_scale: bool = False
    ratio_variance: float = 0.0
    background: float = 0.0

    @property
    def n_types(self) -> int:
        return int(self.mean.shape[1])

    def of(self, genes: Ints) -> BulkModel:
        """The model of some of the genes."""
        error = None if self.error is None else self.error[genes]
        return replace(self, mean=self.mean[genes], covariances=self.covariances.of(genes), error=error)

    def between_samples(self) -> BulkModel:
        """The model of what varies within a cohort. A gene's ratio is the same in all its samples."""
        return replace(self, ratio_variance=0.0)

    def weights(self, fractions: Floats) -> Floats:
        """What multiplies each Σ_B, and then each Σ_W."""
        return np.concatenate(mixing_weights(fractions, 1, self.n_cells), axis=-1)

    def covariance(self, fractions: Floats) -> LowRank:
        of_cells = combine(self.covariances.between + self.covariances.within, self.weights(fractions))
        fitted = self.mean @ fractions
        noise = self.noise * fitted**2 + fitted / self.reads
        noise += self.ratio_variance * fitted * (fitted + self.background)
        return LowRank(
            of_cells.diagonal + noise + (0 if self.error is None else self.error @ fractions**2),
            of_cells.factors,
        )

    def of_one_cell(self) -> list[LowRank]:
        """Each type's covariance, for a cell of any donor."""
        pairs = zip(self.covariances.between, self.covariances.within, strict=True)
        return [combine(pair, np.ones(2)) for pair in pairs]

    def information(self, fractions: Floats) -> Floats:
        """Fisher's information on the fractions, in the coordinates of `contrast_basis`."""
        n_types = self.n_types
        slopes = self.covariances.slopes(fractions, 1, self.n_cells)
        slopes.append(combine(self.covariances.within, mixing_weights(fractions, 1, self.n_cells)[1]))
        mean = np.column_stack([self.mean, np.zeros(len(self.mean))])
        whole = normal_information(mean, self.covariance(fractions), slopes)
        basis = np.vstack([contrast_basis(n_types), np.zeros(n_types - 1)])
        if not self.known_scale:
            for scale in (np.append(fractions, 0), np.eye(n_types + 1)[-1]):
                along = whole @ scale
                if (size := scale @ along) > 0:
                    whole = whole - np.outer(along, along) / size
        return basis.T @ whole @ basis


def contrast_basis(n_types: int) -> Floats:
    """Helmert's orthonormal columns, each summing to zero."""
    from scipy.linalg import helmert  # slow to import, and plain panels do without

    return np.ascontiguousarray(helmert(n_types).T)


def composition_grid(profile: Floats) -> tuple[list[str], Floats]:
    """The kind of each composition, and its fractions. `profile` (genes × types) shows the closest types.

    Types are dealt to at most four groups, so that the grid stays small however many there are.
    """
    n_types = profile.shape[1]
    n_groups = min(n_types, _MOST_GROUPS)
    groups = np.arange(n_types) % n_groups == np.arange(n_groups)[:, None]

    def holding(members: np.ndarray, share: float) -> Floats:
        return np.where(members, share / members.sum(), (1 - share) / (~members).sum())

    rare = min(RARE, 0.1 / n_types)
    grid = [("balanced", np.full(n_types, 1 / n_types))]
    grid += [("rare type", holding(members, rare * members.sum())) for members in groups]
    grid += [("sparse", holding(members, _CROWDED)) for members in groups]
    if n_types > 2:
        roots = np.sqrt(profile / profile.sum(axis=0))
        closest = np.divmod(np.triu(roots.T @ roots, 1).argmax(), n_types)
        grid.append(("near-collinear", holding(np.isin(np.arange(n_types), closest), _CROWDED)))
    return [kind for kind, _ in grid], np.array([fractions for _, fractions in grid])
