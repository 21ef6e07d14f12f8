import sys

import numpy as np
import pytest
import trimesh
from results import balls

import nerf_utils as nu

RESOLUTION = 48


def truth(run):
    """The ball's centre and radius, and a cell's side, in the file's frame and units."""
    bounds = run.scene.bounds
    center = bounds.from_unit(np.array(balls.CENTER))
    return center, balls.RADIUS * bounds.radius, 2 * bounds.radius / RESOLUTION


@pytest.mark.parametrize(("suffix", "red"), [(".ply", [230, 51, 26]), (".glb", [202, 8, 3])])
def test_a_sphere_keeps_its_place_size_and_colour_and_loses_its_floater(
    ball, tmp_path, suffix, red
):
    path = nu.export(ball, "mesh", tmp_path / f"ball{suffix}", resolution=RESOLUTION)
    mesh = trimesh.load(path, force="mesh", process=False)
    center, radius, cell = truth(ball)
    assert np.linalg.norm(mesh.vertices.mean(axis=0) - center) < cell / 4
    assert np.abs(np.linalg.norm(mesh.vertices - center, axis=-1) - radius).max() < cell
    assert mesh.is_watertight and mesh.body_count == 1
    assert np.sum(mesh.face_normals * (mesh.triangles_center - center), axis=-1).min() > 0

    height = (mesh.vertices - center) @ ball.scene.bounds.axes[:, 2]
    colors = mesh.visual.vertex_colors[:, :3].astype(int)
    assert np.abs(colors[height > 2 * cell] - red).max() <= 2
    assert np.abs(colors[height < -2 * cell] - red[::-1]).max() <= 2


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


def test_a_missing_library_is_named(ball, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(nu.NerfError, match="pip install trimesh"):
        nu.export(ball, "mesh", tmp_path / "a.ply")
