import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
import trimesh
from results import balls
from results.conftest import saved

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.results.paths import camera_path
from nerf_utils.scenes.geometry.poses import unit

RESOLUTION = 48


def truth(run):
    """The ball's centre and radius, and a cell's side, in the file's frame and units."""
    bounds = run.scene.bounds
    center = bounds.from_unit(np.array(balls.CENTER))
    return center, balls.RADIUS * bounds.radius, 2 * bounds.radius / RESOLUTION


@pytest.mark.parametrize(
    ("suffix", "red"), [(".ply", [229.5, 51, 25.5]), (".glb", [201, 8.4, 2.6])]
)
def test_a_sphere_keeps_its_place_size_and_colour_and_loses_its_floater(
    ball, tmp_path, suffix, red
):
    path = nu.export(ball, "mesh", tmp_path / f"ball{suffix}", resolution=RESOLUTION)
    scene = trimesh.load(path, force="scene", process=False)
    pose, name = scene.graph[scene.graph.nodes_geometry[0]]
    mesh = scene.geometry[name].apply_translation(pose[:3, 3] @ pose[:3, :3])
    center, radius, cell = truth(ball)
    assert np.linalg.norm(mesh.vertices.mean(axis=0) - center) < cell / 4
    assert np.abs(np.linalg.norm(mesh.vertices - center, axis=-1) - radius).max() < cell
    assert mesh.is_watertight and mesh.body_count == 1
    assert np.sum(mesh.face_normals * (mesh.triangles_center - center), axis=-1).min() > 0

    height = (mesh.vertices - center) @ ball.scene.bounds.axes[:, 2]
    is_glb = suffix == ".glb"
    colors = mesh.visual.vertex_attributes["color"] / 257 if is_glb else mesh.visual.vertex_colors
    colors = colors[:, :3].astype(float)
    assert np.abs(colors[height > 2 * cell] - red).max() <= 0.6
    assert np.abs(colors[height < -2 * cell] - red[::-1]).max() <= 0.6


def test_splats_on_a_sphere_fuse_into_that_sphere(splat_run, odd_scene, tmp_path):
    count = 6000
    normals = unit(np.random.default_rng(0).normal(size=(count, 3))).T
    params = {
        "centers": balls.RADIUS * normals + np.array(balls.CENTER)[:, None],
        "scales": np.log([[0.03], [0.03], [0.002]]).repeat(count, axis=1),
        "rotations": np.array([1 + normals[2], -normals[1], normals[0], 0 * normals[0]]),  # z to it
        "opacities": np.full(count, 4),
        "colors": (np.array([[0.9], [0.2], [0.1]]) - 0.5).repeat(count, axis=1) / 0.28209,
    }
    rest = dict.fromkeys(("position_scale", "accumulated_gradient", "times_seen"), np.ones(count))
    variables = jax.tree.map(np.float32, {"params": params, **rest})
    config = replace(splat_run.config, splats=count, harmonics=0)
    run = saved(tmp_path, odd_scene, config, variables)
    mesh = trimesh.load(nu.export(run, "mesh", tmp_path / "a.ply", resolution=RESOLUTION))
    center, radius, cell = truth(run)
    misses = np.abs(np.linalg.norm(mesh.vertices - center, axis=-1) - radius)
    assert np.median(misses) < cell / 2 and misses.max() < cell and mesh.is_watertight
    colors = np.median(mesh.visual.vertex_colors[:, :3], axis=0)
    np.testing.assert_allclose(colors, [229.5, 51, 25.5], atol=2)


@pytest.mark.parametrize(("veil_at", "surface_at"), [(3.94, 3.94), (3.0, 4.0)])
def test_a_surface_of_splats_begins_at_a_faint_layer_on_it_and_not_at_haze(
    splat_run, veil_at, surface_at
):
    camera = replace(splat_run.cameras[0].resized(5, 5), world_from_camera=np.eye(4))
    params = {
        "centers": np.array([[0, 0], [0, 0], [-veil_at, -4]]),
        "scales": np.log([[3, 3], [3, 3], [0.001, 0.001]]),
        "rotations": np.eye(4)[:, [0, 0]],
        "opacities": np.array([-1, 5]),
        "colors": np.zeros((3, 2)),
    }
    variables = jax.tree.map(np.float32, {"params": params, "position_scale": np.ones(2)})
    depth = splat_run.model.method.surface_depth(variables, camera)
    assert depth[2, 2] == pytest.approx(surface_at, abs=1e-3)


def test_a_glb_is_upright_and_matte_and_has_fine_colours(ball, tmp_path):
    scene = trimesh.load(nu.export(ball, "mesh", tmp_path / "a.glb", resolution=24), process=False)
    [mesh] = scene.geometry.values()
    colors, heights = mesh.visual.vertex_attributes["color"], scene.dump()[0].vertices[:, 1]
    is_red = colors[:, 0] > colors[:, 2]
    assert heights[is_red].min() > heights[~is_red].max() - 0.2 * np.ptp(heights)
    assert (mesh.visual.material.metallicFactor, mesh.visual.material.roughnessFactor) == (0, 1)
    assert colors.dtype == np.uint16 and (colors % 257).any()


@pytest.mark.filterwarnings("ignore:The box cuts")
def test_a_box_crops_in_the_files_frame_and_the_cut_is_closed(ball, tmp_path):
    center, radius, _ = truth(ball)
    box = [*(center - 4), *(center + np.array([4, 4, 0]))]
    mesh = trimesh.load(nu.export(ball, "mesh", tmp_path / "half.ply", resolution=40, box=box))
    np.testing.assert_allclose(mesh.bounds - center, [[-radius] * 3, [radius, radius, 0]], atol=0.2)
    assert mesh.is_watertight


def test_a_threshold_is_a_density_in_the_files_units(ball, tmp_path):
    density = balls.Ball.density / ball.scene.bounds.radius
    nu.export(ball, "mesh", tmp_path / "a.ply", resolution=8, threshold=0.9 * density)
    with pytest.raises(nu.NerfError, match="threshold"):
        nu.export(ball, "mesh", tmp_path / "a.ply", resolution=8, threshold=1.1 * density)
    assert len(trimesh.load(tmp_path / "a.ply").faces)  # the failure left the older file alone


@pytest.mark.parametrize("suffix", [".ply", ".glb"])
def test_a_lesson_draws_the_mesh_as_the_run_renders_it(ball, tmp_path, monkeypatch, suffix):
    shown = {}
    monkeypatch.setattr("nerf_utils.course.display.report.show_images", shown.update)
    course.show_mesh(ball, nu.export(ball, "mesh", tmp_path / f"a{suffix}", resolution=24), side=48)
    seen = ball.render(camera_path(ball.scene.cameras, ball.scene.bounds, 3)[0])
    errors = np.abs(shown["Colour, view 1"] / 255 - seen.rgb).max(axis=-1)
    assert np.median(errors[seen.opacity > 0.5]) < 0.03
    assert np.mean(errors > 0.1) < np.mean(seen.opacity > 0.5) / 3  # the outline, and the floater


def test_a_missing_library_is_named(ball, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.measure", None)
    with pytest.raises(nu.NerfError, match="pip install scikit-image"):
        nu.export(ball, "mesh", tmp_path / "a.ply")
