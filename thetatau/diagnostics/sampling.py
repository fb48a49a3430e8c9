"""How totals over persons vary between samples."""

import numpy as np
import pandas as pd

from ..inference.sandwich import fixed_totals, sampling_units
from ..models import Description


def person_weights(description: Description) -> np.ndarray:
    weights = description.weights
    return np.ones(description.data.n_persons) if weights is None else weights


def total_deviations(description: Description, values: np.ndarray) -> tuple[np.ndarray, float]:
    """D, with D′D the covariance of the weighted totals of `values`, and its degrees of freedom.

    `values` is persons by quantities. The units are those of the fit's own standard errors:
    with weights the design's, or else the schools; otherwise the persons.
    """
    data, weights = description.data, person_weights(description)
    sets = fixed_totals(description, weights)
    values = values - sets @ (sets.T @ (weights[:, None] * values))
    if description.weights is None:
        return values * np.sqrt(len(values) / max(len(values) - 1, 1)), np.inf
    if data.design is not None:
        raw = data.design.weights.to_numpy(float)
        rescale = np.divide(weights, raw, out=np.zeros_like(raw), where=raw > 0)
        return data.design.deviations(rescale[:, None] * values), data.design.df
    rows, units = np.flatnonzero(weights > 0), sampling_units(description)
    units = units[rows] if units is not None and np.ptp(units[rows]) else rows
    totals = pd.DataFrame(weights[rows, None] * values[rows]).groupby(units).sum().to_numpy()
    df = max(len(totals) - sets.shape[1], 1)
    return totals * np.sqrt(len(totals) / df), df


def total_errors(description: Description, values: np.ndarray) -> np.ndarray:
    """The standard error of each column's weighted total."""
    return np.linalg.norm(total_deviations(description, values)[0], axis=0)
