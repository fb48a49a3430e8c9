"""Simulated data: `simulate`, and what it takes for samples and violations."""

from .samples import Clustered
from .simulating import simulate
from .violations import (
    RapidGuessing,
    ScoreDependentVariance,
    SkewedTimes,
    SlopeDependence,
    TimeLimit,
)

__all__ = [
    "Clustered",
    "RapidGuessing",
    "ScoreDependentVariance",
    "SkewedTimes",
    "SlopeDependence",
    "TimeLimit",
    "simulate",
]
