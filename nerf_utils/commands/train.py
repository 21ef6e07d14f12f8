"""Train a NeRF on a scene, or resume the run that is in the folder."""

import argparse
import os
import typing
import warnings
from dataclasses import fields
from importlib.util import find_spec
from inspect import signature

from ..errors import NerfError
from ..files.storage import full_path
from ..settings.config import BUDGET, Config
from ..settings.presets import PRESETS
from ..settings.values import check_names, convert, read_yaml_mapping
from . import as_typed

SETTINGS = [spec for spec in fields(Config) if spec.name != "preset_name"]
HOST_TIMEOUT = 30  # seconds of silence after which a host counts as lost
TPU_FILES = ("/dev/accel0", "/dev/vfio/0")  # by generation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", help="a name such as toy, a folder, a file or a zip")
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    parser.add_argument(
        "--preset", help=f"one of {', '.join(PRESETS)}; by default the first, or that of --from"
    )
    about = "begin with what that run has learned, and leave it as it is"
    parser.add_argument("--from", dest="start_from", metavar="RUN", help=about)
    parser.add_argument("--config", metavar="FILE", help="settings in YAML; flags override it")
    parser.add_argument("--model", metavar="FILE.py:NAME", help="a Flax module of your own")
    parser.add_argument(
        "--losses", metavar="FILE.py:NAME", action="append", help="your own loss, or a dict of them"
    )

    parser.add_argument(
        "--regularizers", metavar="FILE.py:NAME", action="append", help="the same, for regularizers"
    )
    parser.add_argument("--method", metavar="FILE.py:NAME", help="your own subclass of nu.Method")

    settings = parser.add_argument_group("settings", "Each replaces the preset's.")
    for spec in SETTINGS:
        kinds = [spec.type, *typing.get_args(spec.type)]
        choices = [typing.get_args(k) for k in kinds if typing.get_origin(k) is typing.Literal]
        meaning = spec.metadata["meaning"] + (f" ({', '.join(choices[0])})" if choices else "")
        # Values stay text here. Config converts them, as it does for YAML and papermill.
        flag = spec.name.replace("_", "-")
        action = "append" if typing.get_origin(spec.type) is dict else "store"
        option = settings.add_argument(f"--{flag}", action=action, metavar="X", help=meaning)
        if bool in kinds:
            option.nargs = "?"
            option.const = True
            settings.add_argument(f"--no-{flag}", dest=spec.name, action="store_const", const=False)

    hosts = parser.add_argument_group("several hosts", "Run the same command on each.")
    about = "let JAX find the others; the default under srun and on a TPU pod"
    hosts.add_argument("--distributed", action=argparse.BooleanOptionalAction, help=about)
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or: where process 0 listens")
    hosts.add_argument("--processes", type=int, metavar="N", help="how many there are")
    hosts.add_argument("--process-id", type=int, metavar="I", help="this one, from 0 to N - 1")


def usual_preset(args: argparse.Namespace, of_splats: bool) -> str:
    if args.start_from is None:
        return "splats" if of_splats else "quick"
    from ..runs.record import FILE, read_record

    # Once the new run is there, the old one need not be.
    out = full_path("--out", args.out)
    start = full_path("--from", args.start_from)
    name = read_record(out if os.path.exists(out / FILE) else start).config.preset_name
    return name if name in PRESETS else "quick"


def config_from(args: argparse.Namespace, of_splats: bool = False) -> Config:
    settings = read_yaml_mapping(args.config) if args.config is not None else {}
    check_names(settings, ["preset", *(s.name for s in SETTINGS)], f"setting in {args.config}")
    flags = {s.name: getattr(args, s.name) for s in SETTINGS if getattr(args, s.name) is not None}
    if flags.keys() & BUDGET:
        settings = {key: value for key, value in settings.items() if key not in BUDGET}
    in_file = convert("preset", settings.pop("preset", usual_preset(args, of_splats)), str)
    return Config.preset(args.preset or in_file, **settings | flags)


def is_one_of_several() -> bool:
    """Whether Slurm or a TPU pod may have started others like this process."""
    is_slurm_step = os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"
    if is_slurm_step or "TPU_WORKER_HOSTNAMES" in os.environ:
        return is_slurm_step or "," in os.environ["TPU_WORKER_HOSTNAMES"]
    # A Cloud TPU machine has no such variable. JAX asks it for its peers, and may find none.
    return "TPU_SKIP_MDS_QUERY" not in os.environ and has_tpu()


def has_tpu() -> bool:
    """Told without starting JAX's backend, after which it would be too late to join the others."""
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
    options: dict[str, typing.Any] = {"heartbeat_timeout_seconds": HOST_TIMEOUT}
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


def run(args: argparse.Namespace) -> None:
    config = config_from(args)
    join_hosts(args)

    from ..course.display.progress import Bar
    from ..methods.custom.checking import checked_method
    from ..results.scores.worst_views import worst_views
    from ..training.devices import is_leader
    from ..training.job import scene_for
    from ..training.loop import divergence
    from ..training.start import train

    # The user's file is run only now, since it may start JAX, and the hosts must be joined first.
    method = None if args.method is None else checked_method(args.method)
    if method and method.rasterizes:
        config = config_from(args, of_splats=True)

    with Bar() as bar, warnings.catch_warnings():
        scene = scene_for(args.scene, config, full_path("out", args.out))
        warnings.filterwarnings("ignore", "The run has diverged")  # here it is an error
        done = train(
            scene,
            config,
            args.out,
            args.model,
            bar,
            args.losses,
            args.start_from,
            args.regularizers,
            method,
        )
    if failure := divergence(done.history):
        raise NerfError(f"{failure}. {done.path} holds step {done.step}")
    if is_leader():
        state = "Trained" if bar.started else "Nothing to do without more steps or seconds: trained"
        print(f"{state} to step {done.step} in {done.seconds:.1f} s, on {done.device}")
        print("Bounds:", done.scene.bounds.describe())
        if bar.started and (worst := worst_views(done, scene)):
            print(worst)
        code = ["--model", args.model] if args.model else []
        code += ["--method", args.method] if args.method else []
        print("To score it:", as_typed("nerf-utils", "eval", args.out, *code))
