"""Standard errors from the curvature, and from the sample design.

The design covariance is the sandwich H⁻¹ J H⁻¹ (Binder, 1983; for weighted posteriors, Williams
and Savitsky, 2021), where J is the design's covariance of the persons' weighted score total.
"""

import numpy as np
import xarray as xr
from scipy import sparse

from ..models import Description
from ..models.reporting import to_dataset
from .mode import Mode

_STEP = 1e-5


def standard_errors(mode: Mode, root: np.ndarray) -> xr.Dataset:
    """By the delta method, where root @ root.T is the covariance of the unconstrained vector."""
    vector = mode.target.vector
    named = vector.named(np.vstack([mode.x, mode.x + _STEP * root.T]))
    errors = {}
    for name, (dims, values) in named.items():
        error = np.linalg.norm((values[1:] - values[0]).reshape(-1, values[0].size), axis=0) / _STEP
        errors[name] = (dims, np.where(error > 0, error, np.nan).reshape(1, *values[0].shape))
    return to_dataset(vector.description, errors)


def person_scores(mode: Mode) -> sparse.csr_array:
    """Each person's unweighted gradient by the unconstrained vector, in input order."""
    vector = mode.target.vector
    values, flat = vector.forward(mode.x)
    rows = (np.eye(1, len(flat), entry)[0] for entry in range(len(flat)))
    jacobian = sparse.csr_array(
        np.stack([vector.backward(mode.x, values, row, with_prior=False)[1] for row in rows])
    )
    persons, parts = [], []
    for some, gradients in mode.target.likelihood.person_gradients(flat):
        persons.append(some)
        parts.append(sparse.csr_array(gradients) @ jacobian)
    return sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(persons))]


def _clusters(description: Description) -> np.ndarray | None:
    """The design's sampling units; failing those, the schools."""
    data = description.data
    if data.design is not None and data.design.clusters is not None:
        return data.design.clusters
    if data.schools is None:
        return None
    codes = data.schools.codes.astype(np.int64)
    return np.where(codes >= 0, codes, codes.max() + 1 + np.arange(len(codes)))


def _meat(mode: Mode, weights: np.ndarray) -> tuple[np.ndarray, int, str]:
    """J, its degrees of freedom, and where it comes from."""
    description, scores = mode.target.vector.description, person_scores(mode)
    design = description.data.design
    if design is not None:
        raw = design.weights.to_numpy(float)
        rescale = np.divide(weights, raw, out=np.zeros_like(raw), where=raw > 0)
        deviations = design.deviations(sparse.diags_array(rescale) @ scores)
        return deviations.T @ deviations, design.df, "the survey design"
    clusters, source = _clusters(description), "schools as sampling units"
    if clusters is None or len(np.unique(clusters[weights > 0])) < 2:
        clusters, source = np.arange(len(weights)), "persons as sampling units"
    totals = sparse.csr_array((weights, (clusters, np.arange(len(weights))))) @ scores
    count, total = len(np.unique(clusters[weights > 0])), totals.sum(axis=0)
    products = -np.outer(total, total) / count
    for first in range(0, totals.shape[0], 4096):
        rows = totals[first : first + 4096].toarray()
        products += rows.T @ rows
    return products * count / max(count - 1, 1), max(count - 1, 1), source


def _seen_in_one_cluster(description: Description, weights: np.ndarray) -> np.ndarray:
    """By covariate: whether a level, or everything outside it, lies within one sampling unit."""
    clusters = _clusters(description)
    clusters = (np.arange(len(weights)) if clusters is None else clusters)[weights > 0]
    covariates, flags = description.covariates, []
    for column, indicator in zip(covariates.values.T, covariates.indicator, strict=True):
        level = column[weights > 0] != 0
        flags.append(indicator and any(len(set(clusters[side])) < 2 for side in (level, ~level)))
    return np.array(flags, bool)


def design_errors(mode: Mode, weights: np.ndarray, model_errors: xr.Dataset) -> xr.Dataset:
    """Design SEs, with `df`, `source` and `trace` (of H⁻¹ J, which scales tests) as attributes."""
    description = mode.target.vector.description
    meat, df, source = _meat(mode, weights)
    effects, axes = np.linalg.eigh(mode.root.T @ meat @ mode.root)
    errors = standard_errors(mode, mode.root @ axes * np.sqrt(np.maximum(effects, 0)))
    # A prior's own parameters describe the items, which the design did not sample.
    for name, block in description.blocks.items():
        if block.is_hyper and name in errors:
            errors[name] = model_errors[name]
    if description.covariates.names:
        alone = xr.DataArray(_seen_in_one_cluster(description, weights), dims="covariate")
        # One cluster has no variation between clusters to show, so its sandwich is near zero.
        for name in {"coefficient", "speed_coefficient"} & set(errors):
            errors[name] = errors[name].where(~alone, np.fmax(errors[name], model_errors[name]))
        errors = errors.assign_coords(one_cluster=alone)
    return errors.assign_attrs(df=df, source=source, trace=float(effects.sum()))
