"""Files that we can't read, but can name."""

import pytest
from scene_files import (
    Capture,
    load,
    write_colmap_binary,
    write_images,
    write_llff,
    write_nerfstudio,
    write_npz,
)

from nerf_utils import NerfError

CAPTURE = Capture.make()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.mark.parametrize(
    ("name", "text", "program"),
    [
        ("cameras.xml", '<?xml version="1.0"?><document><chunk label="a">', "Metashape"),
        ("Poses.CSV", "#name,x,y,alt,heading,pitch,roll,f\n", "RealityScan"),
        ("MeshroomCache/cameras.sfm", "{}", "Meshroom"),
        ("sfm_data.json", '{"views": []}', "OpenMVG"),
        ("opensfm/reconstruction.json", "[]", "OpenSfM"),
        ("bundle.out", "# Bundle file v0.3\n", "Bundler"),
    ],
)
def test_another_programs_cameras_are_named(name, text, program, tmp_path):
    write_images(CAPTURE, tmp_path / "images")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(NerfError, match=f"from .*{program}.*COLMAP"):
            load(source)


def test_other_files_of_those_types_are_not_taken_for_cameras(tmp_path):
    (tmp_path / "notes.xml").write_text("<notes/>")
    (tmp_path / "costs.csv").write_text("item,price\n")
    with pytest.raises(NerfError, match=r"^\S+ is not a scene"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("write", "pattern"),
    [
        (write_nerfstudio, "*.png"),
        (write_nerfstudio, "*.json"),
        (write_colmap_binary, "*.bin"),
        (write_llff, "*.npy"),
        (write_npz, "*.npz"),
    ],
)
def test_pointers_of_git_lfs_are_named(write, pattern, tmp_path):
    write(CAPTURE, tmp_path)
    for file in tmp_path.rglob(pattern):
        file.write_text(POINTER)
    with pytest.raises(NerfError, match="git lfs pull"):
        load(tmp_path)
