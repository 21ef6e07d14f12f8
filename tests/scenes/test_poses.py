"""`find_poses`, and how it prepares photos and video."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter
from scene_files import load, views_of
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.capture import placing
from nerf_utils.capture.footage import copy_frames
from nerf_utils.capture.pairing import likely_pairs
from nerf_utils.capture.photos import copy_photos
from nerf_utils.capture.unsuitable import is_panorama
from nerf_utils.cli import main
from nerf_utils.errors import NerfWarning
from nerf_utils.files.bundled import bundled

pytest.importorskip("pycolmap")
PHOTOS = sorted((bundled("data") / "room" / "images").iterdir())


def no_progress(stage, done, total):
    assert 0 <= done <= total


def small(i):
    with Image.open(PHOTOS[i]) as image:
        return image.reduce(4)


def difference(path, image):
    with Image.open(path) as saved:
        return np.abs(np.asarray(saved, int) - np.asarray(image)).mean()


@pytest.fixture
def folders(tmp_path):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    return tmp_path / "in", tmp_path / "out"


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.HEIC"])
def test_photos_come_out_upright_with_their_focal_length(name, folders):
    pytest.importorskip("pillow_heif").register_heif_opener()
    source, out = folders
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    small(0).rotate(90, expand=True).save(source / name, exif=exif.tobytes(), quality=95)
    (photo,), _ = copy_photos(source, out, no_progress)
    assert difference(out / photo.name, small(0)) < 8
    assert photo.device.focal == pytest.approx(26 * 150 / 43.27)
    with Image.open(out / photo.name) as saved:
        assert not saved.getexif()


def test_clashing_names_clutter_and_a_broken_photo(folders):
    source, out = folders
    for i, name in enumerate(["a é.jpg", "a é.png", "a_é.jpg", "._a.jpg"]):
        small(i).save(source / name)
    Image.new("RGB", (4000, 3000)).save(source / "large.jpg")
    (source / "broken.jpg").write_bytes(b"\xff\xd8")
    photos, (problem,) = copy_photos(source, out, no_progress)
    assert len(photos) == len(list(out.iterdir())) == 4
    assert photos[-1].device.size == (1920, 1440)
    assert "broken.jpg" in problem


def encode(frames, path, *options):
    """A portrait clip as a phone stores it: on its side, with a flag that says so."""
    ffmpeg = [pytest.importorskip("imageio_ffmpeg").get_ffmpeg_exe(), "-v", "error"]
    for i, frame in enumerate(frames):
        frame.rotate(-90, expand=True).save(path.with_name(f"{i}.png"))
    flat = path.with_name("flat.mov")
    hevc = ["-c:v", "libx265", "-preset", "ultrafast", "-crf", "8", "-pix_fmt", "yuv420p10le"]
    subprocess.run([*ffmpeg, "-i", path.with_name("%d.png"), *hevc, *options, flat], check=True)
    subprocess.run([*ffmpeg, "-display_rotation", "90", "-i", flat, "-c", "copy", path], check=True)
    return path


def test_the_sharpest_frame_of_each_interval_is_kept_upright(folders):
    source, out = folders
    sharp = [1, 4, 11]
    frames = [small(i).crop((30, 0, 94, 88)) for i in range(12)]
    frames = [f if i in sharp else f.filter(ImageFilter.BoxBlur(1)) for i, f in enumerate(frames)]
    photos = copy_frames(encode(frames, source / "my clip.MOV"), out, 3, no_progress)
    assert [photo.name for photo in photos] == [f"frame_{i:05}.jpg" for i in sharp]
    assert max(difference(out / f"frame_{i:05}.jpg", frames[i]) for i in sharp) < 10


def test_a_pause_is_kept_once(folders):
    source, out = folders
    clip = encode([small(i // 3) for i in range(9)], source / "clip.mov")
    assert len(copy_frames(clip, out, 80, no_progress)) == 3


def test_high_dynamic_range_video_keeps_its_colours(folders):
    source, out = folders
    to_hlg = "zscale=tin=iec61966-2-1:pin=bt709:t=arib-std-b67:p=bt2020:m=bt2020nc:npl=203"
    tags = ["-color_trc", "arib-std-b67", "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    clip = encode([small(0)], source / "clip.mov", "-vf", f"{to_hlg},format=yuv420p10le", *tags)
    (photo,) = copy_frames(clip, out, 80, no_progress)
    assert difference(out / photo.name, small(0)) < 13


def test_lookalikes_are_paired_whatever_their_order():
    rng = np.random.default_rng(0)
    landmarks, place = rng.integers(0, 200, (40, 30, 128)), rng.permutation(40)
    seen = [landmarks.take(range(at, at + 4), axis=0, mode="wrap").reshape(-1, 128) for at in place]
    pairs, photo_at = likely_pairs([7] * 40, seen.__getitem__), np.argsort(place)
    assert {tuple(sorted((photo_at[at - 1], photo_at[at]))) for at in range(40)} <= set(pairs)
    assert len(pairs) <= 9 * 40
    assert {(0, i) for i in range(1, 40)} <= set(likely_pairs([40] + [7] * 39, seen.__getitem__))


def test_photos_that_are_left_over_get_more_pairs_and_then_more_detail(folders, monkeypatch):
    """The first attempts are made too feeble to place them."""
    source, out = folders
    for photo in PHOTOS[:5]:
        shutil.copy(photo, source)
    first, second, third = placing.EFFORTS
    stages = []

    def placed(out, *efforts):
        monkeypatch.setattr(placing, "EFFORTS", efforts)
        stages.clear()
        placement = nu.find_poses(source, out, progress=lambda stage, *_: stages.append(stage))
        return len(placement.placed), {stage.rpartition(". ")[0] for stage in stages} - {""}

    assert placed(out / "easy", first, second, third) == (5, set())
    feeble = [effort._replace(side=48) for effort in (first, second)]
    assert placed(out / "hard", *feeble, third) == (5, {"Again, with more detail"})


def test_a_photo_that_is_there_twice_is_used_once(folders):
    pytest.importorskip("pillow_heif").register_heif_opener()
    source, out = folders
    for i in range(4):
        small(i).save(source / f"IMG_000{i}.JPG", quality=90)
    small(0).save(source / "IMG_0000.HEIC")
    small(1).point(lambda value: 0.8 * value + 20).save(source / "IMG_E0001.JPG")
    small(2).reduce(2).save(source / "shared by mail.png")
    small(9).save(source / "IMG_0003.png")  # another photo, of the same name
    with pytest.warns(NerfWarning, match="they are copies"):
        photos, _ = copy_photos(source, out, no_progress)
    assert {photo.name for photo in photos} == {path.name for path in out.iterdir()}
    stems = sorted(photo.label.partition(".")[0][-1] for photo in photos)
    assert stems == ["0", "1", "2", "3", "3"]


def panorama(seed):
    """Smooth noise on a sphere, as an equirectangular picture."""
    down, around = np.meshgrid(np.linspace(0, np.pi, 128), np.arange(256) * np.pi / 128)
    directions = np.stack([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around)], axis=-1)
    directions = np.dstack([directions, np.cos(down)]).swapaxes(0, 1)
    waves = np.sin(directions @ np.random.default_rng(seed).normal(0, 5, (3, 12)) + np.arange(12))
    return Image.fromarray(np.uint8(128 + 30 * waves.reshape(128, 256, 3, 4).sum(axis=-1)))


def test_a_360_cameras_pictures_are_refused_but_wide_photos_are_not(folders):
    source, out = folders
    for seed in range(4):
        panorama(seed).save(source / f"{seed}.jpg")
    with pytest.raises(nu.NerfError, match="equirectangular"):
        nu.find_poses(source, out)
    clip = encode([panorama(seed) for seed in range(4)], out / "clip.mov")
    with pytest.raises(nu.NerfError, match="equirectangular"):
        copy_frames(clip, out, 4, no_progress)
    assert not any(is_panorama(small(i).crop((0, 15, 120, 75))) for i in range(len(PHOTOS)))


@pytest.mark.parametrize(
    ("count", "source", "message"),
    [
        (0, "nowhere", "no file or folder"),
        (2, "in", "at least 3"),
        (3, "in", "could be placed. Walk around"),
        (0, "notes.mov", "as a video"),
    ],
)
def test_a_failure_is_explained_and_leaves_nothing(count, source, message, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "notes.mov").write_text("not a video")
    for i in range(count):
        Image.new("RGB", (64, 48), (40 * i,) * 3).save(tmp_path / "in" / f"{i}.jpg")
    with pytest.raises(nu.NerfError, match=message):
        nu.find_poses(tmp_path / source, tmp_path / "scene")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "notes.mov"]


def test_an_existing_folder_is_not_overwritten(folders):
    source, out = folders
    (out / "mine.txt").touch()
    with pytest.raises(nu.NerfError, match="already there"):
        nu.find_poses(source, out)


def test_the_command_gives_a_verdict(folders, capsys):
    source, out = folders
    for i in range(5):
        with Image.open(PHOTOS[i]) as image:
            image.point(lambda v, i=i: v * 0.5 ** (i % 2 / 2.2)).save(source / f"{i}.png")
    main(["poses", str(source), "--out", str(out)])
    text = capsys.readouterr().out
    assert "No photo is clearly blurred" in text
    assert re.search(r"Wanders by (0.9|1.0|1.1) stops, from [13].jpg", text)
    assert re.search(r"gap of 3\d\d degrees between (0.jpg and 4|4.jpg and 0).jpg", text)


@pytest.mark.parametrize("count", [6, pytest.param(48, marks=pytest.mark.long)])
def test_recovered_poses_match_the_true_ones(count, folders):
    source, out = folders
    order = np.random.default_rng(0).permutation(count)
    for number, i in enumerate(order):
        shutil.copy(PHOTOS[i], source / f"my é {number:02}.jpg")
    Image.new("RGB", (480, 360)).save(source / "pocket.jpg")
    placement = nu.find_poses(source, out, progress=no_progress)
    assert len(placement.placed) == count
    assert "Not placed: pocket.jpg.\n  Too little detail" in str(placement)

    scene, truth = load(out), views_of(load("room"))
    found = np.stack([view.camera.world_from_camera for view in views_of(scene)])
    true = np.stack([truth[i].camera.world_from_camera for i in order])
    turns = Rotation.from_matrix(true[:, :3, :3] @ found[:, :3, :3].transpose(0, 2, 1))
    assert np.degrees((turns * turns.mean().inv()).magnitude()).max() < 0.5
    assert scene.train[0].camera.focal == pytest.approx(truth[0].camera.focal, rel=0.03)
    # Upright and centred: only a turn about z, and little scaling, is left.
    assert turns.mean().apply([0, 0, 1])[2] > 0.99
    assert np.abs(turns.mean().apply(found[:, :3, 3]) - true[:, :3, 3]).max() < 0.5


def test_importing_pycolmap_leaves_sigterm_to_its_handler():
    script = (
        "import signal, sys; from nerf_utils.capture.poses import import_colmap\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n"
        "import_colmap(); signal.raise_signal(signal.SIGTERM)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (7, b"")
