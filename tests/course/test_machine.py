"""The lessons' tools for measuring: a limit on memory, and a mesh's depth."""

import sys

import numpy as np
import pytest
import trimesh

from nerf_utils import course


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_memory_is_refused_only_within_the_block():
    with pytest.raises(MemoryError), course.memory_limit(2**28):
        np.empty(2**20, np.uint8)
        np.empty(2**29, np.uint8)
    assert np.empty(2**29, np.uint8).size


def test_the_depth_of_a_meshed_ball_is_a_balls(tiny_scene):
    camera = tiny_scene.train[0].camera.resized(24, 24)
    along = -np.asarray(camera.rays().directions) @ camera.position
    miss_squared = camera.position @ camera.position - along**2
    depth = course.mesh_depth(trimesh.creation.icosphere(4, radius=0.8), camera)
    inside = miss_squared < 0.75**2
    truth = along[inside] - np.sqrt(0.8**2 - miss_squared[inside])
    np.testing.assert_allclose(depth[inside], truth, atol=0.005)
    assert inside.any() and np.isinf(depth[miss_squared > 0.8**2]).all()
