"""The three ways of estimating sampling variance, on plain arrays.

Each scheme has `shifts(values, weights)`: one row per replicate or cluster, which times the
square root of `multipliers` is a matrix D whose D′D is the covariance of the weighted totals.
`take(rows)` keeps some persons and all those rows. `domain(rows)` keeps only as many rows as give
the same D′D, so that a small group costs little in a large design.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

type Matrix = np.ndarray | sparse.sparray | sparse.spmatrix
type Rows = np.ndarray | slice


def dense(values: Matrix) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def totals_by(codes: np.ndarray, size: int, weights: np.ndarray, values: Matrix) -> np.ndarray:
    """Sum the weighted rows of `values` within each code."""
    members = sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), (size, len(codes)))
    return dense(members @ values)


@dataclass(frozen=True, eq=False)
class Zones:
    """A paired jackknife: a replicate doubles one half of a zone and drops the other."""

    zone: np.ndarray
    half: np.ndarray
    n_zones: int
    per_zone: int

    @property
    def multipliers(self) -> np.ndarray:
        return np.full(self.n_zones * self.per_zone, 1 / self.per_zone)

    @property
    def clusters(self) -> np.ndarray:
        return 2 * self.zone + self.half

    def take(self, rows: Rows) -> Self:
        return replace(self, zone=self.zone[rows], half=self.half[rows])

    def domain(self, rows: np.ndarray) -> Self:
        present, zone = np.unique(self.zone[rows], return_inverse=True)
        return replace(self, zone=zone, half=self.half[rows], n_zones=len(present))

    def shifts(self, values: Matrix, weights: np.ndarray) -> np.ndarray:
        shift = totals_by(self.zone, self.n_zones, np.where(self.half, weights, -weights), values)
        return shift if self.per_zone == 1 else np.vstack([shift, -shift])


@dataclass(frozen=True, eq=False)
class Replicates:
    """Replicate weights as given.

    PIAAC's countries differ in method. Each method is a block of persons with its own row of
    `block_multipliers`, and its replicates leave the other blocks at their full weights.
    """

    weights: np.ndarray
    names: np.ndarray
    block: np.ndarray
    block_multipliers: np.ndarray
    cluster: np.ndarray

    @property
    def multipliers(self) -> np.ndarray:
        return self.block_multipliers.ravel()

    @property
    def clusters(self) -> np.ndarray | None:
        return None if (self.cluster < 0).any() else self.cluster

    def take(self, rows: Rows) -> Self:
        return replace(
            self, weights=self.weights[rows], block=self.block[rows], cluster=self.cluster[rows]
        )

    domain = take

    def shifts(self, values: Matrix, weights: np.ndarray) -> np.ndarray:
        if len(self.block_multipliers) == 1:
            return (values.T @ self.weights).T - values.T @ weights
        parts = []
        for block in range(len(self.block_multipliers)):
            rows = np.flatnonzero(self.block == block)
            parts.append((values[rows].T @ (self.weights[rows] - weights[rows, None])).T)
        return np.vstack(parts)


@dataclass(frozen=True, eq=False)
class Strata:
    """Clusters drawn with replacement within strata, for Taylor linearisation.

    `stratum_of_cluster` keeps the clusters that nobody is in, since they count. In a domain, one
    entry stands for all such clusters of a stratum, and `copies` says for how many.
    """

    cluster: np.ndarray
    stratum_of_cluster: np.ndarray
    copies: np.ndarray | None = None

    @cached_property
    def _stratum_sizes(self) -> np.ndarray:
        return np.bincount(self.stratum_of_cluster, self.copies)

    @property
    def sizes(self) -> np.ndarray:
        """For each cluster, the number of clusters in its stratum."""
        return self._stratum_sizes[self.stratum_of_cluster]

    @property
    def multipliers(self) -> np.ndarray:
        sizes = self.sizes
        return sizes / np.maximum(sizes - 1, 1) * (1 if self.copies is None else self.copies)

    @property
    def clusters(self) -> np.ndarray:
        return self.cluster

    def take(self, rows: Rows) -> Self:
        return replace(self, cluster=self.cluster[rows])

    def domain(self, rows: np.ndarray) -> "Strata":
        present, cluster = np.unique(self.cluster[rows], return_inverse=True)
        strata, stratum = np.unique(self.stratum_of_cluster[present], return_inverse=True)
        absent = self._stratum_sizes[strata] - np.bincount(stratum)
        copies = np.concatenate([np.ones(len(present)), absent])
        return Strata(cluster, np.concatenate([stratum, np.arange(len(strata))]), copies)

    def shifts(self, values: Matrix, weights: np.ndarray) -> np.ndarray:
        stratum, sizes = self.stratum_of_cluster, self.sizes
        totals = totals_by(self.cluster, len(stratum), weights, values)
        # A cluster alone in its stratum is centred at zero, the grand mean of any score.
        totals -= totals_by(stratum, stratum.max() + 1, (sizes > 1) / sizes, totals)[stratum]
        return totals


type Scheme = Zones | Replicates | Strata
