"""`make test` has each lesson's kernel run this first, to make our deprecated calls errors."""

import os
import warnings

warnings.filterwarnings("error", category=DeprecationWarning, module="__main__|nerf_utils")
warnings.filterwarnings("error", category=FutureWarning, module="__main__|nerf_utils")

# With a kernel for each core, XLA's threads would spend their time waiting for each other.
if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == 2:
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[worker % 2]])
