"""The quadratic programs behind support vector machines, solved with proof."""

import lazy_loader

from qpforms import version0

__version__ = "0.1.0"

version0.install()

# The public names are listed in __init__.pyi, and each module loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
