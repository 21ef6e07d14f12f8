"""Resuming the runs that tests/fixtures/make_runs.py stored."""

import shutil
from dataclasses import replace

import numpy as np
import tiny
from fixtures import make_runs

import nerf_utils as nu

FIXTURES = tiny.TESTS / "fixtures/format1"
RUNS = [(field, kind) for field in make_runs.JOBS for kind in make_runs.SCENES]
# Each field, and each kind of space. tests/full resumes the others.
SOME_RUNS = [("mlp", "surround"), ("nerf", "forward"), ("grid", "object"), ("own", "object")]


def scene_of(kind):
    return nu.load_scene(FIXTURES / make_runs.SCENES[kind][0])


def assert_it_resumes_as_if_it_had_never_stopped(field, kind, parent):
    name, model = make_runs.run_name(field, kind), make_runs.JOBS[field][2]
    folder = shutil.copytree(FIXTURES / name, parent / "run")
    config = replace(make_runs.config_of(field), checkpoint_every=None)
    history = nu.train(scene_of(kind), config, folder, model).history
    assert history["step"].tolist() == list(range(1, make_runs.STEPS + 1))
    np.testing.assert_allclose(nu.load_run(folder, model).history["color"], history["color"], 1e-6)
    assert np.isnan(history["color"]).sum() == make_runs.SAVED
    loss = history["loss"][make_runs.SAVED :]
    with np.load(FIXTURES / f"{name}.npz") as stored:
        # The first steps show the optimizer, the schedule and the rays. Later, rounding builds up.
        # In a grid it can change which samples are drawn, and so counts sooner.
        tolerance = 0.05 if field == "grid" else 2e-3
        np.testing.assert_allclose(loss[:5], stored["loss"][:5], rtol=tolerance)
        np.testing.assert_allclose(loss.mean(), stored["loss"].mean(), rtol=0.1)
