"""What only the notebooks need: plots, measurements and the checks behind the exercises."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
