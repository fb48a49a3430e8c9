"""How a fit's group means would vary between samples, replicate by replicate.

Two fits of the same persons err together. The difference of their deviations gives the sampling
error of a shift between them, which is far smaller than either mean's own.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ...diagnostics.variances import person_weights
from ...inference import Fitted
from ...inference.mode import find_mode
from ...inference.runtime import Runtime
from ...inference.sandwich import Linearisation, fixed_totals
from ...likelihood import unpack
from ...likelihood.layout import ABILITY_MEAN, SPEED_MEAN
from ...survey import Design

_STEP = 0.02  # in SDs: small for the curvature, large for single precision


def mean_deviations(
    fitted: Fitted, design: Design, shares: sparse.csr_array, runtime: Runtime
) -> np.ndarray:
    """D, with D′D the design covariance of the means of θ that the rows of `shares` take.

    A mean varies with the persons in it, and with the parameters that score them.
    """
    description = fitted.description
    mode = find_mode(description, runtime, bayesian=fitted.method != "ml")
    linear = Linearisation(mode)

    theta = mode.target.likelihood.persons(linear.flat(np.zeros(linear.size))).theta_mean
    means = shares @ theta
    indirect = linear.contributions @ (linear.response @ _slopes(linear, shares, runtime))
    weights = person_weights(description)
    sets = fixed_totals(description, weights)
    indirect -= sets @ (sets.T @ (weights[:, None] * indirect))

    totals = weights[:, None] * indirect + shares.T.toarray() * (theta[:, None] - means)
    raw = design.weights.to_numpy(float)[:, None]
    return design.deviations(np.divide(totals, raw, out=np.zeros_like(totals), where=raw > 0))


def _slopes(linear: Linearisation, shares: sparse.csr_array, runtime: Runtime) -> np.ndarray:
    """By entry of a change and by group: the derivative of the group's mean EAP score.

    A posterior mean is the prior's, plus the log-likelihood's slope as the prior means of θ and τ
    move by their covariances with θ (Tweedie's formula). So two gradients for each group serve
    all parameters, and nobody is scored anew for each.
    """
    likelihood, centre = linear.mode.target.likelihood, linear.flat(np.zeros(linear.size))
    observations, seated = likelihood.observations, likelihood.layout.person
    persons = np.arange(len(observations.group))
    populations = shares @ sparse.csr_array((np.ones(len(persons)), (persons, observations.group)))
    covariates = shares @ observations.covariates

    def prior(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The groups' prior means, and the covariances as a direction in the kernels' vector."""
        _, _, population, (direct, on_speed) = unpack(flat, observations.sizes)
        mean, _, effect, residual, speed_variance = population
        direction = np.zeros_like(flat)
        unpack(direction, observations.sizes).population[[ABILITY_MEAN, SPEED_MEAN]] = (
            residual + effect**2 * speed_variance,
            effect * speed_variance,
        )
        return populations @ mean + covariates @ (direct + effect[0] * on_speed), direction

    direction = prior(centre)[1]
    step = _STEP / np.sqrt(direction.max())

    def gradients(group: int) -> list[np.ndarray]:
        own = replace(likelihood, weights=(seated >= 0) * shares[[group]].toarray()[0, seated])
        return [own.value_and_gradient(centre + sign * step * direction)[1] for sign in (1, -1)]

    above, below = np.stack(list(runtime.map(gradients, range(shares.shape[0]))), axis=1)
    gradient, bend = (above + below) / 2, (above - below) / (2 * step)

    def means(change: np.ndarray) -> np.ndarray:
        """To first order."""
        flat = linear.flat(change)
        prior_means, direction = prior(flat)
        return prior_means + gradient @ direction + bend @ (flat - centre)

    moved = [means(_STEP * np.eye(1, linear.size, entry)[0]) for entry in range(linear.size)]
    return (np.array(moved) - means(np.zeros(linear.size))) / _STEP
