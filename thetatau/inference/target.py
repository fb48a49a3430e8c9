"""The function that is maximised or sampled: log-likelihood plus log prior."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..likelihood import MarginalLikelihood
from ..models.vector import FreeVector
from .runtime import Runtime

_CELLS_PER_PIECE = 100_000  # below this, handing work to a thread costs more than it saves


@dataclass(frozen=True, eq=False)
class Target:
    vector: FreeVector
    likelihood: MarginalLikelihood

    @classmethod
    def at(cls, vector: FreeVector, x: np.ndarray, dtype: type) -> Self:
        description, flat = vector.description, vector.forward(x)[1]
        observations, weights = description.observations, description.weights
        return cls(vector, MarginalLikelihood.at(flat, observations, weights, dtype))

    def resized(self, x: np.ndarray, more_levels: int = 0) -> Self:
        flat, level = self.vector.forward(x)[1], self.likelihood.level + more_levels
        return replace(self, likelihood=self.likelihood.resized(flat, level))

    def finer(self, x: np.ndarray) -> Self:
        return replace(self, likelihood=self.likelihood.finer(self.vector.forward(x)[1]))

    def __call__(self, x: np.ndarray, runtime: Runtime | None = None) -> tuple[float, np.ndarray]:
        """The value and gradient. With a runtime, its threads share out the persons."""
        values, flat = self.vector.forward(x)
        likelihood = self.likelihood
        pieces = len(likelihood.observations.person) // _CELLS_PER_PIECE
        if runtime is None or pieces < 2:
            value, by_flat = likelihood.value_and_gradient(flat)
        else:
            parts = likelihood.split(min(pieces // 2 * 2, 16))
            results = list(runtime.map(lambda p: likelihood.value_and_gradient(flat, p), parts))
            value, by_flat = sum(r[0] for r in results), np.sum([r[1] for r in results], axis=0)
        log_prior, gradient = self.vector.backward(x, values, by_flat)
        return value + log_prior, gradient
