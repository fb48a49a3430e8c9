"""Without residual correlations: one integral over θ, on an even grid that all persons share.

Items are tabulated once for everyone, in blocks of 16 points, and only where some person's
posterior reaches. Persons who gave the same answers to a few neighbouring items share a bundle,
whose rows are summed once.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from . import table as tables
from .curves import NORMAL_PEAK
from .jit import hot, inlined
from .lanes import (
    WIDTH,
    absolute,
    accumulate,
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
from .layout import Layout, Observations, Parameters, starts
from .special import exp
from .times import E_D, E_DD, E_UU, MASS, MEAN, PEAK, PRECISION

_NEGLIGIBLE = 18.0  # fall in log density past which a posterior is not followed
_STENCIL = 6
_STENCIL_DIVISORS = (-120.0, 24.0, -12.0, 12.0, -24.0, 120.0)
_MOST_PROPOSALS = 100_000
_UNTOUCHED, _TABULATED, _COUNTED = range(3)


class Bundles(NamedTuple):
    person_start: np.ndarray
    of_person: np.ndarray
    row_start: np.ndarray
    rows: np.ndarray


class Grid(NamedTuple):
    theta: np.ndarray  # block by lane; its dtype sets the precision
    first: float
    step: float
    bundles: Bundles


def bundle(observations: Observations) -> Bundles:
    scored = observations.category >= 0
    person, item = observations.person[scored], observations.item[scored].astype(np.int64)
    rows, persons = observations.row[scored], len(observations.group)
    # About √(answers per item) patterns to a bundle balances building them against using them.
    radix = int(np.diff(observations.threshold_start).max()) + 2
    span = int(np.clip(np.log2(1 + len(item) / len(observations.kind)) / 2, 1, 40 / np.log2(radix)))
    run = item // span
    begins = np.flatnonzero((np.diff(person, prepend=-1) != 0) | (np.diff(run, prepend=-1) != 0))
    digits = (observations.category[scored] + 1) * (radix ** np.arange(span))[item % span]
    of_person, patterns = pd.factorize(np.add.reduceat(digits, begins) + run[begins] * radix**span)
    example = np.empty(len(patterns), np.int64)
    example[of_person] = np.arange(len(of_person))
    lengths = np.diff(begins, append=len(item))[example]
    row_start = starts(lengths)
    members = np.repeat(begins[example] - row_start[:-1], lengths) + np.arange(row_start[-1])
    return Bundles(
        starts(np.bincount(person[begins], minlength=persons)),
        of_person.astype(np.uint32),
        row_start,
        rows[members].astype(np.uint32),
    )


class Work(NamedTuple):
    table: tables.Table
    status: np.ndarray  # by block
    log_probability: np.ndarray  # block, bundle, lane
    counts: np.ndarray
    row_counts: np.ndarray
    log_density: np.ndarray  # of the person at hand, by grid point
    density: np.ndarray
    window: np.ndarray  # that person's first block, and one past the last


def prepare(rule: Grid, parameters: Parameters, layout: Layout) -> Work:
    blocks, dtype = len(rule.theta), rule.theta.dtype
    by_row = (blocks, layout.sizes.items + layout.sizes.thresholds, WIDTH)
    by_bundle = (blocks, len(rule.bundles.row_start) - 1, WIDTH)
    return Work(
        tables.Table(
            np.empty(by_row, dtype),
            np.empty(by_row, dtype),
            np.empty(by_row, dtype),
            np.empty(by_row, dtype),
        ),
        np.zeros(blocks),
        np.empty(by_bundle, dtype),
        np.empty(by_bundle, dtype),
        np.empty((by_row[1], WIDTH), dtype),
        np.empty((blocks + 1) * WIDTH, dtype),
        np.empty((blocks + 1) * WIDTH, dtype),
        np.empty(2, np.int64),
    )


@hot
def _tabulate(rule: Grid, work: Work, parameters: Parameters, layout: Layout, block: int) -> None:
    bundles = rule.bundles
    tables.tabulate(work.table, parameters, layout, block, load(rule.theta, block))
    for index in range(len(bundles.row_start) - 1):
        value = filled(rule.theta, 0.0)
        for member in range(bundles.row_start[index], bundles.row_start[index + 1]):
            value += load(work.table.log_probability, (block, bundles.rows[member]))
        store(work.log_probability, (block, index), value)
        store(work.counts, (block, index), 0.0)
    work.status[block] = _TABULATED


def integrate(
    rule: Grid,
    work: Work,
    parameters: Parameters,
    layout: Layout,
    state: np.ndarray,
    person: int,
    seat: int,
) -> None:
    """Fill in the person's likelihood and moments, spreading out until both tails vanish."""
    bundles, blocks = rule.bundles, len(rule.theta)
    mean, curvature = state[MEAN, seat], -0.5 * state[PRECISION, seat]
    position = (mean - rule.first) / (WIDTH * rule.step)
    block = int(min(position, blocks - 1)) if position > 0 else 0
    low, high, peak = block, block + 1, -math.inf
    left = right = 0.0
    while True:
        if work.status[block] == _UNTOUCHED:
            _tabulate(rule, work, parameters, layout, block)
        d = load(rule.theta, block) - mean
        value = curvature * d * d
        for index in range(bundles.person_start[person], bundles.person_start[person + 1]):
            value += load(work.log_probability, (block, bundles.of_person[index]))
        store(work.log_density, block * WIDTH, value)
        peak = max(peak, largest(value))
        if block == low:
            left = lane(value, 0)
        if block == high - 1:
            right = lane(value, WIDTH - 1)
        open_left = low > 0 and left > peak - _NEGLIGIBLE
        open_right = high < blocks and right > peak - _NEGLIGIBLE
        if open_left and (left > right or not open_right):
            low -= 1
            block = low
        elif open_right:
            block = high
            high += 1
        else:
            break

    mass = first = second = filled(rule.theta, 0.0)
    for block in range(low, high):
        density = exp(load(work.log_density, block * WIDTH) - peak)
        store(work.density, block * WIDTH, density)
        d = load(rule.theta, block) - mean
        mass += density
        first += density * d
        second += density * d * d
    inverse = 1 / total(mass)
    work.window[0], work.window[1] = low, high
    state[PEAK, seat], state[MASS, seat] = peak, total(mass) * rule.step * NORMAL_PEAK
    state[E_D, seat], state[E_DD, seat] = total(first) * inverse, total(second) * inverse
    state[E_UU, seat] = 1.0


def add_gradient(
    rule: Grid, work: Work, state: np.ndarray, person: int, seat: int, weight: float
) -> None:
    bundles = rule.bundles
    scale = weight * rule.step * NORMAL_PEAK / state[MASS, seat]
    for block in range(work.window[0], work.window[1]):
        work.status[block] = _COUNTED
        share = load(work.density, block * WIDTH) * scale
        for index in range(bundles.person_start[person], bundles.person_start[person + 1]):
            accumulate(work.counts, (block, bundles.of_person[index]), share)


def collect_gradient(
    rule: Grid, work: Work, parameters: Parameters, layout: Layout, gradient: Parameters
) -> None:
    bundles = rule.bundles
    for block in range(len(rule.theta)):
        if work.status[block] != _COUNTED:
            continue
        work.status[block] = _TABULATED
        for row in range(len(work.row_counts)):
            store(work.row_counts, row, 0.0)
        for index in range(len(bundles.row_start) - 1):
            count = load(work.counts, (block, index))
            store(work.counts, (block, index), 0.0)
            for member in range(bundles.row_start[index], bundles.row_start[index + 1]):
                accumulate(work.row_counts, bundles.rows[member], count)
        theta = load(rule.theta, block)
        tables.add_gradient(work.table, work.row_counts, layout, block, theta, gradient)


@inlined
def _interpolate(values: np.ndarray, start: int, offset: float) -> float:
    """The quintic through six values from `start` on, `offset` points after the first."""
    result = 0.0
    for point in range(_STENCIL):
        term = values[start + point] * (1 / _STENCIL_DIVISORS[point])
        for other in range(_STENCIL):
            if other != point:
                term *= offset - other
        result += term
    return result


def draw(
    rule: Grid, work: Work, state: np.ndarray, person: int, seat: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw θ and u for the person just integrated, by rejection under a step function.

    The log density is nearly quadratic, so its interpolation between grid points is as exact as
    the integral itself.
    """
    low, high = work.window[0] * WIDTH, work.window[1] * WIDTH
    log_density, density = work.log_density, work.density
    # Two points past the window, continued in a straight line, let whole blocks be read.
    for point in range(high, high + 2):
        log_density[point] = 2 * log_density[point - 1] - log_density[point - 2]
    density[high] = 0.0
    bend, area = filled(density, 0.0), 0.0
    for start in range(low, high, WIDTH):
        outer = load(log_density, start) + load(log_density, start + 2)
        bend = maximum(bend, absolute(outer - 2.0 * load(log_density, start + 1)))
        steps = area + running_total(maximum(load(density, start), load(density, start + 1)))
        store(density, start, steps)
        area = lane(steps, WIDTH - 1)
    # A curve rises above its chord by an eighth of its second difference; a sixth is safe.
    headroom = largest(bend) / 6

    for _ in range(_MOST_PROPOSALS):
        chosen, below = rng.random() * area, filled(density, 0.0)
        for start in range(low, high, WIDTH):
            below += if_less(load(density, start), chosen, 1.0, 0.0)
        point, fraction = min(low + int(total(below)), high - 2), rng.random()
        start = min(max(point - 2, low), high - _STENCIL)
        value = _interpolate(log_density, start, point - start + fraction)
        ceiling = max(log_density[point], log_density[point + 1]) + headroom
        if rng.standard_exponential() > ceiling - value:
            return rule.first + (point + fraction) * rule.step, rng.standard_normal()
    return math.nan, math.nan
