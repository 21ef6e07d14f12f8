import zipfile

import pytest
from scene_files import Capture, assert_is, load, write_ngp

from nerf_utils import NerfError
from nerf_utils.scenes.readers import limits
from nerf_utils.scenes.readers.archives import unpack


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "..\\out.txt", "{}/out.txt"])
def test_a_member_cannot_leave_the_target(name, tmp_path):
    archive = pack(tmp_path / "a.zip", {name.format(tmp_path): "x"})
    with pytest.raises(NerfError, match="outside the archive"):
        unpack(archive, tmp_path / "target")
    assert list(tmp_path.rglob("out.txt")) == []


def test_an_archive_that_swells_is_refused_before_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SWELLING_FROM_BYTES", 1000)
    archive = pack(tmp_path / "a.zip", {"a.png": bytes(1_000_000)})
    with pytest.raises(NerfError, match="1,000,000 bytes when unpacked"):
        unpack(archive, tmp_path / "target")
    assert not (tmp_path / "target").exists()


def test_members_with_backslashes(tmp_path):
    capture, folder = Capture.make(), tmp_path / "scene"
    write_ngp(capture, folder)
    files = {"\\".join(p.relative_to(tmp_path).parts): p.read_bytes() for p in folder.rglob("*.*")}
    assert_is(load(pack(tmp_path / "a.zip", files)), capture)


def test_utf8_names_that_macos_does_not_flag(tmp_path):
    archive = pack(tmp_path / "a.zip", {"cafXX.png": "x"})
    archive.write_bytes(archive.read_bytes().replace(b"XX", "é".encode()))
    unpack(archive, tmp_path / "target")
    assert (tmp_path / "target" / "café.png").read_text() == "x"


def test_errors_name_the_zip_and_not_a_temporary_folder(tmp_path):
    with pytest.raises(NerfError, match=r"a\.zip.transforms\.json is not valid JSON"):
        load(pack(tmp_path / "a.zip", {"transforms.json": "{"}))
