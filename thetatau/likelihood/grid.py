"""Without residual correlations: one integral over θ, on an even grid that all persons share.

Items are tabulated once for everyone, in blocks of 16 points, and only where some person's
posterior reaches. Persons who gave the same answers to a few neighbouring items share a bundle,
whose rows are summed once.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from . import rejection
from . import table as tables
from .curves import NORMAL_PEAK
from .jit import hot, inlined
from .lanes import WIDTH, accumulate, filled, largest, load, maximum, store, total
from .layout import Layout, Observations, Parameters, starts
from .special import exp
from .times import DRAWN_THETA, DRAWN_U, E_D, E_DD, E_UU, MASS, MEAN, PEAK, PRECISION

_NEGLIGIBLE = 18.0  # fall in log density past which a posterior is not followed
_UNTOUCHED, _TABULATED, _COUNTED = range(3)


class Bundles(NamedTuple):
    person_start: np.ndarray
    of_person: np.ndarray
    row_start: np.ndarray
    rows: np.ndarray
    standing: np.ndarray  # by person: a rough standard score, near which their integral starts


class Grid(NamedTuple):
    theta: np.ndarray  # block by lane; its dtype sets the precision
    first: float
    step: float
    first_block: np.ndarray  # by person
    bundles: Bundles


def bundle(observations: Observations) -> Bundles:
    scored = observations.category >= 0
    person, item = observations.person[scored], observations.item[scored].astype(np.int64)
    rows, persons = observations.row[scored], len(observations.group)
    radix = int(np.diff(observations.threshold_start).max()) + 2
    span = min(_items_per_bundle(observations, len(item)), int(40 / np.log2(radix)))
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
        _standing(person, item, observations.category[scored], persons),
    )


def _standing(
    person: np.ndarray, item: np.ndarray, category: np.ndarray, persons: int
) -> np.ndarray:
    usual = np.bincount(item, category) / np.maximum(np.bincount(item), 1)
    surplus = np.bincount(person, category - usual[item], persons)
    surplus = surplus / np.maximum(np.bincount(person, minlength=persons), 1)
    return np.clip(surplus / (surplus.std() or 1.0), -3, 3)


def _items_per_bundle(observations: Observations, answers: int) -> int:
    """Longer bundles are fewer for each person to add up, but have more patterns to tabulate."""
    categories = np.diff(observations.threshold_start).mean() + 1
    per_item, spans = answers / len(observations.kind), np.arange(1, 13)
    # Persons use two blocks each. All of them together reach more, the longer the test.
    reached = 2 + np.sqrt(answers / len(observations.group))
    return int(spans[np.argmin(2 * per_item / spans + reached * categories**spans)])


class Work(NamedTuple):
    table: tables.Table
    status: np.ndarray  # by block
    log_probability: np.ndarray  # block, bundle, lane
    counts: np.ndarray
    row_counts: np.ndarray
    curves: rejection.Curves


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
        rejection.empty_curves(rule.theta),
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


@inlined
def _log_density(
    rule: Grid,
    work: Work,
    parameters: Parameters,
    layout: Layout,
    state: np.ndarray,
    seat: int,
    person: int,
    block: int,
) -> float:
    """Store the person's log posterior on a pair of blocks, and return its peak."""
    if work.status[block] == _UNTOUCHED:
        _tabulate(rule, work, parameters, layout, block)
    if work.status[block + 1] == _UNTOUCHED:
        _tabulate(rule, work, parameters, layout, block + 1)
    bundles, curvature = rule.bundles, -0.5 * state[PRECISION, seat]
    left = load(rule.theta, block) - state[MEAN, seat]
    right = load(rule.theta, block + 1) - state[MEAN, seat]
    left, right = curvature * left * left, curvature * right * right
    for index in range(bundles.person_start[person], bundles.person_start[person + 1]):
        left += load(work.log_probability, (block, bundles.of_person[index]))
        right += load(work.log_probability, (block + 1, bundles.of_person[index]))
    store(work.curves.log_density, (seat, block * WIDTH), left)
    store(work.curves.log_density, (seat, (block + 1) * WIDTH), right)
    return largest(maximum(left, right))


@inlined
def _integrate(
    rule: Grid,
    work: Work,
    parameters: Parameters,
    layout: Layout,
    state: np.ndarray,
    persons: np.ndarray,
) -> None:
    """Fill in the persons' likelihoods and moments.

    Each step is a short loop of its own, so that the processor can overlap several persons.
    """
    log_density, windows = work.curves.log_density, work.curves.windows
    for seat in range(WIDTH):
        person = persons[seat]
        low = high = 0
        if person >= 0:
            low = block = rule.first_block[person]
            high, peak = low + 2, -math.inf
            while True:  # two blocks hold most posteriors; spread out until both tails vanish
                found = _log_density(rule, work, parameters, layout, state, seat, person, block)
                peak = max(peak, found)
                floor = peak - _NEGLIGIBLE
                if low > 1 and log_density[seat, low * WIDTH] > floor:
                    block = low = low - 2
                elif high + 1 < len(rule.theta) and log_density[seat, high * WIDTH - 1] > floor:
                    block, high = high, high + 2
                else:
                    break
            state[PEAK, seat] = peak
        windows[seat, 0], windows[seat, 1] = low, high

    for seat in range(WIDTH):
        mass = first = second = filled(rule.theta, 0.0)
        for block in range(windows[seat, 0], windows[seat, 1]):
            density = exp(load(log_density, (seat, block * WIDTH)) - state[PEAK, seat])
            store(work.curves.density, (seat, block * WIDTH), density)
            d = load(rule.theta, block) - state[MEAN, seat]
            mass += density
            first += density * d
            second += density * d * d
        state[MASS, seat] = total(mass)
        state[E_D, seat], state[E_DD, seat] = total(first), total(second)

    masses = maximum(load(state, MASS), 1.0)  # only empty seats have less
    store(state, MASS, masses * (rule.step * NORMAL_PEAK))
    store(state, E_D, load(state, E_D) / masses)
    store(state, E_DD, load(state, E_DD) / masses)
    store(state, E_UU, 1.0)


def add_gradient(
    rule: Grid,
    work: Work,
    parameters: Parameters,
    layout: Layout,
    state: np.ndarray,
    persons: np.ndarray,
    weights: np.ndarray,
) -> None:
    _integrate(rule, work, parameters, layout, state, persons)
    bundles, curves = rule.bundles, work.curves
    for seat in range(WIDTH):
        person, scale = persons[seat], weights[seat] * rule.step * NORMAL_PEAK / state[MASS, seat]
        for block in range(curves.windows[seat, 0], curves.windows[seat, 1], 2):
            work.status[block] = work.status[block + 1] = _COUNTED
            left = load(curves.density, (seat, block * WIDTH)) * scale
            right = load(curves.density, (seat, (block + 1) * WIDTH)) * scale
            for index in range(bundles.person_start[person], bundles.person_start[person + 1]):
                accumulate(work.counts, (block, bundles.of_person[index]), left)
                accumulate(work.counts, (block + 1, bundles.of_person[index]), right)


def describe(
    rule: Grid,
    work: Work,
    parameters: Parameters,
    layout: Layout,
    state: np.ndarray,
    persons: np.ndarray,
    drawing: bool,
    rng: np.random.Generator,
) -> None:
    _integrate(rule, work, parameters, layout, state, persons)
    if drawing:
        rejection.draw(work.curves, state[PEAK], rng, state[DRAWN_THETA])
        store(state, DRAWN_THETA, rule.first + load(state, DRAWN_THETA) * rule.step)
        for seat in range(WIDTH):
            state[DRAWN_U, seat] = rng.standard_normal()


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
