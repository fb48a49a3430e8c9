"""How a fit's group means would vary between samples, replicate by replicate.

Two fits of the same persons err together. The difference of their deviations gives the sampling
error of a shift between them, which is far smaller than either mean's own.
"""

import numpy as np
from scipy import sparse

from ...diagnostics.score_slopes import score_slopes
from ...inference import Fitted
from ...inference.mode import find_mode
from ...inference.runtime import Runtime
from ...inference.sandwich import Linearisation, fixed_totals
from ...survey import Design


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
    indirect = linear.contributions @ (linear.response @ score_slopes(linear, shares, runtime))
    weights = description.person_weights
    sets = fixed_totals(description, weights)
    indirect -= sets @ (sets.T @ (weights[:, None] * indirect))

    totals = weights[:, None] * indirect + shares.T.toarray() * (theta[:, None] - means)
    raw = design.weights.to_numpy(float)[:, None]
    return design.deviations(np.divide(totals, raw, out=np.zeros_like(totals), where=raw > 0))
