"""Run folders have to open for ever. These were written by tests/fixtures/make_runs.py."""

import shutil
import typing
from dataclasses import replace

import numpy as np
import pytest
import tiny

import nerf_utils as nu

FIXTURES = tiny.TESTS / "fixtures/format1"
FIELDS = typing.get_args(typing.get_type_hints(nu.Config)["field"])
pytestmark = pytest.mark.parametrize("field", FIELDS)


@pytest.fixture(scope="module")
def scene():
    return nu.load_scene(FIXTURES / "scene")


def test_it_opens_and_renders_the_same_picture(field, scene):
    picture = nu.load_run(FIXTURES / field).render(scene.test[0].camera)
    with np.load(FIXTURES / f"{field}.npz") as stored:
        assert np.ptp(stored["opacity"]) > 0.5
        np.testing.assert_allclose(picture.rgb, stored["rgb"], atol=1 / 255)
        np.testing.assert_allclose(picture.opacity, stored["opacity"], atol=1 / 255)
        solid = stored["opacity"] > 0.5
        np.testing.assert_allclose(picture.depth[solid], stored["depth"][solid], rtol=1e-3)


@pytest.mark.slow
def test_it_resumes_as_if_it_had_never_stopped(field, scene, tmp_path):
    before = nu.load_run(shutil.copytree(FIXTURES / field, tmp_path / "run"))
    after = nu.train(scene, replace(before.config, checkpoint_every=None), before.path)
    assert after.history["step"].tolist() == list(range(1, before.config.steps + 1))
    loss = after.history["loss"][before.step :]
    with np.load(FIXTURES / f"{field}.npz") as stored:
        # The first steps show the optimizer, the schedule and the rays. Later, rounding builds up.
        # In a grid it can change which samples are drawn, and so counts sooner.
        tolerance = 0.05 if field == "grid" else 2e-3
        np.testing.assert_allclose(loss[:5], stored["loss"][:5], rtol=tolerance)
        np.testing.assert_allclose(loss.mean(), stored["loss"].mean(), rtol=0.1)
