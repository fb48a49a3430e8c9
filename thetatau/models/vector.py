"""A model's free parameters as one unconstrained vector, for optimisers and samplers."""

from collections.abc import Callable, Mapping

import numpy as np

from ..likelihood import standardised as coordinates
from ..likelihood import transform as kernels
from ..likelihood import unpack
from ..likelihood.quadrature import LOGISTIC_SCALE
from ..priors import Prior
from . import reporting
from .blocks import Block
from .description import Description
from .guesses import rough_precision, starting_values

# What changes sign when θ, or τ, is turned around.
_ODD = (
    ("discrimination", "cross_loading", "coefficient", "ability_mean"),
    ("time_discrimination", "speed_coefficient", "speed_mean"),
)
# Each block's role in standardised coordinates, and the lower bound that the role assumes.
_STANDARDISED = {
    "discrimination": (coordinates.SLOPE, -np.inf),
    "intercept": (coordinates.THRESHOLD, -np.inf),
    "threshold_gap": (coordinates.LOG_GAP, 0.0),
}


class FreeVector:
    """Maps an unconstrained vector to parameters, and knows its prior.

    With `bayesian=False` there are no priors, and so none of their parameters either. Unless
    it is `standardised`, the vector holds what PyMC's own transforms would.
    """

    def __init__(
        self, description: Description, bayesian: bool, standardised: bool = False
    ) -> None:
        self.description, self.bayesian, self.standardised = description, bayesian, standardised
        self.blocks = {
            name: block
            for name, block in description.blocks.items()
            if block.free.any() and (bayesian or not block.is_hyper)
        }
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, block in self.blocks.items():
            self.slices[name] = slice(self.size, self.size + int(block.free.sum()))
            self.size = self.slices[name].stop
        self._foreign: dict[str, Callable[[np.ndarray], tuple[float, np.ndarray]]] = {}
        self.transform = self._tabulate()

    @property
    def is_compiled(self) -> bool:
        """Whether `transform` holds all that `forward` and `backward` do."""
        return not self._foreign

    def _index(self, block: Block) -> np.ndarray:
        """Each entry's position in the vector, or -1."""
        index = np.full(block.free.shape, -1)
        if block.name in self.slices:
            index[block.free] = np.arange(self.size)[self.slices[block.name]]
        return index

    def _tabulate(self) -> kernels.Transform:
        description = self.description
        numbers, links = np.zeros((4, self.size)), np.full((3, self.size), -1)
        numbers[kernels.SIGMA], links[kernels.UNCONSTRAINED] = np.inf, 0
        for name, block in self.blocks.items():
            own, bounds = self.slices[name], block.domain
            if self.bayesian and block.prior is not None:
                bounds = block.prior.support()
                self._enter_prior(block, block.prior, numbers[:, own], links[:, own])
            numbers[[kernels.LOWER, kernels.UPPER], own] = [block.per_free(end) for end in bounds]

        constant = reporting.neutral_vector(description)
        source, is_gap = np.full(len(constant), -1), np.zeros(len(constant), bool)
        for name, block in description.blocks.items():
            if not block.is_hyper:
                where, present, index, fixed = np.broadcast_arrays(
                    reporting.positions(description, name),
                    block.present,
                    self._index(block),
                    block.fixed,
                )
                source[where[present]], constant[where[present]] = index[present], fixed[present]
                is_gap[where[present]] = name == "threshold_gap"
        sizes = description.observations.sizes
        return kernels.Transform(
            sizes,
            numbers,
            links,
            source,
            constant,
            unpack(is_gap, sizes).thresholds,
            np.ascontiguousarray(description.covariance),
            not description.specification.regression,
            self._standardisation(*numbers[[kernels.LOWER, kernels.UPPER]]),
        )

    def _standardisation(self, lower: np.ndarray, upper: np.ndarray) -> coordinates.Standardisation:
        """For the items whose slope is free, and not bounded by its prior."""
        role, slope = np.full(self.size, coordinates.OTHER), np.zeros(self.size, np.int64)
        slopes = self.blocks.get("discrimination") if self.standardised else None
        for name, (kind, lowest) in _STANDARDISED.items():
            block = self.blocks.get(name)
            if slopes is None or block is None or not set(slopes.dims) <= set(block.dims):
                continue
            of_item = (
                self._index(slopes)[..., None] if "threshold" in block.dims else self._index(slopes)
            )
            own = self.slices[name]
            slope[own] = np.broadcast_to(of_item, block.free.shape)[block.free]
            usable = (lower[own] == lowest) & (upper[own] == np.inf) & (slope[own] >= 0)
            usable &= (block is slopes) | (role[slope[own]] == coordinates.SLOPE)
            role[own] = np.where(usable, kind, coordinates.OTHER)
        logit = self.description.specification.link == "logit"
        return coordinates.Standardisation(role, slope, LOGISTIC_SCALE if logit else 1.0)

    def _enter_prior(
        self, block: Block, prior: Prior, numbers: np.ndarray, links: np.ndarray
    ) -> None:
        if not prior.is_normal:
            from ..priors.density import compile_density

            arguments = {
                k: block.per_free(v) if isinstance(v, tuple) else v for k, v in prior.arguments
            }
            self._foreign[block.name] = compile_density(Prior(prior.family, **arguments))
        elif prior.family != "Uniform":
            numbers[kernels.MU] = block.per_free(prior.parameters.get("mu", 0.0))
            numbers[kernels.SIGMA] = block.per_free(prior.parameters.get("sigma", 1.0))
            links[kernels.UNCONSTRAINED] = prior.family in ("LogNormal", "LogitNormal")
            for key, name in block.learned.items():
                row = kernels.MU_FACTOR if key == "mu" else kernels.SIGMA_FACTOR
                links[row] = block.per_free(self._index(self.blocks[name]))

    def pack(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """The unconstrained vector of values that are given block by block."""
        values = [np.asarray(arrays[name])[block.free] for name, block in self.blocks.items()]
        lower, upper = self.transform.numbers[[kernels.LOWER, kernels.UPPER]]
        plain = kernels.unconstrain(np.concatenate([[], *values]), lower, upper)
        return coordinates.from_plain(plain, self.transform.standardisation)

    def start(self) -> tuple[np.ndarray, np.ndarray]:
        """A first guess, and roughly each entry's posterior SD."""
        guess = starting_values(self.description)
        time_sd = guess.get("time_sd", np.ones(1))
        parts = [rough_precision(self.description, b, time_sd) for b in self.blocks.values()]
        precision = np.concatenate([[], *parts]) + self.transform.numbers[kernels.SIGMA] ** -2.0
        return self.pack(guess), precision**-0.5

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The free parameters' values, and the kernels' vector."""
        return kernels.forward(x, self.transform)

    def backward(
        self, x: np.ndarray, values: np.ndarray, by_flat: np.ndarray, with_prior: bool = True
    ) -> tuple[float, np.ndarray]:
        """The log prior, and its gradient plus the one given by the kernels' vector."""
        by_value, foreign = np.zeros(self.size), 0.0
        for name, density in self._foreign.items() if with_prior else ():
            value, by_value[self.slices[name]] = density(values[self.slices[name]])
            foreign += value
        log_prior, gradient = kernels.backward(
            x,
            values,
            self.transform,
            by_flat,
            by_value,
            self.bayesian and with_prior,
            np.empty(self.size),
        )
        return log_prior + foreign, gradient

    def expand(self, draws: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """For draws in rows: each block's free values, and the kernels' vectors."""
        values, flats = (np.stack(part) for part in zip(*map(self.forward, draws), strict=True))
        return {name: values[:, own] for name, own in self.slices.items()}, flats

    def named(self, draws: np.ndarray) -> reporting.Named:
        """The reported parameters, for draws in rows."""
        return reporting.to_named(self.description, *self.expand(draws))

    def log_priors(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """By PyMC variable and draw: the log prior density, up to a constant."""
        terms, unused = np.empty_like(draws), np.zeros(len(self.transform.source))
        for x, row in zip(draws, terms, strict=True):
            values, _ = self.forward(x)
            kernels.backward(x, values, self.transform, unused, np.zeros(self.size), True, row)
            for name, density in self._foreign.items():
                row[self.slices[name].start] = density(values[self.slices[name]])[0]
        return {
            self.blocks[n].variable: terms[:, own].sum(axis=1) for n, own in self.slices.items()
        }

    def oriented(self, x: np.ndarray) -> np.ndarray:
        """The point of equal likelihood at which slopes on θ, and on τ, have a positive sum."""
        blocks, numbers, x = self.description.blocks, self.transform.numbers, x.copy()
        for own in _ODD:
            names = [name for name in (*own, "rho", "speed_effect") if name in blocks]
            if own[0] not in self.slices or any(
                np.nan_to_num(blocks[n].fixed).any() for n in names
            ):
                continue  # an anchor sets the direction
            odd = np.zeros(self.size, bool)
            for name in set(names) & set(self.slices):
                odd[self.slices[name]] = True
            if (numbers[kernels.LOWER, odd] == -numbers[kernels.UPPER, odd]).all():
                slopes, how = x[..., self.slices[own[0]]], self.transform.standardisation
                if how.role[self.slices[own[0]].start] == coordinates.SLOPE:
                    slopes = np.sinh(slopes / how.unit)
                backwards = slopes.sum(axis=-1, keepdims=True) < 0
                x[..., odd] *= np.where(backwards, -1.0, 1.0)
        return x
