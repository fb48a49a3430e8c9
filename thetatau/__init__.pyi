from . import datasets as datasets
from . import survey as survey
from .data import Responses as Responses
from .data import from_arrays as from_arrays
from .data import read_long as read_long
from .data import read_pisa as read_pisa
from .data import read_timss as read_timss
from .data import read_wide as read_wide
