"""Folders as other programs leave them: all that is usable in one is used, or else has a note."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scene_files import (
    Capture,
    assert_is,
    damaged_bytes,
    edit_json,
    load,
    views_of,
    write_blender,
    write_colmap_text,
    write_images,
    write_llff,
    write_masks,
    write_nerfstudio,
    write_ngp,
)

from nerf_utils import NerfError
from nerf_utils.scenes.readers import limits

CAPTURE = Capture.make()
NESTED = replace(CAPTURE, names=["a/0.png", "a/1.png", "a/2.png", "b/0.png", "b/1.png"])
SMALL = replace(CAPTURE, images=CAPTURE.images[:, ::2, ::2])


def first(count, capture=CAPTURE):
    return Capture(
        capture.names[:count], capture.poses[:count], capture.images[:count], capture.focal
    )


@pytest.mark.parametrize("write", [write_colmap_text, write_ngp, write_blender])
@pytest.mark.parametrize("capture", [CAPTURE, NESTED])
def test_pictures_without_a_pose_are_counted_once(write, capture, tmp_path):
    write(first(3, capture), tmp_path)
    for folder in ("images", "images_2", "input"):
        write_images(capture, tmp_path / folder)
    (note,) = load(tmp_path).notes
    assert note.startswith("Only 3 of the 5 pictures have a pose")


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("more photos/x{name}", "Only 5 of the 10"),
        ("depth/{name}", "5 depth maps"),
        ("masks/other_{name}", "5 masks are not used"),
        ("images/{stem}.jpg", None),
        ("images_4/renamed_{name}", None),
        ("images/{stem}_normal_0001.png", None),
        ("thumbnail.jpg", None),
        ("runs/mine/eval/x{name}", None),
    ],
)
def test_other_pictures_are_noted_if_they_look_usable(pattern, said, tmp_path):
    write_colmap_text(CAPTURE, tmp_path)
    write_masks(CAPTURE, tmp_path, pattern)
    (tmp_path / "runs/mine").mkdir(parents=True, exist_ok=True)
    (tmp_path / "runs/mine/run.json").touch()
    assert [said in note for note in load(tmp_path).notes] == [True] * bool(said)


def test_other_poses_points_and_unlisted_frames_are_noted(tmp_path):
    write_colmap_text(CAPTURE, tmp_path, model="colmap/sparse/0")
    path = write_nerfstudio(CAPTURE, tmp_path)
    edit_json(path, lambda top: top.update(train_filenames=[f"images/v0{i}" for i in range(3)]))
    (tmp_path / "fused.ply").touch()
    unlisted, poses, cloud = load(tmp_path).notes
    assert unlisted.startswith("2 frames")
    assert "colmap/sparse/0/images.txt" in poses
    assert "fused.ply" in cloud
    assert load(path).notes == (unlisted, cloud)


def test_a_search_stops_at_its_limits_and_at_a_loop_of_links(tmp_path, monkeypatch):
    write_ngp(CAPTURE, tmp_path)
    write_masks(CAPTURE, tmp_path, "a/b/x{name}")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert "Only 5 of the 10" in load(tmp_path).notes[0]
    for limit in ("FOLDERS", "FOLDER_DEPTH"):
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, 1)
            assert load(tmp_path).notes == ()


@pytest.mark.parametrize(
    "pattern",
    [
        *("images/{name}.mask.png", "images/{stem}.mask.PNG", "images/{stem}_mask.png"),
        *("masks/{name}.png", "Mask/{stem}.bmp", "masks_2/{name}.mask.png", "images/masks/{name}"),
    ],
)
@pytest.mark.parametrize(
    ("write", "capture"), [(write_colmap_text, NESTED), (write_ngp, NESTED), (write_llff, CAPTURE)]
)
def test_masks_are_found_where_programs_put_them(pattern, write, capture, tmp_path):
    write(capture, tmp_path)
    masks = write_masks(capture, tmp_path, pattern)
    scene = load(tmp_path)
    assert_is(scene, capture)
    np.testing.assert_array_equal([view.mask for view in views_of(scene)], masks)
    assert [note[:8] for note in scene.notes] == ["5 masks,"] * (write is not write_colmap_text)


def test_a_mask_that_could_be_of_two_views_is_of_neither(tmp_path):
    write_ngp(NESTED, tmp_path)
    write_masks(replace(first(1), names=["0.png"]), tmp_path, "masks/{name}")
    scene = load(tmp_path)
    assert all(view.mask is None for view in views_of(scene))
    assert "masks/0.png" in scene.notes[0]


def test_named_masks_are_found_beside_shrunken_images(tmp_path):
    path = write_nerfstudio(CAPTURE, tmp_path)
    edit_json(path, lambda top: top["frames"][1].update(mask_path="masks/v01.png"))
    shutil.rmtree(tmp_path / "images")
    write_images(SMALL, tmp_path / "images_2")
    masks = write_masks(SMALL, tmp_path, "masks_2/{name}")
    np.testing.assert_array_equal(load(tmp_path).train[0].mask, masks[1])


def test_a_damaged_mask_is_refused_by_name_and_takes_no_others_with_it(tmp_path):
    write_colmap_text(CAPTURE, tmp_path)
    write_masks(CAPTURE, tmp_path, "images/{name}.mask.png")
    file, rng, refused = tmp_path / "images/v01.png.mask.png", np.random.default_rng(0), 0
    whole = file.read_bytes()
    for _ in range(15):
        file.write_bytes(damaged_bytes(whole, rng))
        try:
            assert all(view.mask is not None for view in load(tmp_path).train)
        except NerfError as error:
            assert file.name in str(error)
            refused += 1
    assert refused > 5


def test_colmap_wins_over_llff_when_it_is_whole(tmp_path):
    llff = write_llff(CAPTURE, tmp_path)
    file = write_colmap_text(CAPTURE, tmp_path, ("SIMPLE_RADIAL", [9, 4, 3, 0.08]))
    scene = load(tmp_path)
    assert (scene.format, scene.train[0].camera.lens.k1, len(scene.points.colors)) == (
        "COLMAP",
        0.08,
        1,
    )
    assert ["poses_bounds.npy" in note for note in scene.notes] == [True]
    assert load(llff).format == "LLFF"
    whole = file.read_text()
    for end in np.random.default_rng(0).integers(len(whole) - 20, size=12):
        file.write_text(whole[:end])
        scene = load(tmp_path)
        assert_is(scene, CAPTURE)
        assert any("images.txt" in note for note in scene.notes)
    file.write_text(whole)
    llff.write_bytes(llff.read_bytes()[:200])
    assert load(tmp_path).format == "COLMAP"


@pytest.mark.parametrize("capture", [CAPTURE, NESTED])
@pytest.mark.parametrize(
    ("model", "photos"),
    [("distorted/sparse/1", "input"), ("sparse/0", "raw/my photos"), ("work/colmap/out", "rgb")],
)
def test_a_models_images_are_found_by_name(capture, model, photos, tmp_path):
    file = write_colmap_text(capture, tmp_path, model=model)
    (tmp_path / photos).parent.mkdir(exist_ok=True)
    (tmp_path / "images").rename(tmp_path / photos)
    write_images(replace(capture, images=SMALL.images), tmp_path / "a_small_copy")
    write_images(replace(capture, images=capture.images[::-1]), tmp_path / "normals")
    for source in (tmp_path, file)[: 1 if "work" in model else 2]:
        scene = load(source)
        assert_is(scene, capture)
        assert scene.notes == ()


@pytest.mark.parametrize("write", [write_colmap_text, write_ngp])
def test_images_may_be_shared_among_folders_but_not_be_in_doubt(write, tmp_path):
    write(CAPTURE, tmp_path)
    (tmp_path / "images").rename(tmp_path / "monday")
    (tmp_path / "tuesday").mkdir()
    (tmp_path / "monday/v04.png").rename(tmp_path / "tuesday/v04.png")
    assert_is(load(tmp_path), CAPTURE)
    shutil.copytree(tmp_path / "monday", tmp_path / "edited")
    with pytest.raises(NerfError, match=r"could be those in any of .*edited, .*monday"):
        load(tmp_path)


def test_another_scenes_images_are_never_taken(tmp_path):
    write_colmap_text(CAPTURE, tmp_path / "cat")
    (tmp_path / "cat/images").rename(tmp_path / "dog")
    with pytest.raises(NerfError, match="None of the 5 images"):
        load(tmp_path / "cat")


@pytest.mark.parametrize("seed", range(6))
def test_names_in_any_format_find_their_heic_files(seed, tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    rng, capture = np.random.default_rng(seed), Capture.make(3, 64, 48)
    [write_colmap_text, write_ngp, write_llff][seed % 3](capture, tmp_path / "scene")
    for name, image in zip(capture.names, capture.images, strict=True):
        file = tmp_path / "scene/images" / name
        file.unlink()
        file = file.with_suffix(rng.choice([".HEIC", ".heic", ".heif"]))
        exif = Image.Exif()
        exif[0x112] = [1, 6, 8][rng.integers(3)]  # the camera is for the pixels as stored
        heif = pillow_heif.from_bytes("RGB", capture.size, image.tobytes())
        heif.save(file, quality=-1, chroma=444, matrix_coefficients=0, exif=exif.tobytes())
    assert_is(load(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "scene")), capture)
    whole = file.read_bytes()
    for data in (whole[: rng.integers(len(whole) // 2)], rng.bytes(900)):
        file.write_bytes(data)
        with pytest.raises(NerfError, match=file.name):
            load(tmp_path / "scene")
