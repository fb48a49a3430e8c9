"""Weighted quantiles, and their sampling variance."""

import math

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from .domains import VANISHED, Domain

# A cumulative weight that equals its target must not miss it by rounding.
SLACK = 1 - 1e-12


def quantiles(
    domain: Domain, values: np.ndarray, shares: np.ndarray, woodruff: bool, df: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest values with at least `shares` of the weight at or below them.

    Also returns their variances, by Woodruff's (1952) method or from each replicate's quantile.
    """
    if not domain.weights.any():
        return np.full(len(shares), np.nan), np.full(len(shares), np.nan)
    order = np.argsort(values)
    ordered, cumulative = values[order], domain.weights[order].cumsum()

    def at(share: np.ndarray) -> np.ndarray:
        found = ordered[np.searchsorted(cumulative, share.clip(0, 1) * cumulative[-1] * SLACK)]
        return np.where((share >= 0) & (share * SLACK <= 1), found, np.nan)

    estimate = at(shares)
    if not woodruff:
        replicated = _replicate_quantiles(domain, order, ordered, cumulative, shares)
        return estimate, domain.variance(replicated - estimate)
    below, changes = domain.of_means(lambda share: share, values[:, None] <= estimate)
    critical = stdtrit(df, 0.975)
    margin = critical * np.sqrt(domain.variance(changes))
    lower, upper = (at(np.nan_to_num(below + side * margin, nan=-1)) for side in (-1, 1))
    return estimate, ((upper - lower) / (2 * critical)) ** 2


def _replicate_quantiles(
    domain: Domain,
    order: np.ndarray,
    ordered: np.ndarray,
    cumulative: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Total the replicate weights in √n bins, then look only into the bins that matter."""
    count, width = len(order), math.isqrt(len(order))
    bins = np.empty(count, np.int64)
    bins[order] = np.arange(count) // width
    members = sparse.csr_array((np.ones(count), bins, np.arange(count + 1)))
    running = (members.T @ domain.weights + domain.scheme.shifts(members, domain.weights)).cumsum(1)
    alive = np.flatnonzero(running[:, -1] > VANISHED * cumulative[-1])
    targets = running[alive, -1:] * shares * SLACK
    reached = (running[alive, None] >= targets[..., None]).argmax(axis=-1)
    left = targets - np.where(reached > 0, running[alive[:, None], reached - 1], 0)

    needed, slot = np.unique(reached, return_inverse=True)
    # The last bin may be short. It is filled up with the last person, who is reached anyway.
    places = (needed[:, None] * width + np.arange(width)).clip(max=count - 1)
    rows = order[places.ravel()]
    weights, identity = domain.weights[rows], sparse.eye_array(len(rows), format="csr")
    replicated = weights + domain.scheme.take(rows).shifts(identity, weights)
    within = replicated.reshape(len(running), *places.shape)[alive[:, None], slot]
    passed = (within.cumsum(axis=-1) < left[..., None]).sum(axis=-1)
    found = np.full((len(running), len(shares)), np.nan)
    found[alive] = ordered[places[slot, passed.clip(max=width - 1)]]
    return found
