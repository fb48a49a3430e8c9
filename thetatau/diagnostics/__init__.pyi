from .check import Check as Check
from .comparison import marginal_loo as marginal_loo
