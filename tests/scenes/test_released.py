"""A run of the first release goes on with its own views, where its folder now gives others."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
from fixtures import make_format1
from scene_files import (
    Capture,
    display_p3,
    edit_json,
    load,
    resave,
    write_colmap_text,
    write_llff,
    write_masks,
    write_ngp,
)

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.course.sweeps.planning import plan
from nerf_utils.errors import NerfWarning
from nerf_utils.runs.record import read_record, write_record
from nerf_utils.scenes.loading import read_scene

CAPTURE = Capture.make()
FIXTURES = tiny.TESTS / "fixtures/format1"


def colmap_beside_llff(folder):
    write_llff(CAPTURE, folder)
    write_colmap_text(CAPTURE, folder, ("SIMPLE_RADIAL", [9, 4, 3, 0.08]))


def masks(folder):
    write_colmap_text(CAPTURE, folder, ("SIMPLE_RADIAL", [9, 4, 3, 0.08]))
    write_masks(CAPTURE, folder, "images/{name}.mask.png")


def rational(folder):
    edit_json(write_ngp(CAPTURE, folder), lambda top: top.update(k1=0.1, k4=0.2, k5=0.3))


def wide_gamut(folder):
    resave(write_ngp(CAPTURE, folder).parent, icc_profile=display_p3())


def one_heic(folder):
    write_ngp(CAPTURE, folder)
    (folder / "images/v02.png").rename(folder / "images/v02.heic")


# How `load_scene(folder).fingerprint` began in the release.
FINGERPRINTS = {
    colmap_beside_llff: "1775c89c8bd2",
    masks: "a612d8c9ce9f",
    rational: "967727d7782e",
    wide_gamut: "1775c89c8bd2",
    one_heic: "0838c386c961",
}


@pytest.mark.parametrize("write", FINGERPRINTS)
def test_the_released_reading_has_the_released_fingerprint(write, tmp_path):
    if write is one_heic:
        pytest.importorskip("pillow_heif")
    write(tmp_path)
    assert read_scene(str(tmp_path), None, plain=True).fingerprint.startswith(FINGERPRINTS[write])


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """The release's runs, whose pictures now have a profile that it would have passed over."""
    for name in ("scene", "mlp", "sweep"):
        shutil.copytree(FIXTURES / name, tmp_path / name)
    shutil.copy(FIXTURES / "sweep.yaml", tmp_path)
    resave(tmp_path / "scene", icc_profile=display_p3())
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("copy")
def test_it_resumes_twice_and_scores_as_it_would_have():
    config = replace(make_format1.config_of("mlp"), checkpoint_every=None)
    with pytest.warns(NerfWarning, match="as that release read it"):
        run = nu.train("scene", config, "mlp")
    with np.load(FIXTURES / "mlp.npz") as stored:
        np.testing.assert_allclose(run.history["loss"][200:205], stored["loss"][:5], rtol=2e-3)
    expected = nu.evaluate(run, FIXTURES / "scene").psnr
    for scene in (None, load("scene")):
        with pytest.warns(NerfWarning, match="as that release read it"):
            assert nu.evaluate("mlp", scene).psnr == expected
    with pytest.warns(NerfWarning, match="as that release read it"):
        assert nu.train(load("scene"), config, "mlp").step == run.step


@pytest.mark.usefixtures("copy")
def test_edited_views_and_later_runs_are_still_refused(tmp_path):
    scene, config = load("scene"), make_format1.config_of("mlp")
    with pytest.raises(nu.NerfError, match="other training views"):
        nu.train(replace(scene, train=scene.train[1:]), config, "mlp")
    record = read_record(tmp_path / "mlp")
    write_record(
        tmp_path / "mlp", replace(record, scene=replace(record.scene, plain_reading=False))
    )
    with pytest.raises(nu.NerfError, match="other training views"):
        nu.train(scene, config, "mlp")


@pytest.mark.usefixtures("copy")
def test_its_folder_is_found_by_a_lesson_and_by_a_sweep(tmp_path):
    name = json.loads((FIXTURES / "pinned.json").read_bytes())["folders"]["mlp"]
    folder = (tmp_path / "mlp").rename(tmp_path / name)
    assert (
        course.run_folder(load("scene"), make_format1.config_of("mlp"), parent=tmp_path) == folder
    )
    trials = plan(tmp_path / "sweep.yaml", tmp_path / "sweep")
    assert [trial.notebook.exists() for trial in trials] == [True, True]
