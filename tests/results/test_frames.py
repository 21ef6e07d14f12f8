"""A video along the user's own cameras, and a folder of frames."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from results import balls

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.errors import NerfWarning
from nerf_utils.files.bundled import bundled
from nerf_utils.results.paths import camera_path

TEST_FILE = bundled("data") / "toy" / "transforms_test.json"


def pictures(folder):
    return [np.asarray(Image.open(file)) for file in sorted(folder.glob("*.png"))]


def listed(**changes):
    return json.loads(TEST_FILE.read_bytes()) | changes


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_scenes_test_file_gives_the_frames_that_eval_does(ball_on_toy, tmp_path, is_copied):
    nu.evaluate(ball_on_toy, save=tmp_path / "eval")
    file = shutil.copy(TEST_FILE, tmp_path) if is_copied else TEST_FILE  # away from its pictures
    flags = [
        "--cameras",
        str(file),
        "--out",
        str(tmp_path / "frames"),
        f"--model={balls.__file__}:Ball",
    ]
    assert main(["export", str(ball_on_toy.path), "video", *flags]) == 0
    assert len(pictures(tmp_path / "frames")) == 16
    np.testing.assert_array_equal(
        pictures(tmp_path / "frames"), pictures(tmp_path / "eval" / "views")
    )


def test_cameras_whose_pictures_are_missing_are_left_out_as_in_eval(ball_on_toy, tmp_path):
    scene = shutil.copytree(TEST_FILE.parent, tmp_path / "toy")
    next((scene / "test").glob("r_3.*")).unlink()
    with pytest.warns(NerfWarning, match="1 of the cameras"):
        nu.export(ball_on_toy, "video", tmp_path / "frames", cameras=scene / TEST_FILE.name)
    assert len(pictures(tmp_path / "frames")) == 15


def test_a_path_keeps_its_order_and_its_size_and_needs_no_names(ball_on_toy, small_toy, tmp_path):
    frames = [{"transform_matrix": listed()["frames"][i]["transform_matrix"]} for i in (5, 2)]
    (file := tmp_path / "path.json").write_text(
        json.dumps(listed(frames=frames, w=40, h=40)), "utf-8-sig"
    )
    shown = pictures(nu.export(ball_on_toy, "video", tmp_path / "frames", cameras=file))
    for picture, index in zip(shown, (5, 2), strict=True):
        assert (
            nu.psnr(picture, ball_on_toy.render(small_toy.test[index].camera.resized(40, 40)).rgb)
            > 50
        )
    wide = pictures(
        nu.export(ball_on_toy, "video", tmp_path / "frames", cameras=file, width=40, height=20)
    )
    assert nu.psnr(wide[0], shown[0][10:30]) > 50


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, {}, "Can't read the cameras"),
        (listed(frames=[]), {}, "lists no cameras"),
        (listed(frames=[{"file_path": "a"}]), {}, 'frame 0 has no "transform_matrix"'),
        ({"frames": listed()["frames"]}, {}, "no focal length"),
        (listed(w=9000, h=9000), {}, "smaller width"),
        (listed(frames=[listed()["frames"][0] | {"w": w} for w in (8, 10)]), {}, "different sizes"),
        (listed(), {"frames": 3}, "not both"),
        (listed(), {"arrays": True}, "Give a folder"),
    ],
)
def test_bad_cameras_get_a_message_and_write_nothing(
    ball_on_toy, tmp_path, content, options, message
):
    if content:
        (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(nu.NerfError, match=message):
        nu.export(
            ball_on_toy, "video", tmp_path / "out" / "a.gif", cameras=tmp_path / "a.json", **options
        )
    assert not (tmp_path / "out").exists()


def test_raw_depth_and_normals_are_those_of_the_sphere(ball, tmp_path):
    nu.export(ball, "video", tmp_path, frames=1, width=48, arrays=True)
    depth, normals = (np.load(tmp_path / f"00000-{name}.npy") for name in ("depth", "normals"))
    bounds, hit = ball.scene.bounds, np.isfinite(depth)
    [camera] = camera_path(ball.scene.cameras, bounds, 1, 48)
    points = camera.position + depth[hit, None] * np.asarray(camera.rays().directions)[hit]
    outward = (points - bounds.from_unit(np.array(balls.CENTER))) / (balls.RADIUS * bounds.radius)
    assert np.median(np.abs(np.linalg.norm(outward, axis=-1) - 1)) < 0.03
    assert np.median(np.sum(normals[hit] * outward, axis=-1)) > 0.93
    assert np.isnan(depth[0, 0]) and not normals[~hit].any()


def test_older_frames_are_replaced_and_nothing_else_is(ball, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    nu.export(ball, "video", tmp_path, frames=3, width=8, arrays=True)
    nu.export(ball, "video", tmp_path, frames=2, width=8)
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == [
        "00000.png",
        "00001.png",
        "notes.txt",
    ]
    Image.new("RGB", (5, 5)).save(tmp_path / "00001.png")
    with pytest.raises(nu.NerfError, match=r"00001\.png is in the way"):
        nu.export(ball, "video", tmp_path, frames=2, width=8)
    assert [picture.shape[1] for picture in pictures(tmp_path)] == [8, 5]
