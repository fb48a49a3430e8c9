"""How a fit's group means would vary between samples, replicate by replicate.

Two fits of the same persons err together. The difference of their deviations gives the sampling
error of a shift between them, which is far smaller than either mean's own.
"""

import numpy as np
from scipy import sparse

from ..diagnostics.sampling import person_weights
from ..inference import Fitted
from ..inference.mode import find_mode
from ..inference.runtime import Runtime
from ..inference.sandwich import Linearisation, fixed_totals
from ..models.vector import FreeVector
from ..survey import Design

_STEP = 0.02  # in SDs: small for the curvature, large for single precision


def mean_deviations(
    fitted: Fitted, design: Design, shares: sparse.csr_array, runtime: Runtime
) -> np.ndarray:
    """D, with D′D the design covariance of the means of θ that the rows of `shares` take.

    A mean varies with the persons in it, and with the parameters that score them.
    """
    description = fitted.description
    mode = find_mode(FreeVector(description, bayesian=fitted.method != "ml"), runtime)
    linear = Linearisation(mode)

    def scores(change: np.ndarray) -> np.ndarray:
        return mode.target.likelihood.persons(linear.flat(change)).theta_mean

    def moved(entries: range) -> list[np.ndarray]:
        return [shares @ scores(_STEP * np.eye(1, linear.size, entry)[0]) for entry in entries]

    theta = scores(np.zeros(linear.size))
    means = shares @ theta
    slopes = (np.vstack(list(runtime.batches("Shifts", moved, linear.size, 8))) - means) / _STEP
    indirect = linear.contributions @ (linear.response @ slopes)
    weights = person_weights(description)
    sets = fixed_totals(description, weights)
    indirect -= sets @ (sets.T @ (weights[:, None] * indirect))

    totals = weights[:, None] * indirect + shares.T.toarray() * (theta[:, None] - means)
    raw = design.weights.to_numpy(float)[:, None]
    return design.deviations(np.divide(totals, raw, out=np.zeros_like(totals), where=raw > 0))
