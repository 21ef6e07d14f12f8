"""Every format gives the same scene, however it is handed over, and damage gives a NerfError."""

import json
import shutil

import numpy as np
import pytest
from scene_files import WRITERS, Capture, assert_is, damaged_bytes, load, write_ngp

from nerf_utils import NerfError

CAPTURE = Capture.make()
every_format = pytest.mark.parametrize("write", WRITERS)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@every_format
def test_folder_file_and_zip_give_the_same_rays_and_pixels(write, tmp_path):
    folder = tmp_path / "wrap" / "my scène"
    file = write(CAPTURE, folder)
    for clutter in ("images/.DS_Store", "images/._v00.png", "../__MACOSX/transforms.json"):
        (folder / clutter).parent.mkdir(exist_ok=True)
        (folder / clutter).write_bytes(b"\0\5\26\7")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "wrap")
    before = snapshot(tmp_path)
    for source in (folder, file, tmp_path / "wrap", archive):
        scene = load(source)
        assert_is(scene, CAPTURE)
        assert (len(scene.train), len(scene.test), scene.notes) == (4, 1, ())
        assert load(scene.source).fingerprint == scene.fingerprint
    assert snapshot(tmp_path) == before


@every_format
def test_upper_case_extensions_change_nothing(write, tmp_path):
    write(CAPTURE, tmp_path)
    for file in list(tmp_path.rglob("*.*")):
        file.rename(file.with_suffix(file.suffix.upper()))
    scene = load(tmp_path)
    assert_is(scene, CAPTURE)
    assert (len(scene.train), len(scene.test), scene.notes) == (4, 1, ())


def damaged_value(value, rng):
    """One value, at any depth, is replaced or removed."""
    odd = [None, True, -1, 0, 1e308, 1e-308, 10**400, np.nan, "", "x", "\0", "..", [], {}, [[1]]]
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return odd[rng.integers(len(odd))]
    key = list(value if isinstance(value, dict) else range(len(value)))[rng.integers(len(value))]
    value[key] = damaged_value(value[key], rng)
    if rng.random() < 0.1:
        del value[key]
    return value


def assert_sound_or_refused(source):
    """Returns whether it was refused."""
    try:
        scene = load(source)
    except NerfError:
        return True
    bounds = scene.bounds
    assert scene.train
    assert np.isfinite([*bounds.center, *bounds.axes.flat, *bounds.extent, bounds.radius]).all()
    assert bounds.radius > 0
    for view in scene.train:
        assert np.isfinite([*view.camera.world_from_camera.flat, *view.camera.focal]).all()
        assert view.image.shape == (view.camera.height, view.camera.width, 4)
    return False


@every_format
@pytest.mark.parametrize("trials", [40, pytest.param(400, marks=pytest.mark.slow)])
def test_damage_gives_a_scene_or_a_nerf_error(write, trials, tmp_path):
    rng, refused = np.random.default_rng(trials), 0
    write(CAPTURE, tmp_path)
    files = [p for p in sorted(tmp_path.rglob("*.*")) if p.suffix != ".png" or p.stem == "v01"]
    for _ in range(trials):
        file = files[rng.integers(len(files))]
        whole = file.read_bytes()
        if file.suffix == ".json" and rng.random() < 0.6:
            file.write_text(json.dumps(damaged_value(json.loads(whole), rng)))
        else:
            file.write_bytes(damaged_bytes(whole, rng))
        refused += assert_sound_or_refused(tmp_path)
        file.write_bytes(whole)
    assert refused > trials / 5


def test_a_damaged_zip_gives_a_scene_or_a_nerf_error(tmp_path):
    rng = np.random.default_rng(0)
    write_ngp(CAPTURE, tmp_path / "scene")
    shutil.make_archive(tmp_path / "scene", "zip", tmp_path / "scene")
    archive, refused = tmp_path / "scene.zip", 0
    whole = archive.read_bytes()
    for _ in range(100):
        archive.write_bytes(damaged_bytes(whole, rng))
        refused += assert_sound_or_refused(archive)
    assert refused > 20


def test_two_scenes_in_one_folder_are_listed(tmp_path):
    write_ngp(CAPTURE, tmp_path / "cat")
    write_ngp(CAPTURE, tmp_path / "dog")
    with pytest.raises(NerfError, match="2 scenes: cat, dog"):
        load(tmp_path)


def test_bare_photos_are_sent_to_poses(tmp_path):
    write_ngp(CAPTURE, tmp_path).unlink()
    with pytest.raises(NerfError, match="nerf-utils poses"):
        load(tmp_path)
