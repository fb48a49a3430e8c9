"""Scores, times and person variables, and the readers that bring them in."""

from .arrays import from_arrays
from .cells import Cells
from .findings import linked_sets
from .long import read_long
from .pisa_files import read_pisa
from .responses import Responses
from .timss_files import read_timss
from .wide import read_wide

__all__ = [
    "Cells",
    "Responses",
    "from_arrays",
    "linked_sets",
    "read_long",
    "read_pisa",
    "read_timss",
    "read_wide",
]
