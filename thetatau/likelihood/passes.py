"""The two compiled passes over persons: one for gradients, one for what is known of each."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from . import grid, nodes, times
from .jit import HOT, INNER, inner, kernel
from .lanes import WIDTH, if_less, lane, load, total
from .layout import Layout, unpack
from .times import BASE, DRAWN_THETA, DRAWN_U, E_D, E_DD, E_U, E_UD, E_UU, MEAN, SPREAD, TREND

type Rule = grid.Grid | nodes.Nodes

# Rows of the result of `person_pass`.
LOG_LIKELIHOOD, THETA_MEAN, THETA_VARIANCE, TAU_MEAN, TAU_VARIANCE = range(5)
U_MEAN, U_COVARIANCE, U_VARIANCE, THETA, TAU = range(5, 10)
RESULT_ROWS = 10


def _by_rule(name: str, **options: Any) -> Callable[..., Any]:
    """The function of this name in `grid` or in `nodes`, chosen when a pass is compiled."""

    def step(*arguments: Any) -> Any:
        raise NotImplementedError(f"{name} runs in compiled code only")

    @overload(step, jit_options=options, strict=False)
    def choose(*arguments: Any) -> Any:
        return getattr(grid if arguments[0].instance_class is grid.Grid else nodes, name)

    return step


# Both steps integrate a batch: `persons` is by seat, with -1 for a seat to leave out.
_add_gradient = _by_rule("add_gradient", forceinline=True, **HOT)
_describe = _by_rule("describe", forceinline=True, **HOT)
_prepare = _by_rule("prepare", **INNER)
_collect_gradient = _by_rule("collect_gradient", **HOT)


@kernel
def gradient_pass(
    flat: np.ndarray,
    layout: Layout,
    rule: Rule,
    weights: np.ndarray,
    bounds: np.ndarray,
    gradients: np.ndarray,
) -> float:
    """Return the weighted log-likelihood of the seats within `bounds`.

    Each stretch between two bounds adds its gradient to a row of `gradients`, or all to its
    only row. `weights` are by seat.
    """
    parameters = unpack(flat, layout.sizes)
    gaussian, work = times.prepare(parameters, layout), _prepare(rule, parameters, layout)
    state, persons, batch_weights = gaussian.state, np.empty(WIDTH, np.int64), np.empty(WIDTH)
    value = 0.0
    for stretch in range(len(bounds) - 1):
        first, stop = bounds[stretch], bounds[stretch + 1]
        for batch in range(first // WIDTH, (stop + WIDTH - 1) // WIDTH):
            anyone = False
            for seat in range(WIDTH):
                place = batch * WIDTH + seat
                batch_weights[seat] = weights[place] if first <= place < stop else 0.0
                persons[seat] = layout.person[place] if batch_weights[seat] != 0 else -1
                anyone |= persons[seat] >= 0
            if not anyone:
                continue
            times.condition(gaussian, parameters, layout, batch)
            _add_gradient(rule, work, parameters, layout, state, persons, batch_weights)
            weight = load(batch_weights, 0)
            weighted = weight * times.log_likelihood(state)
            value += total(if_less(0.0, weight * weight, weighted, 0.0))
            times.add_gradient(gaussian, parameters, layout, batch, batch_weights)
        gradient = unpack(gradients[min(stretch, len(gradients) - 1)], layout.sizes)
        times.collect_gradient(gaussian, parameters, gradient)
        _collect_gradient(rule, work, parameters, layout, gradient)
    return value


@kernel
def person_pass(
    flats: np.ndarray,
    rows: np.ndarray,
    layout: Layout,
    rule: Rule,
    wanted: np.ndarray,
    drawing: bool,
    rng: np.random.Generator,
    results: np.ndarray,
) -> None:
    """For these rows of `flats`, write the wanted persons' log-likelihood and moments to the same
    rows of `results` and, if `drawing`, a θ and a τ."""
    for row in rows:
        _describe_persons(flats[row], layout, rule, wanted, drawing, rng, results[row])


@inner
def _describe_persons(
    flat: np.ndarray,
    layout: Layout,
    rule: Rule,
    wanted: np.ndarray,
    drawing: bool,
    rng: np.random.Generator,
    result: np.ndarray,
) -> None:
    parameters = unpack(flat, layout.sizes)
    gaussian, work = times.prepare(parameters, layout), _prepare(rule, parameters, layout)
    state, persons = gaussian.state, np.empty(WIDTH, np.int64)
    for batch in range(len(layout.group)):
        anyone = False
        for seat in range(WIDTH):
            person = layout.person[batch * WIDTH + seat]
            persons[seat] = person if person >= 0 and wanted[person] else -1
            anyone |= persons[seat] >= 0
        if not anyone:
            continue
        times.condition(gaussian, parameters, layout, batch)
        _describe(rule, work, parameters, layout, state, persons, drawing, rng)
        log_likelihood = times.log_likelihood(state)
        _, tau, _, _, tau_variance = times.posterior_moments(state)
        for seat in range(WIDTH):
            person = persons[seat]
            if person < 0:
                continue
            if drawing:
                theta, u = state[DRAWN_THETA, seat], state[DRAWN_U, seat]
                result[THETA, person] = theta
                result[TAU, person] = (
                    state[BASE, seat] + state[TREND, seat] * theta + state[SPREAD, seat] * u
                )
            d, u = state[E_D, seat], state[E_U, seat]
            result[LOG_LIKELIHOOD, person] = lane(log_likelihood, seat)
            result[THETA_MEAN, person] = state[MEAN, seat] + d
            result[THETA_VARIANCE, person] = state[E_DD, seat] - d * d
            result[TAU_MEAN, person] = lane(tau, seat)
            result[TAU_VARIANCE, person] = lane(tau_variance, seat)
            result[U_MEAN, person] = u
            result[U_COVARIANCE, person] = state[E_UD, seat] - u * d
            result[U_VARIANCE, person] = state[E_UU, seat] - u * u
