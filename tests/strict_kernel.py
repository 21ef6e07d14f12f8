"""`make test` has each lesson's kernel run this first, to make our deprecated calls errors."""

import warnings

warnings.filterwarnings("error", category=DeprecationWarning, module="__main__|nerf_utils")
warnings.filterwarnings("error", category=FutureWarning, module="__main__|nerf_utils")
