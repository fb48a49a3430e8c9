"""The likelihood with θ and τ integrated out, as the rest of the package uses it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from . import passes, quadrature
from .grid import Bundles, bundle
from .lanes import WIDTH
from .layout import Layout, Observations, arrange
from .nodes import Nodes, ScoredCells, scored_cells
from .quadrature import Mapper
from .transform import Transform
from .whitened import Callback, Posterior

# Single-precision sums are emptied into double-precision ones after this many seats.
_STRETCH = 512 * WIDTH
_STRAIN = 1.5  # how much steeper than it was sized for a rule still serves
_GROWTH = 1.25  # the least rise in points that counts as a refinement


class Persons(NamedTuple):
    """By person, in input order, given one set of parameters."""

    log_likelihood: np.ndarray
    theta_mean: np.ndarray
    theta_variance: np.ndarray
    tau_mean: np.ndarray
    tau_variance: np.ndarray
    theta: np.ndarray | None  # a draw from the person's posterior, if one was asked for
    tau: np.ndarray | None


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """Holds a quadrature rule sized at one parameter vector, and valid around it.

    With the rule fixed, the value is a smooth function and the gradient is exactly its own.
    Instances can be shared between threads.
    """

    observations: Observations
    layout: Layout
    scores: Bundles | ScoredCells
    weights: np.ndarray  # by seat
    dtype: type
    rule: passes.Rule
    level: int
    node_counts: np.ndarray | None
    sized_at: np.ndarray

    @classmethod
    def at(
        cls,
        flat: np.ndarray,
        observations: Observations,
        weights: np.ndarray | None = None,
        dtype: type = np.float64,
        level: int = 0,
        share: Mapper = map,
    ) -> Self:
        layout = arrange(observations)
        scores = scored_cells(observations) if observations.dependent else bundle(observations)
        by_seat = (layout.person >= 0) * (1.0 if weights is None else weights[layout.person])
        rule, counts = _choose(flat, observations, layout, scores, None, level, dtype, share)
        return cls(observations, layout, scores, by_seat, dtype, rule, level, counts, flat)

    def resized(self, flat: np.ndarray, level: int | None = None, share: Mapper = map) -> Self:
        """Sized anew at other parameters. Each higher level is several times as accurate."""
        level = self.level if level is None else level
        rule, counts = _choose(
            flat, self.observations, self.layout, self.scores, self.rule, level, self.dtype, share
        )
        return replace(self, rule=rule, level=level, node_counts=counts, sized_at=flat)

    def covering(self, flats: np.ndarray, share: Mapper = map) -> Self:
        """Fine enough for each of these vectors too or, if that adds little, a level finer."""
        covering = self._covering(flats, self.level, share)
        if covering._cost > _GROWTH * self._cost:
            return covering
        return self._covering(flats, self.level + 1, share)

    def _covering(self, flats: np.ndarray, level: int, share: Mapper) -> Self:
        rule = self.rule
        if not isinstance(rule, Nodes) or self.node_counts is None:
            flats = np.vstack([self.sized_at, flats])
            return self.resized(flats[self.steepness(flats).argmax()], level)
        counts = self.node_counts
        for flat in flats:
            needed = quadrature.size_nodes(
                flat, self.layout, rule.cells, rule.placement, level, self.dtype, share
            )
            counts = np.maximum(counts, needed)
        rule = quadrature.build_nodes(counts, rule.placement, rule.cells, self.dtype)
        return replace(self, rule=rule, level=level, node_counts=counts)

    @property
    def _cost(self) -> float:
        return self.rule.blocks.sum() if isinstance(self.rule, Nodes) else 1 / self.rule.step

    def steepness(self, flats: np.ndarray) -> np.ndarray:
        return quadrature.steepness(flats, self.layout.sizes)

    def finer(self, flat: np.ndarray, share: Mapper = map) -> Self:
        """With twice the nodes along each axis, placed for `flat`: the yardstick of the error."""
        if not isinstance(self.rule, Nodes) or self.node_counts is None:
            return self.resized(flat, self.level + 2)
        cells, counts, placed = (
            self.rule.cells,
            quadrature.doubled(self.node_counts),
            self.rule.placement,
        )
        placement = quadrature.place_nodes(flat, self.layout, cells, placed, self.dtype, share)
        rule = quadrature.build_nodes(counts, placement, cells, self.dtype)
        return replace(self, rule=rule, node_counts=counts)

    def value_and_gradient(self, flat: np.ndarray, share: Mapper = map) -> tuple[float, np.ndarray]:
        """The weighted total over the persons."""
        # Each piece tabulates the items anew, which is waste on a single thread.
        cells = 0 if share is map else len(self.observations.person)
        edges = quadrature.pieces(self.layout, cells)
        gradients = np.zeros((len(edges) - 1, 1, len(flat)))

        def value(piece: int) -> float:
            bounds, own = _stretches(edges[piece], edges[piece + 1]), gradients[piece]
            return passes.gradient_pass(flat, self.layout, self.rule, self.weights, bounds, own)

        return sum(share(value, range(len(gradients)))), gradients.sum(axis=0)[0]

    def whitened(self, transform: Transform, centre: np.ndarray, root: np.ndarray) -> Callback:
        """The log posterior under the transform's priors, at centre + root @ z, for a sampler."""
        own = self.layout, self.rule, self.weights, _stretches(0, len(self.weights))
        return Callback(Posterior(centre, root, transform, *own))

    def of_some(self, persons: np.ndarray) -> Self:
        """The likelihood of the persons in this mask alone."""
        return replace(self, weights=self.weights * persons[self.layout.person])

    def person_gradients(self, flat: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some persons' positions and their unweighted gradients, until all have come."""
        seated = self.layout.person
        ones = (seated >= 0).astype(np.float64)
        for first in range(0, len(seated), 1024):
            persons = seated[first : first + 1024]
            gradients = np.zeros((len(persons), len(flat)))
            bounds = np.arange(first, first + len(persons) + 1)
            passes.gradient_pass(flat, self.layout, self.rule, ones, bounds, gradients)
            yield persons[persons >= 0], gradients[persons >= 0]

    def persons(self, flat: np.ndarray, rng: np.random.Generator | None = None) -> Persons:
        """Each person's unweighted log-likelihood and posterior; with `rng`, a draw from it.

        Parameter vectors in rows give results in rows. For one that is far from where the rule
        was sized, it is sized anew.
        """
        flats = np.ascontiguousarray(np.atleast_2d(flat))
        everyone = np.ones(len(self.observations.group), bool)
        results = np.empty((len(flats), passes.RESULT_ROWS, len(everyone)))
        drawing = (False, quadrature.NO_DRAWS) if rng is None else (True, rng)

        def fill(rule: passes.Rule, rows: np.ndarray) -> None:
            passes.person_pass(flats, rows, self.layout, rule, everyone, *drawing, results)

        served = self.steepness(flats) <= self._steepest_served
        fill(self.rule, np.flatnonzero(served))
        if rng is not None:
            served[served] = ~np.isnan(results[served, passes.THETA].sum(axis=1))
        for row in np.flatnonzero(~served):
            fill(self.resized(flats[row]).rule, np.array([row]))
        found = results.swapaxes(0, 1) if flat.ndim > 1 else results[0]
        draws = (None, None) if rng is None else (found[passes.THETA], found[passes.TAU])
        return Persons._make([*found[: passes.U_MEAN], *draws])

    @cached_property
    def _steepest_served(self) -> np.ndarray:
        return _STRAIN * self.steepness(self.sized_at)


def _stretches(first: int, stop: int) -> np.ndarray:
    return np.array([*range(first, stop, _STRETCH), stop])


def _choose(
    flat: np.ndarray,
    observations: Observations,
    layout: Layout,
    scores: Bundles | ScoredCells,
    last: passes.Rule | None,
    level: int,
    dtype: type,
    share: Mapper,
) -> tuple[passes.Rule, np.ndarray | None]:
    if isinstance(scores, Bundles):
        return quadrature.choose_grid(flat, observations, scores, level, dtype), None
    if isinstance(last, Nodes):
        placement = last.placement
    else:
        placement = quadrature.first_placement(flat, observations)
    placement = quadrature.place_nodes(flat, layout, scores, placement, dtype, share)
    counts = quadrature.size_nodes(flat, layout, scores, placement, level, dtype, share)
    return quadrature.build_nodes(counts, placement, scores, dtype), counts
