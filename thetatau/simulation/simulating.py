"""Data from any model that can be fitted."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._messages import require_choice, require_count, unknown
from ..data import Cells, Responses
from ..likelihood.layout import ITEM_FIELDS
from ..likelihood.quadrature import LOGISTIC_SCALE
from ..models import NAMED_MODELS, Description, describe
from ..models.reporting import to_vectors
from .generator import draw_population, draw_responses


def simulate(
    model: str = "m1",
    *,
    persons: int | pd.DataFrame = 1000,
    items: int = 20,
    seed: int | np.random.Generator | None = None,
    categories: Any = 2,
    blocks: int = 1,
    covariates: str | None = None,
    **true_values: Any,
) -> Responses:
    """Simulate data from a named model. `.truth` holds the parameters, θ and τ.

    persons
        Their number, or a DataFrame of person variables for `covariates` to use.
    categories
        The number of scores, for all items or for each.
    blocks
        With 3 or more, the items form that many blocks, and each person takes two adjacent ones.
    true_values
        Parameters by name, such as `rho=-0.4` or `residual_correlation=0.2`. The others are drawn
        from ranges typical of large-scale assessments.
    """
    require_choice("model", model, [name for name in NAMED_MODELS if name != "joint"])
    require_count("items", items, 2)
    require_count("blocks", blocks)
    rng = np.random.default_rng(seed)
    if not isinstance(persons, pd.DataFrame):
        require_count("persons", persons, 2)
        persons = pd.DataFrame(index=pd.RangeIndex(1, persons + 1, name="person"))
    names = pd.Index([f"item{k:0{len(str(items))}}" for k in range(1, items + 1)])
    person, item = _booklets(len(persons), items, blocks)
    structure = NAMED_MODELS[model]
    placeholder = np.arange(len(item), dtype=float) if structure["times"] else np.nan * item
    cells = Cells(person, item, np.zeros(len(item), np.int16), placeholder)
    data = Responses.from_cells(cells, items=names, persons=persons)

    truth = _typical_items(model, names, np.broadcast_to(categories, items), true_values, rng)
    description = describe(model, data, anchor=truth, covariates=covariates)
    truth = truth.assign(_population(description, true_values, rng))
    if extra := sorted(set(true_values) - set(map(str, truth))):
        raise unknown(f"parameter of {model}", extra, truth)
    flat = to_vectors(description, truth)
    theta, tau = draw_population(description.observations, flat, rng)
    score, log_time = draw_responses(description.observations, flat, theta, tau, rng)
    truth["theta"] = ("person", theta)
    if structure["times"]:
        truth["tau"] = ("person", tau)
    truth = truth.assign_coords(person=data.person_labels)
    cells = Cells(person, item, score.astype(np.int16), log_time)
    return Responses.from_cells(cells, items=names, persons=persons, truth=truth)


def _booklets(persons: int, items: int, blocks: int) -> tuple[np.ndarray, np.ndarray]:
    block = np.arange(items) * blocks // items
    takes = (block - np.arange(persons)[:, None]) % blocks < 2
    person, item = np.nonzero(takes)
    return person.astype(np.int32), item.astype(np.int32)


def _typical_items(
    model: str, names: pd.Index, categories: np.ndarray, given: dict[str, Any], rng: Any
) -> xr.Dataset:
    structure, count = NAMED_MODELS[model], len(names)
    stretch = LOGISTIC_SCALE if structure["link"] == "logit" else 1.0
    values = {"discrimination": stretch * rng.uniform(0.4, 1.4, count)}
    if structure["times"]:
        values["time_intensity"] = rng.normal(4.2, 0.4, count)
        values["time_discrimination"] = rng.uniform(0.2, 0.45, count)
        values["time_sd"] = rng.uniform(0.35, 0.65, count)
    if structure.get("dependence"):
        values["residual_correlation"] = rng.normal(0.12, 0.12, count)
    if structure.get("cross_loadings"):
        values["cross_loading"] = rng.normal(0.15, 0.12, count)
    values |= {
        name: np.broadcast_to(given[name], count)
        for name in ITEM_FIELDS
        if name in given and name in values
    }
    steps = np.arange(categories.max() - 1)
    intercept = rng.normal(0, 0.7, (count, 1)) - 0.8 * (steps - (categories[:, None] - 2) / 2)
    intercept = np.where(steps < categories[:, None] - 1, stretch * intercept, np.nan)
    if "intercept" in given:
        intercept = np.asarray(given["intercept"], float)
        intercept = intercept if intercept.ndim == 2 else np.broadcast_to(intercept, count)[:, None]
    variables = {name: ("item", np.array(array, float)) for name, array in values.items()}
    return xr.Dataset(
        {**variables, "intercept": (("item", "threshold"), intercept)},
        {"item": list(names), "threshold": 1 + np.arange(intercept.shape[1])},
    )


def _population(description: Description, given: dict[str, Any], rng: Any) -> dict[str, Any]:
    spec = description.specification
    if not spec.regression:
        has_rho = spec.times and not spec.cross_loadings
        return {"rho": float(given.get("rho", -0.35))} if has_rho else {}
    values: dict[str, Any] = {}
    explained = 0.0
    if spec.times:
        values["speed_effect"] = float(given.get("speed_effect", -0.35))
        explained += values["speed_effect"] ** 2
    if names := description.covariates.names:
        scale, covariance = description.covariate_scale, description.covariance
        typical = rng.standard_normal(len(names))
        typical *= np.sqrt(0.2 / (typical @ covariance @ typical)) / scale
        coefficient = np.broadcast_to(given.get("coefficient", typical), len(names)).astype(float)
        values["coefficient"] = xr.DataArray(coefficient, {"covariate": list(names)})
        explained += (coefficient * scale) @ covariance @ (coefficient * scale)
    if explained >= 1:
        raise ValueError(f"The effects explain {explained:.2f} of θ's variance of 1. Reduce them.")
    return values | {"residual_variance": 1 - explained}
