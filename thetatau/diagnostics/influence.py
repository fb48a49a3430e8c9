"""What each person contributes to a fit's population estimates, to first order.

Two fits of the same persons err together. Subtracting their contributions person by person
gives the sampling error of a difference, which is far smaller than either fit's own.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..inference import Fitted
from ..inference.mode import find_mode
from ..inference.runtime import Runtime
from ..inference.sandwich import Linearisation
from ..models.reporting import entry_labels
from ..scoring import reliability
from .variances import person_weights

PARAMETERS = ("residual_variance", "speed_effect", "coefficient")
_STEP = 0.02  # in SDs: small for the curvature, large for single precision


class Influence(NamedTuple):
    estimate: pd.Series
    by_person: pd.DataFrame  # its weighted column totals are the estimates' errors
    simulation_error: pd.Series  # of posterior means


def influence(fitted: Fitted, runtime: Runtime) -> Influence:
    """Of σ², ω, Γ, the EAP reliability and the average standard error."""
    description, estimates = fitted.description, fitted.group("estimates")
    weights, names = person_weights(description), [n for n in PARAMETERS if n in estimates]
    labels = [label for name in names for label in entry_labels(name, estimates[name])]
    labels += ["eap_reliability", "average_se"]
    mode = find_mode(description, runtime, bayesian=fitted.method != "ml")
    linear = Linearisation(mode)
    changes = _STEP * np.eye(linear.size + 1, linear.size, -1)

    def precision(rows: range) -> list[tuple[float, float]]:
        found = (mode.target.likelihood.persons(linear.flat(changes[row])) for row in rows)
        return [reliability(p.theta_mean, np.sqrt(p.theta_variance), weights) for p in found]

    named = linear.named(changes)
    moved = np.hstack(
        [
            *(named[name][1].reshape(len(changes), -1) for name in names),
            np.vstack(list(runtime.batches("Joint errors", precision, len(changes), 8))),
        ]
    )
    slopes = (moved[1:] - moved[0]) / _STEP
    by_person = linear.contributions @ (linear.response @ slopes)
    scores = fitted.group("scores")
    mean, sd = scores["theta"].values, scores["theta_se"].values
    by_person[:, -2:] += _direct_influence(mean, sd, weights)

    values = [estimates[name].values.ravel() for name in names]
    noise = np.linalg.norm(slopes[: len(mode.x)], axis=0) / np.sqrt(_effective_draws(fitted))
    return Influence(
        pd.Series(np.append(np.concatenate(values), reliability(mean, sd, weights)), labels),
        pd.DataFrame(by_person, columns=labels),
        pd.Series(noise, labels),
    )


def _direct_influence(mean: np.ndarray, sd: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Reliability and the average SE are means over persons even when the parameters are known."""
    spread = (mean - np.average(mean, weights=weights)) ** 2
    between, within = (np.average(part, weights=weights) for part in (spread, sd**2))
    on_reliability = (within * spread - between * sd**2) / (between + within) ** 2
    return np.column_stack([on_reliability, sd]) / weights.sum()


def _effective_draws(fitted: Fitted) -> float:
    if fitted.method == "ml":
        return np.inf
    if fitted.method == "laplace":
        corrected = fitted.tree.attrs["importance_ess"] if not fitted.problems else np.inf
        return min(fitted.draw_count, corrected)
    sizes = fitted.group("convergence").sel(statistic="ess_bulk")
    return min(float(sizes[name].fillna(np.inf).min()) for name in PARAMETERS if name in sizes)
