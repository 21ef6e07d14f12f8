"""`python -m nerf_utils` is `nerf-utils`, for when that isn't on the PATH."""

import sys

from .cli import main

sys.exit(main())
