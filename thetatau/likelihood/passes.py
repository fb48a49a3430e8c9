"""The two compiled passes over persons: one for gradients, one for what is known of each."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from . import grid, nodes, times
from .jit import HOT, INNER, kernel
from .lanes import WIDTH, if_less, lane, load, store, total
from .layout import Layout, unpack
from .times import BASE, E_D, E_DD, E_U, E_UD, E_UU, MEAN, SPREAD, TREND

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


_prepare = _by_rule("prepare", **INNER)
_integrate = _by_rule("integrate", forceinline=True, **HOT)
_add_gradient = _by_rule("add_gradient", forceinline=True, **HOT)
_collect_gradient = _by_rule("collect_gradient", **HOT)
_draw = _by_rule("draw", forceinline=True, **HOT)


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
    state, batch_weights = gaussian.state, np.empty(WIDTH)
    value = 0.0
    for stretch in range(len(bounds) - 1):
        first, stop = bounds[stretch], bounds[stretch + 1]
        for batch in range(first // WIDTH, (stop + WIDTH - 1) // WIDTH):
            times.condition(gaussian, parameters, layout, batch)
            store(batch_weights, 0, 0.0)
            for place in range(max(first, batch * WIDTH), min(stop, (batch + 1) * WIDTH)):
                if weights[place] != 0:
                    person, seat = layout.person[place], place - batch * WIDTH
                    batch_weights[seat] = weights[place]
                    _integrate(rule, work, parameters, layout, state, person, seat)
                    _add_gradient(rule, work, state, person, seat, weights[place])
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
    flat: np.ndarray,
    layout: Layout,
    rule: Rule,
    wanted: np.ndarray,
    drawing: bool,
    rng: np.random.Generator,
    result: np.ndarray,
) -> None:
    """Write the wanted persons' log-likelihood and moments and, if `drawing`, a θ and a τ."""
    parameters = unpack(flat, layout.sizes)
    gaussian, work = times.prepare(parameters, layout), _prepare(rule, parameters, layout)
    state = gaussian.state
    for batch in range(len(layout.group)):
        times.condition(gaussian, parameters, layout, batch)
        for seat in range(WIDTH):
            person = layout.person[batch * WIDTH + seat]
            if person < 0 or not wanted[person]:
                continue
            _integrate(rule, work, parameters, layout, state, person, seat)
            if drawing:
                theta, u = _draw(rule, work, state, person, seat, rng)
                result[THETA, person] = theta
                result[TAU, person] = (
                    state[BASE, seat] + state[TREND, seat] * theta + state[SPREAD, seat] * u
                )
        log_likelihood = times.log_likelihood(state)
        _, tau, _, _, tau_variance = times.posterior_moments(state)
        for seat in range(WIDTH):
            person = layout.person[batch * WIDTH + seat]
            if person < 0 or not wanted[person]:
                continue
            d, u = state[E_D, seat], state[E_U, seat]
            result[LOG_LIKELIHOOD, person] = lane(log_likelihood, seat)
            result[THETA_MEAN, person] = state[MEAN, seat] + d
            result[THETA_VARIANCE, person] = state[E_DD, seat] - d * d
            result[TAU_MEAN, person] = lane(tau, seat)
            result[TAU_VARIANCE, person] = lane(tau_variance, seat)
            result[U_MEAN, person] = u
            result[U_COVARIANCE, person] = state[E_UD, seat] - u * d
            result[U_VARIANCE, person] = state[E_UU, seat] - u * u
