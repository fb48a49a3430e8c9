"""Numba kernels for the likelihood with θ and τ integrated out. Arrays in, arrays out."""

from .layout import Observations, Parameters, Sizes, parameter_count, unpack
from .marginal import MarginalLikelihood, Persons

__all__ = [
    "MarginalLikelihood",
    "Observations",
    "Parameters",
    "Persons",
    "Sizes",
    "parameter_count",
    "unpack",
]
