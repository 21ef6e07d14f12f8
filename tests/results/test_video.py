import sys

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence
from results import balls

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.errors import NerfWarning
from nerf_utils.results.depth import DEPTH_COLORS, color_depth
from nerf_utils.results.exports import video
from nerf_utils.results.paths import camera_path


def expected_frames(run, *settings):
    path = camera_path(run.scene.cameras, run.scene.bounds, *settings)
    return [run.render(camera).rgb for camera in path]


@pytest.mark.filterwarnings("ignore:os.fork")  # in the test's reader
@pytest.mark.parametrize(
    ("size", "is_large"), [((101, 75), False), ((100, 36), False), ((101, 75), True)]
)
def test_an_mp4_of_any_size_is_not_stretched(ball, tmp_path, monkeypatch, size, is_large):
    if is_large:
        monkeypatch.setattr("nerf_utils.results.exports.video.LARGE", 0)
    out = tmp_path / "new folder" / "-100% a:b é.MP4"
    flags = f"--width {size[0]} --height {size[1]} --frames 3 --fps 12".split()
    model = f"--model={balls.__file__}:Ball"
    assert main(["export", str(ball.path), "video", "--out", str(out), model, *flags]) == 0
    assert list(out.parent.glob("[!.]*")) == [out] and not list(out.parent.glob("*.unfinished"))

    about, *frames = imageio_ffmpeg.read_frames(str(out))
    width, height = about["size"]
    assert (width, height) == (size[0] + size[0] % 2, size[1] + size[1] % 2)
    assert (about["codec"], about["pix_fmt"][:7], about["fps"]) == ("h264", "yuv420p", 12)
    for frame, truth in zip(frames, expected_frames(ball, 3, *size), strict=True):
        frame = np.frombuffer(frame, np.uint8).reshape(height, width, 3)
        assert nu.psnr(frame[: size[1], : size[0]], truth) > 27  # colour is at half resolution
        assert frame[-1].min() > 245 and frame[:, -1].min() > 245


def test_a_gif_needs_no_ffmpeg_and_keeps_odd_sizes(ball, tmp_path, monkeypatch):
    monkeypatch.setattr(video, "find_ffmpeg", lambda: None)
    with Image.open(nu.export(ball, "video", tmp_path / "a.gif", width=33, frames=4)) as gif:
        assert (gif.info["loop"], gif.info["duration"]) == (0, 40)
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    for frame, truth in zip(frames, expected_frames(ball, 4, 33), strict=True):
        assert nu.psnr(frame, truth) > 45


def test_without_ffmpeg_the_frames_are_saved(ball, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    monkeypatch.setattr("shutil.which", lambda name: None)
    (tmp_path / "a.mp4").write_text("an older video")
    (tmp_path / "a-frames").mkdir()
    with pytest.warns(NerfWarning, match="is an older one.*a-frames-2.*pip install imageio-ffmpeg"):
        folder = nu.export(ball, "video", tmp_path / "a.mp4", frames=2, force=True)
    for path, truth in zip(sorted(folder.iterdir()), expected_frames(ball, 2), strict=True):
        assert nu.psnr(np.asarray(Image.open(path)), truth) > 50
    assert (tmp_path / "a.mp4").read_text() == "an older video"


@pytest.mark.parametrize("status", [0, 1])
def test_an_mp4_that_fails_is_an_error_and_keeps_its_frames(
    ball, tmp_path, monkeypatch, capsys, status
):
    ffmpeg = tmp_path / "ffmpeg"
    complaint = "Error writing trailer: No space left on device"
    ffmpeg.write_text(f"#!/bin/sh\necho half > ../draft.mp4; echo {complaint} >&2; exit {status}\n")
    ffmpeg.chmod(0o700)
    monkeypatch.setattr(video, "find_ffmpeg", lambda: str(ffmpeg))
    (tmp_path / "a.mp4").write_text("an older video")
    flags = [
        "--frames=2",
        "--force",
        f"--out={tmp_path / 'a.mp4'}",
        f"--model={balls.__file__}:Ball",
    ]
    assert main(["export", str(ball.path), "video", *flags]) == 1
    message = capsys.readouterr().err
    assert "No space left" in message and "an older one" in message and "install" not in message
    assert (tmp_path / "a.mp4").read_text() == "an older video"
    assert len(list((tmp_path / "a-frames").iterdir())) == 2


def test_a_picture_is_the_same_in_bands(ball, monkeypatch):
    camera = ball.scene.cameras[0]
    whole = ball.render(camera)
    monkeypatch.setattr("nerf_utils.runs.renderer.BAND", 7 * camera.width)
    for ours, theirs in zip(ball.render(camera), whole, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    [frame] = video.render_frames(ball, [camera], [lambda seen: seen.rgb], None)
    assert nu.psnr(frame, whole.rgb) > 50


def test_depth_is_lighter_where_it_is_nearer_and_black_where_empty():
    seen = nu.Rendered(None, np.array([[1.0, 2.0, 3.0, 6.0, 0.0]]), np.array([[1, 1, 1, 1, 0.0]]))
    colors = color_depth(seen, 2.0, 6.0)[0]
    middle = DEPTH_COLORS[7:9].mean(axis=0)  # 1/3 is halfway from 1/6 to 1/2
    np.testing.assert_allclose(colors, [*DEPTH_COLORS[[-1, -1]], middle, DEPTH_COLORS[0], [0] * 3])


def test_a_depth_video_shows_the_ball_bulging(ball, tmp_path):
    gif = Image.open(nu.export(ball, "video", tmp_path / "d.gif", frames=1, depth="true"))
    green = np.asarray(gif.convert("RGB"))[..., 1]
    rows, columns = np.nonzero(green > 40)
    assert green[0, 0] == 0
    assert green[round(np.median(rows)), round(np.median(columns))] > np.median(green[green > 40])


def test_an_empty_field_gives_a_black_depth_video_and_no_mesh(write_run, odd_scene, tmp_path):
    empty = write_run(odd_scene, balls.Ball(density=0.0), samples=4)
    gif = Image.open(nu.export(empty, "video", tmp_path / "d.gif", frames=1, depth=True))
    assert not np.asarray(gif.convert("RGB")).any()
    with pytest.raises(nu.NerfError, match="no surface"):
        nu.export(empty, "mesh", tmp_path / "m.ply", resolution=8)


@pytest.mark.parametrize(
    ("kind", "name", "options", "message"),
    [
        ("movie", "a.mp4", {}, "Unknown kind"),
        ("video", "a.avi", {}, r"\.mp4, \.webm or \.gif"),
        ("video", "a.mp4", {"frames": 0}, "frames must be at least 1"),
        ("video", "a.mp4", {"widht": 5}, "Did you mean 'width'"),
        ("video", "file/a.mp4", {}, "Can't write"),
        ("mesh", "a.ply", {"box": (0, 0, 0, 1, 1, 0)}, "box must"),
        ("mesh", "a.ply", {"threshold": "nan"}, "threshold"),
        ("html", "a.ply", {}, r"\.html"),
    ],
)
def test_bad_options_are_refused_before_rendering(ball, tmp_path, kind, name, options, message):
    (tmp_path / "file").touch()
    with pytest.raises(nu.NerfError, match=message):
        nu.export(ball, kind, tmp_path / name, callback=lambda *_: pytest.fail(), **options)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
