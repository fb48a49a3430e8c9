"""A description as PyMC models: with θ and τ explicit, or integrated out."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..likelihood.layout import ITEM_FIELDS, POPULATION_FIELDS
from ..likelihood.op import IntegratedLogLikelihood
from ..likelihood.transform import effect_from_correlation, residual_sd
from .blocks import RAW, Block
from .description import Description
from .measurement import add_responses
from .provenance import stamp
from .reporting import neutral_value


class Tensors(NamedTuple):
    """The kernels' parameters, symbolically. What the model lacks is a neutral constant."""

    items: dict[str, Any]
    thresholds: Any
    population: dict[str, Any]
    coefficients: dict[str, Any]

    def flat(self) -> Any:
        items = [self.items[name] for name in ITEM_FIELDS]
        population = [self.population[name] for name in POPULATION_FIELDS]
        return pt.concatenate([*items, self.thresholds, *population, *self.coefficients.values()])


def explicit_model(description: Description) -> pm.Model:
    """The generative model: parameters, then τ and θ, then times and scores."""
    with pm.Model(coords=description.coords) as model:
        tensors = _add_parameters(description)
        theta, tau = _add_persons(description, tensors)
        add_responses(description, tensors.items, tensors.thresholds, theta, tau)
        if description.weights is not None:
            # Weighting the density of a sampled θ would shrink that person's posterior.
            extra = IntegratedLogLikelihood(description.observations, description.weights - 1)
            pm.Potential("weighting", extra(tensors.flat())[0])
    stamp(model, description)
    return model


def integrated_model(description: Description) -> pm.Model:
    """The same parameters and priors, with the persons integrated out."""
    with pm.Model(coords=description.coords) as model:
        likelihood = IntegratedLogLikelihood(description.observations, description.weights)
        pm.Potential("responses", likelihood(_add_parameters(description).flat())[0])
    return model


def _add_block(block: Block, tensors: dict[str, Any]) -> Any:
    """Add the block's free entries, and return it whole, with neutral values for what is absent."""
    given = np.where(np.isnan(block.fixed), neutral_value(block.name), block.fixed)
    if block.prior is None:
        return pt.constant(given)
    whole = bool(block.free.all())
    shape = block.free.shape if whole else (int(block.free.sum()),)
    arguments = {
        key: block.per_free(value).reshape(shape) if isinstance(value, tuple) else value
        for key, value in block.prior.arguments
    }
    for key, name in block.learned.items():
        factor = tensors[name]
        if factor.ndim and not whole:
            factor = factor[np.nonzero(block.free)[-1]]
        arguments[key] = arguments[key] * factor
    if block.prior.family == "LogitNormal":  # which PyMC leaves without a transform
        arguments["default_transform"] = pm.distributions.transforms.logodds
    dims = block.dims if whole else None
    variable = block.prior.distribution(block.variable, **arguments, shape=shape, dims=dims)
    if whole:
        return variable
    return pt.constant(given.ravel())[np.flatnonzero(block.free)].set(variable).reshape(given.shape)


def _report(name: str, tensor: Any, present: np.ndarray, dims: tuple[str, ...]) -> Any:
    """Name a derived parameter, and return it for further use."""
    if present.all():
        return pm.Deterministic(name, tensor, dims=dims)
    pm.Deterministic(name, pt.where(present, tensor, np.nan), dims=dims)
    return tensor


def _add_parameters(description: Description) -> Tensors:
    blocks, tensors = description.blocks, dict[str, Any]()
    for name, block in blocks.items():
        tensors[name] = _add_block(block, tensors)
        if block.variable != name and name not in (*RAW, "intercept", "threshold_gap"):
            tensors[name] = _report(name, tensors[name], block.present, block.dims)

    first, intercept = blocks["intercept"], tensors["intercept"]
    if first.variable != "intercept":
        gaps = blocks.get("threshold_gap", first)
        if gaps is not first:
            stepped = gaps.free.any(axis=-1, keepdims=True)
            below_first = intercept.sum(axis=-1, keepdims=True) - tensors[gaps.name].cumsum(axis=-1)
            intercept = pt.where(stepped, below_first, intercept)
        intercept = _report("intercept", intercept, first.present | gaps.present, first.dims)

    def per_item_set(tensor: Any, shape: tuple[int, ...]) -> Any:
        if description.item_sets > 1:
            tensor = pt.broadcast_to(tensor, (description.item_sets, *shape))
        return tensor.ravel()

    exists, count = description.coverage.has_threshold, description.data.n_items
    items = {
        name: per_item_set(tensors[name], (count,))
        if name in tensors
        else np.full(description.item_sets * count, neutral_value(name))
        for name in ITEM_FIELDS
    }
    used = np.flatnonzero(np.tile(exists.ravel(), description.item_sets))
    thresholds = per_item_set(intercept, exists.shape)[used]
    return Tensors(items, thresholds, *_add_population(description, tensors))


def _add_population(
    description: Description, tensors: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Rescale the effects, which are declared per residual SD, to θ's total variance."""
    sizes, blocks = description.observations.sizes, description.blocks

    def declared(name: str, size: int) -> Any:
        if name not in tensors:
            return np.full(size, neutral_value(name))
        return tensors[name] if tensors[name].ndim else tensors[name][None]

    names = ("ability_mean", "speed_mean", "speed_variance")
    population = {name: declared(name, sizes.groups) for name in names}
    effect = declared("speed_effect", sizes.groups)
    if "rho" in tensors:
        effect = effect_from_correlation(declared("rho", sizes.groups))
    on_ability = declared("coefficient", sizes.covariates)
    on_speed = declared("speed_coefficient", sizes.covariates)
    explained = 0.0
    if sizes.covariates:
        total = on_ability + effect[0] * on_speed
        explained = total @ description.covariance @ total
    sd = residual_sd(declared("ability_variance", sizes.groups), effect, explained)
    speed_sd = population["speed_variance"] ** 0.5
    population |= {"residual_variance": sd**2, "speed_effect": sd * effect / speed_sd}
    coefficients = {"coefficient": sd[0] * on_ability, "speed_coefficient": speed_sd[0] * on_speed}

    if description.specification.regression:
        dims = () if description.groups is None else ("group",)
        for name in ["residual_variance", *({"speed_effect"} & set(blocks))]:
            tensor = pt.as_tensor(population[name] if dims else population[name][0])
            present = blocks[name].present if name in blocks else np.array(True)
            population[name] = pt.atleast_1d(_report(name, tensor, present, dims))
    for name in sorted(coefficients.keys() & blocks.keys()):
        per_unit = coefficients[name] / description.covariate_scale
        per_unit = pm.Deterministic(name, per_unit, dims="covariate")
        coefficients[name] = per_unit * description.covariate_scale
    return population, coefficients


def _add_persons(description: Description, tensors: Tensors) -> tuple[Any, Any]:
    z = description.observations.covariates
    group = 0 if description.groups is None else pt.constant(description.group)
    population = {name: pt.as_tensor(value)[group] for name, value in tensors.population.items()}
    predicted = {
        name: pt.dot(z, tensor) if name in description.blocks else 0.0
        for name, tensor in tensors.coefficients.items()
    }
    mean, tau = population["ability_mean"] + predicted["coefficient"], None
    if description.specification.times:
        speed = population["speed_mean"] + predicted["speed_coefficient"]
        tau = pm.Normal("tau", speed, population["speed_variance"] ** 0.5, dims="person")
        mean = mean + population["speed_effect"] * (tau - population["speed_mean"])
    return pm.Normal("theta", mean, population["residual_variance"] ** 0.5, dims="person"), tau
