"""Sampling a PyMC model as it stands, when it is not, or no longer, what a factory built."""

from typing import Any

import numpy as np
import xarray as xr

from ..likelihood import MarginalLikelihood
from ..models import Description
from ..models.vector import FreeVector
from . import convergence
from .methods import DEFAULT_DRAWS, Outcome, Settings
from .runtime import Runtime

_LEAD = ("chain", "draw")


def _starting_point(model: Any, description: Description) -> dict[str, np.ndarray]:
    """Start θ and τ the right way round, where the variables still have their shapes."""
    vector = FreeVector(description, bayesian=True)
    flat = vector.forward(vector.start()[0])[1]
    persons = MarginalLikelihood.at(flat, description.observations, dtype=np.float32).persons(flat)
    return {
        name: start
        for name, start in {"theta": persons.theta_mean, "tau": persons.tau_mean}.items()
        if name in model.named_vars
        and model[name] in model.free_RVs
        and model.rvs_to_transforms[model[name]] is None
        and model.named_vars_to_dims.get(name) == ("person",)
        and len(model.coords["person"]) == len(start)
    }


def as_it_stands(
    model: Any,
    description: Description | None,
    settings: Settings,
    runtime: Runtime,
    rng: np.random.Generator,
) -> Outcome:
    import pymc as pm

    trace = pm.sample(
        settings.draws or DEFAULT_DRAWS,
        tune=settings.tune or 600,
        chains=settings.chains or 4,
        cores=runtime.cores,
        target_accept=settings.target_accept or 0.85,
        initvals=None if description is None else _starting_point(model, description),
        random_seed=rng,
        progressbar=not runtime.bar.disable,
        quiet=runtime.bar.disable,
        compute_convergence_checks=False,
        model=model,
    )
    groups = {name: node.to_dataset() for name, node in trace.children.items()}
    posterior = groups["posterior"]
    parameters = posterior.drop_dims(["person", "score_cell", "time_cell"], errors="ignore")
    parameters = (parameters or posterior).astype(float)
    statistics = convergence.chain_statistics(parameters, runtime)
    internal = [name for name in map(str, parameters) if name.endswith(("_free", "_raw"))]
    estimates = parameters.drop_vars(internal).mean(_LEAD, skipna=False)
    groups |= {"estimates": estimates, "convergence": statistics}
    scores: dict[str, xr.DataArray] = {}
    for name in ("theta", "tau"):
        if name in posterior and posterior[name].dims == (*_LEAD, "person"):
            scores |= {name: posterior[name].mean(_LEAD), f"{name}_se": posterior[name].std(_LEAD)}
    if "theta" in scores:
        groups["scores"] = xr.Dataset(scores)
    problems = convergence.divergence_problems(groups["sample_stats"])
    return Outcome(groups, problems + convergence.mixing_problems(statistics))
