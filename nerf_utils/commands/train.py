"""Train a NeRF on a scene, or resume the run that is in the folder."""

import argparse
import os
import typing
import warnings
from dataclasses import fields

from ..errors import NerfError
from ..files.storage import full_path
from ..settings.config import BUDGET, Config
from ..settings.presets import PRESETS
from ..settings.values import check_names, convert, read_yaml_mapping
from . import as_typed
from .hosts import add_host_arguments, join_hosts

SETTINGS = [spec for spec in fields(Config) if spec.name != "preset_name"]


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
    add_host_arguments(parser)


def default_preset(args: argparse.Namespace, of_splats: bool) -> str:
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
    in_file = convert("preset", settings.pop("preset", default_preset(args, of_splats)), str)
    return Config.preset(args.preset or in_file, **settings | flags)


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
