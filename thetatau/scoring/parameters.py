"""What a fit says of the items and the population."""

import json

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ..inference import Fitted
from ..inference.convergence import STATISTICS, label
from ..models.anchors import ITEM_PARAMETERS
from .persons import reliability

_LEAD = ("chain", "draw")
_UNIT_RANGE = ("rho", "rho_rotated", "residual_correlation")
_POSITIVE = ("time_sd", "ability_variance", "speed_variance", "residual_variance", "guessing")


def estimates(fit: xr.DataTree) -> xr.Dataset:
    """Point estimates: the maximum for "ml", and otherwise posterior means."""
    return Fitted(fit).group("estimates").copy(deep=True)


def statistics(fit: xr.DataTree) -> pd.Series:
    """The fit in a few numbers. An edited model's parameters are not counted."""
    fitted = Fitted(fit)
    scores = fitted.group("scores")
    count, weights = scores.sizes["person"], None
    if fitted.has("data") and fitted.data.n_persons == count:
        weights = fitted.original.weights
    result = {"n": count, "free_parameters": fit.attrs.get("free_parameters", np.nan)}
    result["eap_reliability"], result["average_se"] = reliability(
        scores["theta"].values, scores["theta_se"].values, weights
    )
    if fitted.method == "ml":
        result["log_likelihood"] = fit.attrs["log_likelihood"]
        result["bic"] = result["free_parameters"] * np.log(count) - 2 * result["log_likelihood"]
    if fitted.method == "laplace":
        result["pareto_k"] = fit.attrs["pareto_k"]
    return pd.Series(result, dtype=float, name=fit.attrs.get("model"))


def _model_errors(fitted: Fitted) -> xr.Dataset:
    if fitted.method == "ml":
        return fitted.group("standard_errors")
    draws = fitted.group("posterior")[list(fitted.group("estimates"))].astype(float)
    return draws.std(_LEAD, skipna=False).where(draws.max(_LEAD) > draws.min(_LEAD))


def standard_errors(fitted: Fitted) -> xr.Dataset:
    """Those of the sample design where there are weights, and otherwise the model's."""
    return fitted.group("design_errors") if fitted.has("design_errors") else _model_errors(fitted)


def _interval(name: str, estimate: np.ndarray, margin: np.ndarray) -> list[np.ndarray]:
    """Symmetric on the scale that is unbounded, so that it stays within the possible values."""
    with np.errstate(all="ignore"):
        if name in _UNIT_RANGE:
            centre, margin = np.arctanh(estimate), margin / (1 - estimate**2)
            return [np.tanh(centre - margin), np.tanh(centre + margin)]
        if name in _POSITIVE:
            return [estimate * np.exp(sign * margin / estimate) for sign in (-1, 1)]
    return [estimate - margin, estimate + margin]


def summary(fit: xr.DataTree, *, level: float = 0.95) -> pd.DataFrame:
    """A row per item or population parameter: `estimate`, `se`, an interval and a `note`.

    `se` is the posterior SD or, for "ml", the standard error. With weights, it and the interval
    follow the sample design, with `df` degrees of freedom, and `model_se` is the unadjusted one.
    NUTS fits add R-hat and effective sample sizes.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    fitted, tails = Fitted(fit), [(1 - level) / 2, (1 + level) / 2]
    model_errors = _model_errors(fitted)
    design = fitted.group("design_errors") if fitted.has("design_errors") else None
    tables = []
    for name, variable in fitted.group("estimates").items():
        estimate, error = variable.values.ravel(), model_errors[name].values.ravel()
        note = np.where(np.isnan(error), "fixed", "").astype(object)
        if name == "discrimination":
            note[estimate < 0] = "negative: check the key"
        extra: dict[str, object] = {}
        if design is not None:
            extra = {"df": design.attrs["df"], "model_se": error}
            error = design[name].values.ravel()
            bounds = _interval(str(name), estimate, special.stdtrit(extra["df"], tails[1]) * error)
            if "covariate" in variable.dims:
                note[design["one_cluster"].values] = "seen in one cluster: the SE is unreliable"
        elif fitted.method == "ml":
            bounds = _interval(str(name), estimate, special.ndtri(tails[1]) * error)
        else:
            draws = fitted.group("posterior")[name].values.reshape(fitted.draw_count, -1)
            bounds = list(
                np.where(np.isnan(error), np.nan, np.quantile(draws * 1.0, tails, axis=0))
            )
        if fitted.has("convergence"):
            checks = fitted.group("convergence")[name].values.reshape(len(STATISTICS), -1)
            extra |= dict(zip(STATISTICS, checks, strict=True))
        columns = {"estimate": estimate, "se": error, "lower": bounds[0], "upper": bounds[1]}
        index = [label(name, variable, position) for position in np.ndindex(variable.shape)]
        table = pd.DataFrame({**columns, **extra, "note": note}, pd.Index(index, name="parameter"))
        if name == "discrimination":
            table.loc[np.isnan(estimate), "note"] = "not estimable: no scores that differ"
        tables.append(table if name == "discrimination" else table[~np.isnan(estimate)])
    table = pd.concat(tables)
    unbounded = json.loads(fit.attrs.get("unbounded", "[]"))
    names = [name.replace("threshold_gap[", "intercept[", 1) for name in unbounded]
    table.loc[table.index.isin(names), "note"] = "no clear maximum: the estimate means little"
    return table


def item_table(fit: xr.DataTree) -> pd.DataFrame:
    """A row per item, with each parameter and its `_se` as in `summary`. It serves as an anchor."""
    fitted = Fitted(fit)
    values = fitted.group("estimates")
    errors = standard_errors(fitted)
    columns = {}
    for name in (name for name in ITEM_PARAMETERS if name in values):
        labels = values["threshold"].values if name == "intercept" else [None]
        for threshold in labels:
            choice = {} if threshold is None else {"threshold": threshold}
            column = f"{name}_{threshold}" if list(labels) not in ([None], [1]) else name
            columns[column] = values[name].sel(choice, drop=True)
            columns[f"{column}_se"] = errors[name].sel(choice, drop=True)
    dataset = xr.Dataset(columns).assign_coords(item=values.get_index("item").astype(str))
    if "group" in dataset.dims:  # as loaded from a file, text has another type
        dataset = dataset.assign_coords(group=pd.Index(dataset["group"].values.tolist()))
    table = dataset.to_dataframe([dim for dim in ("group", "item") if dim in dataset.dims])
    table.attrs = dict(values.attrs)
    return table
