"""The corrections to poses and exposure, apart from any training."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import tiny
from scipy.spatial.transform import Rotation

from nerf_utils.runs.calibration import Calibration, turned, zero_corrections


@pytest.fixture(scope="module")
def calibration(tiny_scene):
    cameras = [view.camera for view in tiny_scene.train]
    return Calibration(tiny_scene.bounds, cameras)


def poses_of(cameras):
    return np.array([camera.world_from_camera for camera in cameras])


@pytest.mark.parametrize("seed", range(3))
def test_a_turn_is_scipys_rotation_by_cayleys_angle(seed):
    vectors, turns = np.random.default_rng(seed).normal(size=(2, 20, 3)).astype(np.float32)
    size = np.linalg.norm(turns, axis=-1, keepdims=True)
    expected = Rotation.from_rotvec(turns / size * 2 * np.arctan(size / 2)).apply(vectors)
    np.testing.assert_allclose(turned(vectors, turns), expected, atol=1e-5)


def test_a_turn_has_a_gradient_at_zero():
    vector = np.float32([1, 2, 3])
    slopes = jax.jacobian(lambda turn: turned(vector, turn))(np.zeros(3, np.float32))
    np.testing.assert_allclose(slopes.T, np.cross(np.eye(3), vector))


def test_no_correction_gives_the_files_cameras(calibration):
    refined = calibration.refined_cameras(
        zero_corrections(tiny.config(**tiny.CORRECTIONS), len(calibration.cameras))
    )
    np.testing.assert_allclose(poses_of(refined), poses_of(calibration.cameras), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_learned_averages_to_nothing(calibration, seed):
    rng = np.random.default_rng(seed)
    learned = {
        name: np.float32(rng.normal(0.003, 0.002, zeros.shape))  # with a mean that isn't 0
        for name, zeros in zero_corrections(
            tiny.config(**tiny.CORRECTIONS), len(calibration.cameras)
        ).items()
    }
    np.testing.assert_allclose(calibration.log_gains(learned).mean(axis=0), 0, atol=1e-8)

    new, old = np.asarray(calibration.poses(learned), float), calibration.given[:, :3]
    np.testing.assert_allclose(new[..., :3] @ new[..., :3].mT - np.eye(3), 0, atol=1e-5)
    turn = Rotation.from_matrix(new[..., :3] @ old[..., :3].mT).as_rotvec()
    shift, place = (new[..., 3] - old[..., 3]) / calibration.away**2, old[..., 3]
    assert np.abs(turn).mean() > 1e-3
    for together in (shift, (shift * place).sum(axis=-1), turn + np.cross(place, shift)):
        np.testing.assert_allclose(together.mean(axis=0), 0, atol=1e-6)  # shift, scale and turn


def test_a_new_view_takes_an_exposure_that_drifts_and_not_one_that_flickers(calibration):
    camera = calibration.cameras[int(np.argmax(calibration.positions[:, 0]))]
    pose = camera.world_from_camera.copy()
    pose[:3, 3] += 0.02
    near = replace(camera, world_from_camera=pose)

    drift = np.outer(calibration.positions[:, 0], [0.1, 0.05, -0.1])
    own = drift[np.argmax(calibration.positions[:, 0])]
    np.testing.assert_allclose(np.log(calibration.gain_near(drift, near)), own, rtol=0.1)
    flickers = np.random.default_rng(0).normal(0, 0.3, (20, *drift.shape))
    taken = [np.log(calibration.gain_near(flicker, near)) for flicker in flickers]
    assert np.std(taken) < 0.3 / 5
