"""How fast a device should be, from what it is. Never from a timing, which would vary."""

from typing import Any

# A step of a grid or of splats is mostly scattered reads and writes, so it goes by the memory's
# bandwidth. In GB/s for each of JAX's devices, from the makers' figures. The first match counts.
BANDWIDTH = {"T4": 320, "L40": 864, "L4": 300, "P100": 732, "V100": 900, "A100": 1555, "A10": 600}
BANDWIDTH |= {"H100 PCIe": 2000, "H100": 3350, "H200": 4800, "B200": 8000}
BANDWIDTH |= {"v2": 350, "v3": 450, "v4": 1200, "v5 lite": 819, "v5": 2765, "v6": 1640}
PER_CORE = 8  # of another GPU. Makers give each of its multiprocessors about so much
CPU = 25  # what two cores can draw
TPU_SHARE = 1 / 8  # a TPU moves whole tiles of memory, however little of each is wanted


def relative_speed(device: Any) -> float:
    """How many times the work of a laptop's CPU it should do in a second."""
    if device.platform == "cpu":
        return 1.0
    listed = (value for name, value in BANDWIDTH.items() if f" {name}" in device.device_kind)
    bandwidth = next(listed, PER_CORE * getattr(device, "core_count", 40))
    return max(bandwidth / CPU * (TPU_SHARE if device.platform == "tpu" else 1), 2.0)
