"""How fast a device should be, from what it is. Never from a timing, which would vary."""

import re
from typing import Any

# A step of a grid or of splats is mostly scattered reads and writes, so it goes by the memory's
# bandwidth. In GB/s, from the maker's figures. The first match counts.
BANDWIDTH = {"T4": 320, "L40": 864, "L4": 300, "P100": 732, "V100": 900, "A100": 1555, "A10": 600}
BANDWIDTH |= {"H100 PCIe": 2000, "H100": 3350, "H200": 4800, "B200": 8000}
PER_CORE = 8  # of another GPU. Makers give each of its multiprocessors about so much
CPU = 25  # what two cores can draw


def relative_speed(device: Any) -> float:
    """How many times the work of a laptop's CPU it should do in a second.

    A TPU is not built for scattered reads, and none has been measured, so it gets a CPU's sizes.
    """
    if device.platform != "gpu":
        return 1.0
    # The whole number has to match: an A1000 is no A100.
    names = (name for name in BANDWIDTH if re.search(rf"\b{name}(?!\d)", device.device_kind))
    bandwidth = BANDWIDTH.get(next(names, ""), PER_CORE * getattr(device, "core_count", 40))
    return max(bandwidth / CPU, 2.0)
