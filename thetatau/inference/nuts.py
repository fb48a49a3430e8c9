"""NUTS by nutpie, in coordinates whitened by the curvature at the mode.

There the posterior is nearly standard normal. nutpie's split integrator solves that part of the
motion exactly, so only the departure from normality limits the step size.
"""

from typing import Any

import numpy as np
import xarray as xr

from .mode import Mode
from .runtime import Runtime

# Three such steps just pass a half turn, where NUTS stops. Longer ones would come full circle.
_LONGEST_STEP = 1.3
_STATISTICS = ("diverging", "depth", "n_steps", "logp", "energy", "step_size", "mean_tree_accept")


def sample(
    mode: Mode,
    runtime: Runtime,
    rng: np.random.Generator,
    *,
    draws: int,
    chains: int,
    tune: int,
    target_accept: float,
) -> tuple[np.ndarray, xr.Dataset]:
    """Return unconstrained draws, chain by draw by parameter, and the sampler's statistics."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size, target, centre = len(mode.x), mode.target, mode.x
    # Half the memory traffic, for a rounding error of a ten-millionth of a posterior SD.
    root = mode.root.astype(np.float32 if size > 200 else np.float64)

    def log_density(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = target(centre + root @ z.astype(root.dtype))
        return value, (gradient.astype(root.dtype) @ root).astype(np.float64)

    def report(progress: list[Any]) -> None:
        runtime.bar.update(sum(chain.finished_draws for chain in progress) - runtime.bar.n)

    model = from_pyfunc(
        size,
        lambda: np.errstate(all="ignore")(log_density),
        lambda *seeds: lambda z: {"z": z},
        [np.dtype(np.float64)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
    )
    runtime.stage("Sampling", chains * (tune + draws))
    sampler = nutpie.sample(
        model,
        draws=draws,
        tune=tune,
        chains=chains,
        cores=min(runtime.cores, chains),
        seed=int(rng.integers(2**63)),
        target_accept=target_accept,
        exact_normal_trajectory=True,
        max_step_size=_LONGEST_STEP,
        save_warmup=False,
        progress_bar=False,
        progress_callback=None if runtime.bar.disable else report,
        blocking=False,  # a blocking call would answer Ctrl-C with half a trace
    )
    try:
        trace = sampler.wait()
    except BaseException:
        sampler.cancel()
        raise
    statistics = trace["sample_stats"].to_dataset()[list(_STATISTICS)]
    return centre + trace["posterior"]["z"].values @ root.T, statistics
