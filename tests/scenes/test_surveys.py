"""Coordinates in the millions lose no detail, on the way in or on the way out."""

from dataclasses import replace

import numpy as np
import pytest
from scene_files import Capture, load, views_of, write_colmap_text, write_llff, write_ngp

from nerf_utils.results.exports.mesh_writers import save_mesh

UTM = np.array([583_000.0, 4_507_000.0, 40.0])


@pytest.mark.parametrize("write", [write_colmap_text, write_ngp, write_llff])
def test_points_along_rays(write, tmp_path):
    capture = Capture.make()
    poses = capture.poses.copy()
    poses[:, :3, 3] += UTM
    for i, view in enumerate(views_of(load(write(replace(capture, poses=poses), tmp_path)))):
        origins, directions = view.camera.rays()
        expected = capture.poses[i, :3, 3] + 3 * capture.directions(i)
        np.testing.assert_allclose(origins + 3 * directions - UTM, expected, atol=1e-5)


@pytest.mark.parametrize("suffix", [".ply", ".glb"])
@pytest.mark.parametrize("shift", [0, UTM])
def test_a_saved_mesh(suffix, shift, tmp_path):
    trimesh = pytest.importorskip("trimesh")
    mesh = trimesh.creation.icosphere(1).apply_translation(shift + np.zeros(3))
    colors = np.random.default_rng(0).integers(256, size=(42, 3))
    save_mesh(mesh.copy(), colors / 255, np.eye(3), tmp_path / f"mesh{suffix}")
    saved = trimesh.load(tmp_path / f"mesh{suffix}", force="mesh", process=False)
    x, y, z = mesh.vertices.T
    expected = np.stack([x, z, -y] if suffix == ".glb" else [x, y, z], axis=-1)  # y is up in a GLB
    np.testing.assert_allclose(saved.vertices, expected, atol=1e-6, rtol=0)
    np.testing.assert_array_equal(saved.faces, mesh.faces)
    if suffix == ".ply":
        np.testing.assert_array_equal(saved.visual.vertex_colors[:, :3], colors)
