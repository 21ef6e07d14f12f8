"""Runs small enough to train in a moment, here or in another process, and ways to compare them."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import nerf_utils as nu
from nerf_utils.methods.choice import make_method
from nerf_utils.runs.checkpoints import latest_checkpoint
from nerf_utils.scenes.scene import Points, SceneRecord

TESTS = Path(__file__).parent
DOWNSCALE = 16
PATIENCE = 600  # seconds; only so that a hang ends as a failure

NETWORK = {"depth": 2, "width": 8, "octaves": 1, "samples": 4, "warmup_steps": 2}
GRID = {"width": 8, "resolution": 16, "density_rank": 2, "color_rank": 2, "stages": 2}
SIZES = {
    "mlp-small": NETWORK | {"rays_per_step": 32},
    "mlp": NETWORK | {"rays_per_step": 32},
    "nerf": NETWORK | {"rays_per_step": 32, "fine_samples": 4},
    "quick": GRID | {"rays_per_step": 256},
    "quality": GRID | {"rays_per_step": 256},
    "splats": {"splats": 200, "harmonics": 0},
}
CORRECTIONS = {"refine_poses": True, "refine_exposure": True, "point_depth": 0.05}


@cache
def scene():
    return nu.load_scene("toy", DOWNSCALE)


def with_points(scene):
    """With 500 points on a ball in the middle of its box."""
    ball = np.random.default_rng(0).normal(size=(500, 3))
    positions = scene.bounds.from_unit(0.3 * ball / np.linalg.norm(ball, axis=-1, keepdims=True))
    return replace(scene, points=Points(positions, np.zeros((500, 3), np.uint8)))


def method(config, model=None, speed=1.0, **of_scene):
    return make_method(config, replace(SceneRecord.of(scene()), **of_scene), model, speed)


def settings(preset="mlp-small", **changes):
    budget = {} if "seconds" in changes else {"steps": 6}
    return SIZES[preset] | budget | {"checkpoint_every": 3} | changes


def config(preset="mlp-small", **changes):
    return nu.Config.preset(preset, **settings(preset, **changes))


def arguments(out, preset="mlp-small", **changes):
    """What follows `nerf-utils` to train `config(preset, **changes)` on `scene()`."""
    given = {"out": out, "preset": preset, "downscale": DOWNSCALE} | settings(preset, **changes)
    return ["train", "toy", *(f"--{key.replace('_', '-')}={value}" for key, value in given.items())]


def spread(batch):
    """A loss that reads every sample: how widely each ray's weight lies around its depth."""
    return (batch.weights * (batch.distances - batch.depth[:, None]) ** 2).sum(axis=-1)


def depth(batch):
    """One for a method that has no samples."""
    return 0.05 * batch.depth * batch.opacity


def stop_at(step):
    """A callback that acts as Ctrl-C does."""

    def callback(progress):
        if progress.step >= step:
            raise KeyboardInterrupt

    return callback


def start(arguments, launcher=("-m", "nerf_utils"), **environment):
    """`nerf-utils` in a process of its own, with both streams on `.stdout`."""
    return subprocess.Popen(
        [sys.executable, *launcher, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=os.environ | environment,
    )


@contextmanager
def started(*arguments, **environment):
    """`start`, for a process that must not outlive a failing test."""
    with start(*arguments, **environment) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    """Its exit status and its output."""
    try:
        output = process.communicate(timeout=PATIENCE)[0]
    finally:
        process.kill()
    return process.returncode, output


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def run_script(path, *arguments, **environment):
    """Run a file that imports this one, and return the JSON on its last line."""
    imports = os.pathsep.join(map(str, (TESTS, TESTS.parent)))
    status, output = finish(start(arguments, [path], PYTHONPATH=imports, **environment))
    assert status == 0, output
    return json.loads(output.splitlines()[-1])


def saved_steps(folder):
    names = [path.name for path in Path(folder, "checkpoints").glob("*")]
    return sorted(int(name) for name in names if name.isdecimal())


def contents(folder):
    """Every file's bytes, to show that nothing has changed."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: path.read_bytes() for path in files}


def assert_same_state(folder, other, tolerance=0.0):
    """Parameters, optimizer, occupancy, schedule and history. With no tolerance, to the bit."""
    ours, theirs = (latest_checkpoint(Path(path)) for path in (folder, other))
    for part in ("step", "progress", "stage"):
        assert getattr(ours.position, part) == getattr(theirs.position, part)
    assert ours.arrays.keys() == theirs.arrays.keys()
    for name, array in ours.arrays.items():
        pair = array.astype(float), theirs.arrays[name].astype(float)
        atol = tolerance * np.abs(pair[1]).max()
        np.testing.assert_allclose(*pair, rtol=0, atol=atol, equal_nan=False, err_msg=name)
    ours, theirs = (
        np.loadtxt(Path(path, "history.csv"), delimiter=",", skiprows=1, usecols=(0, 2, 3))
        for path in (folder, other)
    )
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, equal_nan=False)
