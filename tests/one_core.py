"""A pytest plugin that keeps each worker, and whatever it starts, on a core of its own.

XLA and BLAS start a thread for each core that they may use. When every core has a worker already,
those threads spend their time waiting for each other.
"""

import os


def pytest_configure():
    if "PYTEST_XDIST_WORKER" not in os.environ or not hasattr(os, "sched_setaffinity"):
        return
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == int(os.environ["PYTEST_XDIST_WORKER_COUNT"]):
        worker = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
        os.sched_setaffinity(0, [cores[worker % len(cores)]])
