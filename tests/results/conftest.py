"""Run folders of analytic fields. They need no training, so no training step is compiled."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from results.balls import Ball
from results.browsing import chromium
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.methods.choice import make_method
from nerf_utils.methods.custom.checking import describe_model
from nerf_utils.runs.checkpoints import Checkpoint, flatten, save_checkpoint
from nerf_utils.runs.record import Record, write_record
from nerf_utils.runs.schedule import Position
from nerf_utils.scenes.geometry.spaces import SPACES
from nerf_utils.scenes.scene import SceneRecord


def saved(folder, scene, config, variables, model=None):
    record = Record(config, SceneRecord.of(scene), model=describe_model(model))
    write_record(folder, replace(record, trained=tuple(range(len(scene.train)))))
    arrays = flatten({"variables": jax.device_put(variables)})
    arrays["view_errors"] = np.zeros((len(scene.train), 2))
    save_checkpoint(folder, Checkpoint(arrays, Position(step=7)))
    return nu.load_run(folder, model)


@pytest.fixture(scope="session")
def write_run(tmp_path_factory):
    def write(scene, model, samples=64):
        config = nu.Config.preset("mlp-small", samples=samples, downscale=scene.downscale)
        variables = make_method(config, SceneRecord.of(scene), model).init(jax.random.key(0))
        return saved(tmp_path_factory.mktemp("run"), scene, config, variables, model)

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
    bounds = SPACES["object"](np.array([1000.0, -20.0, 3.0]), turn, 7.0)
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


def scene_of_kind(scene, kind):
    """With a box that is no cube, and cameras that suit the kind."""
    bounds = SPACES[kind](**vars(scene.bounds) | {"extent": (1.0, 0.8, 0.6)})
    views = list(scene.train)
    for index, view in enumerate(views if kind == "forward" else []):
        pose = np.eye(4)
        pose[:3, :3] = bounds.axes
        pose[:3, 3] = bounds.from_unit([0.2 * (index % 6 - 2.5), 0.2 * (index // 6 - 1.5), 0.1])
        views[index] = replace(view, camera=replace(view.camera, world_from_camera=pose))
    return replace(scene, train=views, bounds=bounds, background=(1.0, 0.8, 0.6))


@pytest.fixture(scope="session")
def grid_run(odd_scene, tmp_path_factory):
    """Random clouds, whose colour depends on the view as much as on the place.

    No size is a multiple of four, the grid is still growing, and some dense space is unoccupied.
    """

    @cache
    def make(kind):
        scene, rng = scene_of_kind(odd_scene, kind), np.random.default_rng(0)
        sizes = {"resolution": 24, "density_rank": 5, "color_rank": 2, "width": 10, "downscale": 8}
        method = make_method(nu.Config.preset("quick", **sizes), SceneRecord.of(scene))
        config, like = method.config, jax.eval_shape(method.init, jax.random.key(0))

        def smooth(table):
            noise = gaussian_filter(rng.normal(size=table.shape), 1.2, axes=range(table.ndim - 1))
            return np.float32(1.1 * noise / noise.std())

        params = jax.tree.map(lambda a: np.float32(rng.normal(0, 0.4, a.shape)), like["params"])
        params["grid"] = jax.tree.map(smooth, params["grid"])
        space = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), like["occupancy"])
        space["occupied"] = gaussian_filter(rng.normal(size=space["occupied"].shape), 1) > -0.05
        variables = {"params": params, "occupancy": space, "zoom": np.float32(0.9)}
        return saved(tmp_path_factory.mktemp(kind), scene, config, variables)

    return make


@pytest.fixture(scope="session")
def splats_in(odd_scene, tmp_path_factory):
    """Random needles and discs, whose colour depends on the view as much as on the place."""

    @cache
    def make(kind):
        scene, rng, count = scene_of_kind(odd_scene, kind), np.random.default_rng(0), 300
        config = nu.Config.preset(
            "splats", splats=count, harmonics=3, rays_per_step=64, downscale=8
        )
        shapes = {"centers": (0, 0.25, 3), "scales": (-2.7, 0.6, 3), "rotations": (0, 2, 4)}
        shapes |= {"colors": (0, 0.6, 3), "harmonics": (0, 0.15, 15, 3), "opacities": (0, 3)}
        params = {k: rng.normal(*v[:2], (*v[2:], count)) for k, v in shapes.items()}
        variables = {
            "params": params,
            "position_scale": rng.uniform(1, 2, count),
            "accumulated_gradient": np.zeros(count),
            "times_seen": np.zeros(count),
        }
        variables = jax.tree.map(np.float32, variables)
        return saved(tmp_path_factory.mktemp("splats"), scene, config, variables)

    return make


@pytest.fixture(scope="session")
def splat_run(splats_in):
    return splats_in("object")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
