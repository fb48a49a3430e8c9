"""How totals over persons vary between samples."""

import numpy as np
from scipy import sparse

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
    # Weights are rescaled to a fixed sum, so only deviations from the weighted mean can vary.
    values = values - np.average(values, axis=0, weights=weights)
    if description.weights is None:
        return values * np.sqrt(len(values) / max(len(values) - 1, 1)), np.inf
    if data.design is not None:
        raw = data.design.weights.to_numpy(float)
        rescale = np.divide(weights, raw, out=np.zeros_like(raw), where=raw > 0)
        return data.design.deviations(rescale[:, None] * values), data.design.df
    rows = units = np.flatnonzero(weights > 0)
    if data.schools is not None:
        schools = data.schools.codes[rows].astype(np.int64)
        units = np.where(schools >= 0, schools, -1 - rows) if np.ptp(schools) else rows
    units = np.unique(units, return_inverse=True)[1]
    df = max(int(units.max()), 1)
    totals = sparse.csr_array((weights[rows], (units, rows)), (df + 1, len(weights))) @ values
    return totals * np.sqrt((df + 1) / df), df


def total_errors(description: Description, values: np.ndarray) -> np.ndarray:
    """The standard error of each column's weighted total."""
    return np.linalg.norm(total_deviations(description, values)[0], axis=0)
