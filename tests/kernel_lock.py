"""A pytest plugin with which `make lessons` starts one kernel at a time.

Jupyter picks free ports for a kernel, and lets go of them until the kernel has started. Two that
start together can be given the same port, and then one of them dies or never answers.
"""

import fcntl

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    # nbval starts a lesson's kernel as it sets up the first cell.
    with open(item.path.parents[1] / "kernel.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return (yield)
