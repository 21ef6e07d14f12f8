import json
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from scene_files import (
    Capture,
    assert_is,
    edit_json,
    intrinsics,
    load,
    views_of,
    write_blender,
    write_json,
    write_nerfstudio,
    write_ngp,
)

import nerf_utils as nu
from nerf_utils import NerfError
from nerf_utils.core.lenses import Lens
from nerf_utils.errors import NerfWarning

CAPTURE = Capture.make()
FULL = intrinsics(CAPTURE)
ANGLE_X, ANGLE_Y = 2 * np.arctan(np.array(CAPTURE.size) / 2 / CAPTURE.focal)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene" / "transforms.json"


@pytest.mark.parametrize("on_frames", [False, True])
@pytest.mark.parametrize(
    "entries",
    [
        {"camera_angle_x": ANGLE_X},
        {"camera_angle_y": ANGLE_Y},
        {"x_fov": np.degrees(ANGLE_X)},
        {"fl_x": CAPTURE.focal},
        {"fl_x": CAPTURE.focal, "camera_angle_x": 1.0},
        {"fl_x": 2 * CAPTURE.focal, "w": 16},
        {key: float(value) for key, value in FULL.items()},
        {key: str(value) for key, value in FULL.items()},
        {**FULL, "k1": 0, "k2": None, "is_fisheye": "false"},
    ],
)
def test_each_way_to_give_a_camera_loads_alike(entries, on_frames, path):
    write_json(CAPTURE, path, {} if on_frames else entries)
    if on_frames:
        edit_json(path, lambda top: [frame.update(entries) for frame in top["frames"]])
    scene = load(path)
    assert_is(scene, CAPTURE)
    assert scene.train[0].camera.lens is None


@pytest.mark.parametrize(("write", "focal"), [(write_ngp, 20), (write_nerfstudio, CAPTURE.focal)])
def test_each_dialect_settles_a_conflict_its_own_way(write, focal, tmp_path):
    edit_json(write(CAPTURE, tmp_path), lambda top: top["frames"][1].update(fl_x=20, fl_y=20))
    scene = load(tmp_path)
    assert scene.train[0].camera.focal == pytest.approx((focal, focal))
    assert any("overrule" in note for note in scene.notes) == (write is write_nerfstudio)


@pytest.mark.parametrize(
    ("entries", "lens"),
    [
        ({"k1": 0.1, "p2": 0.01}, Lens(k1=0.1, p2=0.01)),
        ({"distortion_params": [1, 2, 3, 4, 5, 6]}, Lens(k1=1, k2=2, k3=3, k4=4, p1=5, p2=6)),
        ({"is_fisheye": True}, Lens(fisheye=True)),
        ({"camera_model": "OPENCV_FISHEYE", "k4": 0.1}, Lens(k4=0.1, fisheye=True)),
    ],
)
def test_lenses(entries, lens, path):
    assert load(write_json(CAPTURE, path, FULL | entries)).train[0].camera.lens == lens


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (FULL | {"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR is not supported"),
        (FULL | {"camera_model": "FISHEYE624"}, "FISHEYE624 is not supported"),
        (FULL | {"latlong": True}, "latlong is not supported"),
        (FULL | {"ftheta_p0": 0}, "ftheta_p0 is not supported"),
        ({}, "no focal length"),
        ({"camera_angle_x": 40}, "no field of view in radians"),
        ({"fl_x": "8,8"}, "fl_x.*8,8"),
        (FULL | {"test_filenames": ["nope.png"]}, "test_filenames.*nope.png"),
    ],
)
def test_refusals_name_the_cause(entries, message, path):
    with pytest.raises(NerfError, match=message):
        load(write_json(CAPTURE, path, entries))


@pytest.mark.parametrize(
    "path_of",
    [
        lambda name: f"images\\{name}",
        lambda name: f"./..\\scene\\images/{name}",
        lambda name: f"C:\\Users\\me\\scene\\images\\{name}",
        lambda name: f"/elsewhere/scene/images/{name}",
        lambda name: f"Images/{name.upper()}",
        lambda name: f"images/{name[:-4]}",
    ],
)
def test_paths_from_other_machines(path_of, path):
    assert_is(load(write_json(CAPTURE, path, FULL, path_of)), CAPTURE)


def test_dots_spaces_and_accents_in_names(path):
    capture = replace(CAPTURE, names=[f"é 写真 r_{i}.001.PNG" for i in range(5)])
    write_json(capture, path, FULL, lambda n: "images/" + unicodedata.normalize("NFD", n[:-4]))
    assert_is(load(path), capture)


def test_two_candidates_for_a_name_are_an_error(tmp_path):
    write_blender(CAPTURE, tmp_path)
    (tmp_path / "images/v01.jpg").touch()
    with pytest.raises(NerfError, match=r"v01\.jpg, v01\.png"):
        load(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_comments_trailing_commas_and_windows_text(encoding, path):
    text = write_json(CAPTURE, path, FULL | {"url": 'a//b/*c\\",]'}).read_text()
    text = text.replace('"frames": [', '"frames": [ // "so [\n /* and\n on */').replace(
        "\n ]", ",]"
    )
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert_is(load(path), CAPTURE)


def test_broken_json_is_reported_by_file_and_line(path):
    write_json(CAPTURE, path, FULL).write_text('/* one\ntwo */ {\n"frames": [}')
    with pytest.raises(NerfError, match=r"transforms\.json is not valid JSON.*line 3"):
        load(path)


def test_deep_nesting_is_refused(path):
    write_json(CAPTURE, path, FULL).write_text("[" * 100_000)
    with pytest.raises(NerfError, match="levels of nesting; the limit is 64"):
        load(path)


def test_missing_images_are_left_out_with_one_warning(path):
    write_json(CAPTURE, path, FULL)
    (path.parent / "images/v02.png").unlink()
    with pytest.warns(NerfWarning, match=r"1 of the 5 .* images/v02\.png") as caught:
        assert_is(nu.load_scene(path), CAPTURE, present=[0, 1, 3, 4])
    assert len(caught) == 1


def test_with_all_images_missing_the_error_shows_a_path(path):
    write_json(CAPTURE, path, FULL, lambda name: f"rgb/x{name}")
    with pytest.raises(NerfError, match=r"None of the 5 images.*scene.rgb.xv00\.png"):
        load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda pose: pose * np.nan, "NaN"),
        (lambda pose: pose.T, "transposed"),
        (lambda pose: pose * [1, -1, 1, 1], "mirrored"),
        (lambda pose: pose[:3, :3], "shape"),
        (lambda pose: 0 * pose, "not a rotation"),
    ],
)
def test_a_bad_pose_is_reported_by_frame(change, message, path):
    matrix = change(CAPTURE.poses[3]).tolist()
    write_json(CAPTURE, path, FULL)
    edit_json(path, lambda top: top["frames"][3].update(transform_matrix=matrix))
    with pytest.raises(NerfError, match=rf"v03\.png: .*{message}"):
        load(path)


def test_three_rows_and_a_scaled_camera_are_the_same_pose(path):
    scaled = replace(CAPTURE, poses=CAPTURE.poses[:, :3] * [2, 3, 0.5, 1])
    assert_is(load(write_json(scaled, path, FULL)), CAPTURE)


def test_every_8th_in_natural_order_is_held_out(path):
    capture = replace(Capture.make(17), names=[f"{16 - i}.png" for i in range(17)])
    scene = load(write_json(capture, path, FULL))
    assert [view.name for view in scene.test] == ["images/0.png", "images/8.png", "images/16.png"]
    assert (len(scene.train), len(scene.val)) == (14, 0)


@pytest.mark.parametrize(
    "lists", [{}, {"test_filenames": ["images/f.png"], "val_filenames": ["images/é.png"]}]
)
def test_the_encoding_of_accents_does_not_change_the_split(lists, path):
    capture = replace(Capture.make(3), names=["é.png", "f.png", "g.png"])
    write_json(capture, path, FULL | lists, lambda n: unicodedata.normalize("NFD", f"images/{n}"))
    assert [view.name for view in load(path).test] == ["images/f.png"]


def test_listed_splits_keep_test_views_to_themselves(path):
    lists = {"train": [0, 1], "val": [2, 3], "test": [3]}
    top = {f"{s}_filenames": [f"./images/v0{i}.png" for i in rows] for s, rows in lists.items()}
    scene = load(write_json(CAPTURE, path, FULL | top))
    splits = [[int(view.name[-5]) for view in getattr(scene, split)] for split in lists]
    assert splits == [[0, 1], [2], [3]]


def test_blender_splits_have_their_own_angles_and_ignore_other_depth_files(tmp_path):
    write_blender(CAPTURE, tmp_path)
    edit_json(tmp_path / "transforms_test.json", lambda top: top.update(camera_angle_x=np.pi / 2))
    (tmp_path / "images/v00_depth_0001.png").touch()
    scene = load(tmp_path)
    assert scene.test[0].camera.focal == pytest.approx((4, 4))
    assert scene.train[0].camera.focal[0] == pytest.approx(CAPTURE.focal)
    assert [view.depth for view in views_of(scene)] == [None] * 5


def test_blender_test_frames_that_were_never_rendered_are_replaced(tmp_path):
    frames = [{"file_path": "test/v01", "transform_matrix": np.eye(4).tolist()}]
    write_blender(CAPTURE, tmp_path)
    (tmp_path / "transforms_test.json").write_text(json.dumps({**FULL, "frames": frames}))
    scene = load(tmp_path)
    assert_is(scene, CAPTURE, present=[1, 2, 3, 4])
    assert len(scene.test) == 1
    assert "test/v01" in scene.notes[0]
