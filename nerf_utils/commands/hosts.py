"""The part of `train` that joins several hosts, before JAX starts."""

import argparse
import os
from importlib.util import find_spec
from inspect import signature
from typing import Any

from ..errors import NerfError

HOST_TIMEOUT = 30  # seconds of silence after which a host counts as lost
TPU_FILES = ("/dev/accel0", "/dev/vfio/0")  # by generation


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    hosts = parser.add_argument_group("several hosts", "Run the same command on each.")
    about = "let JAX find the others; the default under srun and on a TPU pod"
    hosts.add_argument("--distributed", action=argparse.BooleanOptionalAction, help=about)
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or: where process 0 listens")
    hosts.add_argument("--processes", type=int, metavar="N", help="how many there are")
    hosts.add_argument("--process-id", type=int, metavar="I", help="this one, from 0 to N - 1")


def is_one_of_several() -> bool:
    """Whether Slurm or a TPU pod may have started others like this process."""
    is_slurm_step = os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"
    if is_slurm_step or "TPU_WORKER_HOSTNAMES" in os.environ:
        return is_slurm_step or "," in os.environ["TPU_WORKER_HOSTNAMES"]
    # A Cloud TPU machine has no such variable. JAX asks it for its peers, and may find none.
    return "TPU_SKIP_MDS_QUERY" not in os.environ and has_tpu()


def has_tpu() -> bool:
    """Asking JAX would start its backend, and it would then be too late to join the others."""
    return find_spec("libtpu") is not None and any(map(os.path.exists, TPU_FILES))


def check_slurm_gpus() -> None:
    """JAX gives a node's third task the third GPU, so each task must be able to see them all."""
    tasks, nodes = (int(os.environ.get(f"SLURM_STEP_NUM_{x}", 1)) for x in ("TASKS", "NODES"))
    if "SLURM_GPUS_PER_TASK" in os.environ and tasks > nodes:
        raise NerfError(
            "Slurm's --gpus-per-task hides the GPUs that JAX would choose from. "
            "Give --gpus-per-node and --ntasks-per-node the same number instead"
        )


def join_hosts(args: argparse.Namespace) -> None:
    import jax

    given = [value is not None for value in (args.coordinator, args.processes, args.process_id)]
    options: dict[str, Any] = {"heartbeat_timeout_seconds": HOST_TIMEOUT}
    if "shutdown_timeout_seconds" in signature(jax.distributed.initialize).parameters:  # not in 0.7
        options |= {"shutdown_timeout_seconds": HOST_TIMEOUT}
    if any(given):
        if not all(given) or not 0 <= args.process_id < args.processes:
            raise NerfError("Give --coordinator, --processes N and --process-id from 0 to N - 1")
        host, _, port = args.coordinator.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise NerfError(f"--coordinator must be HOST:PORT, not {args.coordinator!r}")
        # JAX's own default is to listen on every interface.
        options |= {"coordinator_bind_address": args.coordinator}
        options |= {"cluster_detection_method": "deactivate"}
    elif not (is_one_of_several() if args.distributed is None else args.distributed):
        return
    else:
        check_slurm_gpus()
    # JAX would keep SIGTERM to itself. Training needs it, in order to save.
    if "jax_enable_preemption_service" in jax.config.values:  # jax 0.7 has no such switch
        jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(args.coordinator, args.processes, args.process_id, **options)
    except (ValueError, RuntimeError) as error:
        raise NerfError(f"Can't join the other hosts: {error}") from error
