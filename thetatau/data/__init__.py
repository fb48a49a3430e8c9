"""Scores, times and person variables, and the readers that bring them in."""

from .cells import Cells
from .responses import Responses

__all__ = ["Cells", "Responses"]
