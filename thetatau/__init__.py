"""Joint models of test answers and response times.

Names load on first use, so that the command line answers without importing PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
