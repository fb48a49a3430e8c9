"""Simulation studies, and simulation-based calibration as one of them."""

from .calibration import Calibration, calibration_study
from .results import Study, load_study
from .running import StudyWarning, study

__all__ = ["Calibration", "Study", "StudyWarning", "calibration_study", "load_study", "study"]
