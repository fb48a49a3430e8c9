"""Exact draws from 16 densities that are known on an even grid.

A grid point plus triangular noise follows the straight lines between the points' densities, which
makes the envelope. A log posterior is nearly quadratic, so its interpolation between the points
is as exact as the integral itself.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import inlined, inner
from .lanes import (
    WIDTH,
    absolute,
    filled,
    if_less,
    lane,
    largest,
    load,
    maximum,
    running_total,
    store,
    total,
)
from .special import exp

_STENCIL = 6
_STENCIL_DIVISORS = (-120.0, 24.0, -12.0, 12.0, -24.0, 120.0)
MOST_ROUNDS = 100_000
# Rows of Curves.by_seat.
_AREA, _CEILING, _LOG_DENSITY, _THRESHOLD, _MARGIN = range(5)


class Curves(NamedTuple):
    """The posteriors of a batch, each known within its own window of two or more blocks."""

    log_density: np.ndarray  # seat by grid point
    density: np.ndarray  # divided by its peak
    windows: np.ndarray  # by seat: the first block and one past the last, or equal if it is empty
    running_totals: np.ndarray
    by_seat: np.ndarray
    waiting: np.ndarray  # the seats without an accepted draw


@inner
def empty_curves(grid: np.ndarray) -> Curves:
    shape = (WIDTH, grid.size)
    return Curves(
        np.empty(shape, grid.dtype),
        np.empty(shape, grid.dtype),
        np.empty((WIDTH, 2), np.int64),
        np.empty(shape, grid.dtype),
        np.zeros((_MARGIN + 1, WIDTH)),
        np.empty(WIDTH, np.int64),
    )


@inlined
def _build_envelope(curves: Curves, seat: int, peak: float) -> None:
    low, high = curves.windows[seat, 0] * WIDTH, curves.windows[seat, 1] * WIDTH
    bend, area, logs = filled(curves.density, 0.0), 0.0, curves.log_density
    for start in range(low, high, WIDTH):
        left = min(start, high - WIDTH - 2)
        outer = load(logs, (seat, left)) + load(logs, (seat, left + 2))
        bend = maximum(bend, absolute(outer - 2.0 * load(logs, (seat, left + 1))))
        totals = area + running_total(load(curves.density, (seat, start)))
        store(curves.running_totals, (seat, start), totals)
        area = lane(totals, WIDTH - 1)
    # A curve rises above its chord by an eighth of its second difference; a sixth is safe.
    curves.by_seat[_AREA, seat], curves.by_seat[_CEILING, seat] = area, peak + largest(bend) / 6


@inlined
def _propose(curves: Curves, seat: int, rng: np.random.Generator) -> float:
    chosen, below = rng.random() * curves.by_seat[_AREA, seat], filled(curves.density, 0.0)
    for block in range(curves.windows[seat, 0], curves.windows[seat, 1]):
        below += if_less(load(curves.running_totals, (seat, block * WIDTH)), chosen, 1.0, 0.0)
    return curves.windows[seat, 0] * WIDTH + total(below) + rng.random() - rng.random()


@inlined
def _measure(curves: Curves, seat: int, position: float, chance: float) -> None:
    """The log density at a proposal, by a quintic, and the density that it must pass."""
    low, high = curves.windows[seat, 0] * WIDTH, curves.windows[seat, 1] * WIDTH
    point = min(max(int(position), low), high - 2)
    left, right = curves.density[seat, point], curves.density[seat, point + 1]
    threshold = chance * (left + (position - point) * (right - left))
    curves.by_seat[_THRESHOLD, seat] = threshold if low <= position < high - 1 else math.inf
    start, value = min(max(point - 2, low), high - _STENCIL), 0.0
    for node in range(_STENCIL):
        term = curves.log_density[seat, start + node] * (1 / _STENCIL_DIVISORS[node])
        for other in range(_STENCIL):
            if other != node:
                term *= position - start - other
        value += term
    curves.by_seat[_LOG_DENSITY, seat] = value


@inlined
def draw(
    curves: Curves, peaks: np.ndarray, rng: np.random.Generator, positions: np.ndarray
) -> None:
    """Write each seat's draw, in grid points from the first, or NaN where none was accepted."""
    by_seat, waiting, count = curves.by_seat, curves.waiting, 0
    for seat in range(WIDTH):
        _build_envelope(curves, seat, peaks[seat])
        waiting[count] = seat
        count += curves.windows[seat, 1] > curves.windows[seat, 0]
    for _ in range(MOST_ROUNDS):
        for place in range(count):
            positions[waiting[place]] = _propose(curves, waiting[place], rng)
        for place in range(count):
            _measure(curves, waiting[place], positions[waiting[place]], rng.random())
        density = exp(load(by_seat, _LOG_DENSITY) - load(by_seat, _CEILING))
        store(by_seat, _MARGIN, density - load(by_seat, _THRESHOLD))
        proposed, count = count, 0
        for place in range(proposed):
            seat = waiting[count] = waiting[place]
            count += not by_seat[_MARGIN, seat] > 0
        if not count:
            return
    for place in range(count):
        positions[waiting[place]] = math.nan
