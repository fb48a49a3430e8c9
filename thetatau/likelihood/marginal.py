"""The likelihood with θ and τ integrated out, as the rest of the package uses it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from . import passes, quadrature
from .grid import Bundles, bundle
from .lanes import WIDTH
from .layout import Layout, Observations, arrange
from .nodes import Nodes, ScoredCells, scored_cells

# Single-precision sums are emptied into double-precision ones after this many seats.
_STRETCH = 512 * WIDTH
_STRAIN = 1.5  # how much steeper than it was sized for a rule still serves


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
    bounds: np.ndarray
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
    ) -> Self:
        layout = arrange(observations)
        scores = scored_cells(observations) if observations.dependent else bundle(observations)
        by_seat = (layout.person >= 0) * (1.0 if weights is None else weights[layout.person])
        bounds = _stretches(0, len(by_seat))
        rule, counts = _choose(flat, observations, layout, scores, None, level, dtype)
        return cls(observations, layout, scores, by_seat, bounds, dtype, rule, level, counts, flat)

    def resized(self, flat: np.ndarray, level: int | None = None) -> Self:
        """Sized anew at other parameters. Each higher level is several times as accurate."""
        level = self.level if level is None else level
        rule, counts = _choose(
            flat, self.observations, self.layout, self.scores, self.rule, level, self.dtype
        )
        return replace(self, rule=rule, level=level, node_counts=counts, sized_at=flat)

    def covering(self, flats: np.ndarray) -> Self:
        """One level finer, and fine enough for each of these parameter vectors too."""
        level, rule = self.level + 1, self.rule
        if not isinstance(rule, Nodes) or self.node_counts is None:
            return self.resized(max([self.sized_at, *flats], key=self.steepness), level)
        counts = self.node_counts
        for flat in flats:
            needed = quadrature.size_nodes(
                flat, self.layout, rule.cells, rule.placement, level, self.dtype
            )
            counts = np.maximum(counts, needed)
        rule = quadrature.build_nodes(counts, rule.placement, rule.cells, self.dtype)
        return replace(self, rule=rule, level=level, node_counts=counts)

    def steepness(self, flat: np.ndarray) -> float:
        return quadrature.steepness(flat, self.layout.sizes)

    def finer(self, flat: np.ndarray) -> Self:
        """With twice the nodes along each axis, placed for `flat`: the yardstick of the error."""
        if not isinstance(self.rule, Nodes) or self.node_counts is None:
            return self.resized(flat, self.level + 2)
        cells, counts = self.rule.cells, quadrature.doubled(self.node_counts)
        place = quadrature.place_nodes(flat, self.layout, cells, self.rule.placement, self.dtype)
        rule = quadrature.build_nodes(counts, place, cells, self.dtype)
        return replace(self, rule=rule, node_counts=counts)

    def value_and_gradient(
        self, flat: np.ndarray, bounds: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """The weighted total over all persons, or over the seats within `bounds`."""
        gradient = np.zeros((1, len(flat)))
        bounds = self.bounds if bounds is None else bounds
        value = passes.gradient_pass(flat, self.layout, self.rule, self.weights, bounds, gradient)
        return value, gradient[0]

    def split(self, pieces: int) -> list[np.ndarray]:
        """Bounds of about equal parts of the persons."""
        edges = np.linspace(0, len(self.layout.group), pieces + 1).astype(np.int64) * WIDTH
        return [_stretches(first, stop) for first, stop in pairwise(edges.tolist())]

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

        For parameters far from those that it was sized at, the rule is sized anew.
        """
        if self.steepness(flat) <= _STRAIN * self.steepness(self.sized_at):
            found = self._persons(flat, rng)
            if found.theta is None or not np.isnan(found.theta.sum()):
                return found
        return self.resized(flat)._persons(flat, rng)

    def _persons(self, flat: np.ndarray, rng: np.random.Generator | None) -> Persons:
        everyone = np.ones(len(self.observations.group), bool)
        if rng is None:
            result = quadrature.evaluate(flat, self.layout, self.rule, everyone)
            return Persons._make([*result[: passes.U_MEAN], None, None])
        result = np.empty((passes.RESULT_ROWS, len(everyone)))
        passes.person_pass(flat, self.layout, self.rule, everyone, True, rng, result)
        return Persons._make([*result[: passes.U_MEAN], result[passes.THETA], result[passes.TAU]])


def _stretches(first: int, stop: int) -> np.ndarray:
    return np.append(np.arange(first, stop, _STRETCH), stop)


def _choose(
    flat: np.ndarray,
    observations: Observations,
    layout: Layout,
    scores: Bundles | ScoredCells,
    last: passes.Rule | None,
    level: int,
    dtype: type,
) -> tuple[passes.Rule, np.ndarray | None]:
    if isinstance(scores, Bundles):
        return quadrature.choose_grid(flat, observations, scores, level, dtype), None
    if isinstance(last, Nodes):
        placement = last.placement
    else:
        placement = quadrature.first_placement(flat, observations)
    placement = quadrature.place_nodes(flat, layout, scores, placement, dtype)
    counts = quadrature.size_nodes(flat, layout, scores, placement, level, dtype)
    return quadrature.build_nodes(counts, placement, scores, dtype), counts
