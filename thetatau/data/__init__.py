"""Scores, times and person variables, and the readers that bring them in."""

from .cells import Cells
from .long import read_long
from .responses import Responses
from .wide import from_arrays, read_wide

__all__ = ["Cells", "Responses", "from_arrays", "read_long", "read_wide"]
