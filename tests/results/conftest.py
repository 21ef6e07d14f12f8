"""Run folders of analytic fields. They need no training, so no training step is compiled."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from results.balls import Ball
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.methods.choice import make_method
from nerf_utils.methods.custom import describe_model
from nerf_utils.runs.checkpoints import Checkpoint, flatten, save_checkpoint
from nerf_utils.runs.record import Record, SceneRecord, write_record
from nerf_utils.scenes.scene import Bounds
from nerf_utils.training.schedule import Position


@pytest.fixture(scope="session")
def write_run(tmp_path_factory):
    def write(scene, model, samples=64):
        folder = tmp_path_factory.mktemp("run")
        config = nu.Config.preset("mlp-small", samples=samples, downscale=scene.downscale)
        variables = make_method(config, scene.bounds, model).init(jax.random.key(0))
        write_record(folder, Record(config, SceneRecord.of(scene), describe_model(model)))
        save_checkpoint(folder, Checkpoint(flatten({"variables": variables}), Position(step=7)))
        return nu.load_run(folder, model)

    return write


@pytest.fixture(scope="session")
def small_toy():
    return nu.load_scene("toy", downscale=8)


@pytest.fixture(scope="session")
def ball_on_toy(write_run, small_toy):
    return write_run(small_toy, Ball())


@pytest.fixture(scope="session")
def odd_scene(small_toy):
    """Cameras all around the unit frame, in a file whose frame is turned, scaled and far away."""
    turn = Rotation.from_euler("xyz", [40, -70, 15], degrees=True).as_matrix()
    bounds = Bounds("object", np.array([1000.0, -20.0, 3.0]), turn, 7.0)
    views = []
    for index, view in enumerate(small_toy.train[:24]):
        pose, angles = np.eye(4), [[50, 90, 130][index % 3], 15 * index]
        pose[:3, :3] = turn @ Rotation.from_euler("xz", angles, degrees=True).as_matrix()
        pose[:3, 3] = bounds.center + 3.5 * bounds.radius * pose[:3, 2]
        camera = replace(view.camera.resized(48, 48), world_from_camera=pose)
        views.append(replace(view, camera=camera))
    return replace(small_toy, train=views, bounds=bounds, source="nowhere")


@pytest.fixture(scope="session")
def ball(write_run, odd_scene):
    return write_run(odd_scene, Ball(), samples=128)
