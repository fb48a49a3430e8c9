from .design import Design as Design
from .constructors import jackknife_zones as jackknife_zones
from .constructors import replicate_weights as replicate_weights
from .constructors import strata_and_clusters as strata_and_clusters
from .presets import naep as naep
from .presets import piaac as piaac
from .presets import pisa as pisa
from .presets import timss as timss
