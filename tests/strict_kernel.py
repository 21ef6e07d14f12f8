"""`make test` has each lesson's kernel run this first, to make our deprecated calls errors."""

import gc
import warnings

warnings.filterwarnings("error", category=DeprecationWarning, module="__main__|nerf_utils")
warnings.filterwarnings("error", category=FutureWarning, module="__main__|nerf_utils")
# A kernel that finds a program half written by another compiles it again, and need not say so.
warnings.filterwarnings("ignore", "Error reading persistent compilation cache")
gc.set_threshold(50_000)  # for the reason that tests/conftest.py gives
