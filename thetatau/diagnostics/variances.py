"""How totals over persons vary between samples."""

import numpy as np

from ..inference.sandwich import design_deviations
from ..models import Description


def total_deviations(description: Description, values: np.ndarray) -> tuple[np.ndarray, float]:
    """D, with D′D the covariance of the weighted totals of `values`, and its degrees of freedom.

    `values` is persons by quantities. The units are those of the fit's own standard errors:
    with weights the design's, or else the schools; otherwise the persons.
    """
    if description.weights is None:
        count = len(values)
        return (values - values.mean(axis=0)) * np.sqrt(count / max(count - 1, 1)), np.inf
    blocks, df, _ = design_deviations(description, description.weights, values)
    return np.vstack(list(blocks)), df


def total_errors(description: Description, values: np.ndarray) -> np.ndarray:
    """The standard error of each column's weighted total."""
    return np.linalg.norm(total_deviations(description, values)[0], axis=0)
