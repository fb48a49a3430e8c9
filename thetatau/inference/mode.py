"""The mode and the curvature there, with a quadrature that has been checked."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from ..models.hierarchy import without_funnel
from ..models.vector import FreeVector
from .runtime import Runtime
from .target import Target

MOST_LEVELS = 5
_STRATA = np.array([0, 0.2, 0.4, 0.6, 0.75, 0.87, 0.94, 0.98, 0.995, 1])
_LEAST_CURVATURE = 1e-7  # of the scaled Hessian, whose diagonal is near 1


@dataclass(frozen=True, eq=False)
class Mode:
    target: Target
    x: np.ndarray
    value: float  # by the finer quadrature
    root: np.ndarray  # root @ root.T is the inverse of the curvature
    distance: float  # to the true mode by Newton's estimate, in SDs
    quadrature_shift: float  # how far a finer quadrature would move the mode, in SDs

    def refined(self, draws: np.ndarray) -> Self:
        """With a quadrature that also serves the bulk of these draws, and their steep end."""
        flats = self.target.vector.expand(_stratified(self.target, draws)[[0, 2, 4, 6]])[1]
        likelihood = self.target.likelihood.covering(flats)
        return replace(self, target=replace(self.target, likelihood=likelihood))


def find_mode(vector: FreeVector, runtime: Runtime) -> Mode:
    """Samplers get single precision and tolerate a rough mode; maximum likelihood does not."""
    dtype, close, tolerance = (
        (np.float32, 0.1, 0.05) if vector.bayesian else (np.float64, 2e-3, 0.01)
    )
    vector = without_funnel(vector)
    x, scale = vector.start()
    target = Target.at(vector, x, dtype)
    if not vector.size:
        return Mode(target.resized(x, 2), x, target.finer(x)(x)[0], np.zeros((0, 0)), 0.0, 0.0)
    target, x = _climb(target, x, scale, runtime)

    for _ in range(4):
        root, measured_at = _inverse_root(target, x, scale, runtime), x
        while True:
            x, gradient = _newton(target, x, root, close, runtime)
            value, exact = target.finer(x)(x, runtime)
            shift = float(np.linalg.norm(root.T @ (exact - gradient)))
            if shift <= tolerance or target.likelihood.level >= MOST_LEVELS:
                break
            target = target.resized(x, 1)
        # The curvature holds unless some parameter has since moved by a fair part of its SD.
        if np.max(np.abs(x - measured_at) / np.linalg.norm(root, axis=1)) < 3 * close + 0.1:
            break
        target = target.resized(x)
    return Mode(target, x, value, root, float(np.linalg.norm(root.T @ gradient)), shift)


def _climb(
    target: Target, x: np.ndarray, scale: np.ndarray, runtime: Runtime
) -> tuple[Target, np.ndarray]:
    """L-BFGS, in rounds between which the quadrature follows the parameters."""
    runtime.stage("Finding the mode")

    def negative(step: np.ndarray) -> tuple[float, np.ndarray]:
        runtime.bar.update()
        value, gradient = target(x + scale * step, runtime)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return 1e3 * (abs(before) + 1), np.zeros_like(step)
        return before - value, -scale * gradient

    # Nodes placed for each person go stale sooner than a grid does.
    short = (12, 40) if target.likelihood.observations.dependent else ()
    for iterations in (*short, *[300] * 6):
        before = target(x, runtime)[0]
        if not np.isfinite(before):
            raise ValueError(
                "The likelihood is not finite at the starting values. Check any anchor for "
                "parameters on another scale, and the times for absurd values."
            )
        options = {"maxiter": iterations, "maxcor": 20, "gtol": 3e-3, "ftol": 0.0, "maxls": 8}
        found = minimize(negative, np.zeros_like(x), jac=True, method="L-BFGS-B", options=options)
        if found.fun < 0:
            x = target.vector.oriented(x + scale * found.x)
        if found.fun > -0.5:
            break
        target = target.resized(x)
    return target, x


def _inverse_root(target: Target, x: np.ndarray, scale: np.ndarray, runtime: Runtime) -> np.ndarray:
    """From differences of the gradient. The symmetric root keeps each axis near its parameter."""
    step = 0.02 if target.likelihood.dtype is np.float32 else 1e-4
    gradient = target(x)[1]

    def columns(indices: range) -> np.ndarray:
        moved = np.tile(x, (len(indices), 1))
        moved[np.arange(len(indices)), indices] += step * scale[indices]
        return np.stack([target(point)[1] for point in moved])

    pieces = runtime.batches("Measuring curvature", columns, len(x), 8)
    curvature = np.nan_to_num((gradient - np.concatenate(list(pieces))) * scale / step)
    values, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    least = 1e-3 if target.vector.bayesian else _LEAST_CURVATURE
    return scale[:, None] * (axes * np.maximum(np.abs(values), least) ** -0.5) @ axes.T


def _newton(
    target: Target, x: np.ndarray, root: np.ndarray, close: float, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    value, gradient = target(x, runtime)
    noise = 1e-2 if target.likelihood.dtype is np.float32 else 1e-7
    for _ in range(25):
        whitened = root.T @ gradient
        if np.linalg.norm(whitened) < close / 4:
            break
        step = root @ whitened
        step /= max(1.0, np.abs(step).max())
        for fraction in (1.0, 0.3, 0.05):
            new_value, new_gradient = target(x + fraction * step, runtime)
            if new_value > value - noise and np.isfinite(new_gradient).all():
                x, value, gradient = x + fraction * step, new_value, new_gradient
                break
        else:
            break
    return x, gradient


def _stratified(target: Target, draws: np.ndarray) -> np.ndarray:
    """One draw of each stratum. The strata narrow towards the steepest, where errors gather."""
    draws = draws[:: max(len(draws) // 1000, 1)]
    order = np.argsort([target.likelihood.steepness(target.vector.forward(x)[1]) for x in draws])
    return draws[order[((_STRATA[:-1] + _STRATA[1:]) / 2 * len(draws)).astype(int)]]


def quadrature_error(mode: Mode, draws: np.ndarray, runtime: Runtime) -> float:
    """The SD, over the draws, of the error in the log-likelihood.

    An error that is the same everywhere leaves the posterior as it is. This SD bounds how far
    any posterior mean is from where it should be, in posterior SDs.
    """
    target, chosen = mode.target, _stratified(mode.target, draws)

    def error(indices: range) -> float:
        x = chosen[indices[0]]
        return target.finer(x)(x)[0] - target(x)[0]

    errors = list(runtime.batches("Checking quadrature", error, len(chosen), 1))
    return float(np.sqrt(np.cov(errors, aweights=np.diff(_STRATA))))
