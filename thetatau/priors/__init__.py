"""Weak default priors, any of which can be replaced by name.

tt.models.m2(data, priors={"time_sd": tt.Prior(pm.HalfNormal, sigma=1)})
"""

from .catalogue import defaults
from .catalogue import resolve as resolve
from .prior import AnyPrior as AnyPrior
from .prior import LearnedScale, Prior

__all__ = ["LearnedScale", "Prior", "defaults"]
