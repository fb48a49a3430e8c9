"""Weak default priors, any of which can be replaced by name.

tt.models.m2(data, priors={"time_sd": tt.Prior(pm.HalfNormal, sigma=1)})
"""

from .catalogue import defaults, resolve
from .prior import AnyPrior, LearnedScale, Prior

__all__ = ["AnyPrior", "LearnedScale", "Prior", "defaults", "resolve"]
