import shutil
from dataclasses import replace

import numpy as np
import pytest
from scene_files import Capture, assert_is, load, write_images, write_llff, write_npz

from nerf_utils import NerfError

CAPTURE = Capture.make()


def test_the_tiny_npz_trains_on_100_views_in_front_of_black(tmp_path):
    scene = load(write_npz(Capture.make(106), tmp_path))
    assert (len(scene.train), len(scene.val), len(scene.test)) == (100, 0, 6)
    assert scene.background == (0, 0, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": np.zeros((5, 6, 8))}, "'images' has shape"),
        ({"images": np.full((5, 6, 8, 3), 200.0)}, "not from 0 to 1"),
        ({"poses": np.zeros((4, 4, 4))}, "5 images, but 'poses'"),
        ({"focal": np.nan}, "focal length"),
    ],
)
def test_bad_arrays_are_named(change, message, tmp_path):
    path = write_npz(CAPTURE, tmp_path)
    with np.load(path) as arrays:
        np.savez(tmp_path / "bad.npz", **{**arrays, **change})
    with pytest.raises(NerfError, match=message):
        load(tmp_path / "bad.npz")


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "a.npz", images=np.array([Trap()]), poses=0, focal=0)
    np.save(tmp_path / "poses_bounds.npy", np.array([Trap()]))
    for name in ("a.npz", "poses_bounds.npy"):
        with pytest.raises(NerfError, match=name):
            load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_llff_rows_pair_with_names_in_plain_order(tmp_path):
    capture = replace(CAPTURE, names=["1.png", "10.PNG", "2.png", "B.png", "a.png"])
    assert_is(load(write_llff(capture, tmp_path)), capture)


def test_llff_with_more_images_than_poses_gives_both_counts(tmp_path):
    write_llff(replace(CAPTURE, poses=CAPTURE.poses[:4]), tmp_path)
    with pytest.raises(NerfError, match=r"4 poses, but .* 5 images"):
        load(tmp_path)


def test_an_empty_images_n_folder_is_neither_trusted_nor_filled(tmp_path):
    write_llff(Capture.make(width=16, height=12), tmp_path)
    (tmp_path / "images_4").mkdir()
    assert load(tmp_path, 4).train[0].image.shape == (3, 4, 4)
    assert not list((tmp_path / "images_4").iterdir())


def test_downscale_counts_from_the_full_size_when_only_copies_are_left(tmp_path):
    write_llff(Capture.make(width=32, height=24), tmp_path)
    shutil.rmtree(tmp_path / "images")
    write_images(CAPTURE, tmp_path / "images_4")
    for downscale in (None, 1, 2, 4):
        scene = load(tmp_path, downscale)
        assert_is(scene, CAPTURE)
        assert (scene.downscale, bool(scene.notes)) == (4, downscale == 2)
    assert load(tmp_path, 8).train[0].image.shape == (3, 4, 4)
