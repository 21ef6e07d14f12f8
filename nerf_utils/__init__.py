"""NeRF in JAX: the package under the course. docs/reference.md describes every name here.

Names are imported when first used, so that `import nerf_utils` is instant and starts no JAX
backend: simulated devices and several hosts have to be set up before one starts.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
