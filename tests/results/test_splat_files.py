"""A run of splats, as a picture and as a file. Its scene's frame is turned, scaled and far away."""

import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest
from obvious_splats import draw_file, read_splats
from scipy.spatial.transform import Rotation
from scipy.special import expit

import nerf_utils as nu
from nerf_utils.cli import main


def test_the_file_alone_gives_the_runs_picture(splat_run, tmp_path):
    flags = ["--out", str(tmp_path / "a.ply"), "--frame", "scene"]
    assert main(["export", str(splat_run.path), "splats", *flags]) == 0
    numbered = {"f_dc": 3, "f_rest": 45, "scale": 3, "rot": 4}
    dc, rest, scale, rot = ([f"{k}_{i}" for i in range(n)] for k, n in numbered.items())
    names = [*"xyz", "nx", "ny", "nz", *dc, *rest, "opacity", *scale, *rot]
    assert list(read_splats(tmp_path / "a.ply")) == names
    for camera in splat_run.scene.cameras[::11]:
        wanted = draw_file(tmp_path / "a.ply", camera, splat_run.scene.background)
        assert np.std(wanted) > 0.1 and nu.psnr(splat_run.render(camera).rgb, wanted) > 55


def columns_of(path, start):
    return np.array([v for name, v in read_splats(path).items() if name.startswith(start)], float).T


def test_by_default_the_file_is_upright_and_centred_and_gives_the_same_picture(splat_run, tmp_path):
    upright = nu.export(splat_run, "splats", tmp_path / "upright.ply")
    in_scene = nu.export(splat_run, "splats", tmp_path / "scene.ply", frame="scene")
    after, before = (columns_of(path, ("x", "y", "z")) for path in (upright, in_scene))
    turn, miss = Rotation.align_vectors(after - after.mean(axis=0), before - before.mean(axis=0))
    bounds = splat_run.scene.bounds
    assert miss < 0.01 and np.linalg.norm(after.mean(axis=0)) < 0.2 * bounds.radius
    np.testing.assert_allclose(turn.apply(bounds.axes[:, 2].copy()), [0, -1, 0], atol=1e-4)

    move = np.eye(4)
    move[:3] = np.column_stack([turn.as_matrix(), np.mean(after - turn.apply(before), axis=0)])
    for camera in splat_run.scene.cameras[::11]:
        moved = replace(camera, world_from_camera=move @ camera.world_from_camera)
        wanted = draw_file(upright, moved, splat_run.scene.background)
        assert nu.psnr(splat_run.render(camera).rgb, wanted) > 55


def test_an_spz_holds_the_same_splats_with_y_up(splat_run, tmp_path):
    """It is read here by the layout that Niantic publishes. Its axes are right, up and back."""
    ply, spz = (nu.export(splat_run, "splats", tmp_path / name) for name in ("a.ply", "a.spz"))
    data = gzip.decompress(spz.read_bytes())
    magic, version, count, degree, bits = struct.unpack_from("<4sIIBB", data)
    assert (magic, version, degree) == (b"NGSP", 3, 3)
    parts = np.split(np.frombuffer(data[16:], "u1"), count * np.cumsum([9, 1, 3, 3, 4]))
    positions, alphas, _, scales, _, harmonics = (part.reshape(count, -1) for part in parts)

    fixed = positions.reshape(count, 3, 3) @ [1, 2**8, 2**16]
    positions = np.where(fixed < 2**23, fixed, fixed - 2**24) / 2**bits
    np.testing.assert_allclose(positions, columns_of(ply, tuple("xyz")) * [1, -1, -1], atol=2e-4)
    np.testing.assert_allclose(alphas / 255, expit(columns_of(ply, "opacity")), atol=0.003)
    np.testing.assert_allclose(scales / 16 - 10, columns_of(ply, "scale"), atol=0.04)
    linear = harmonics.reshape(count, 15, 3)[:, :3].swapaxes(1, 2) / 128 - 1  # of y, z and x
    wanted = columns_of(ply, "f_rest").reshape(count, 3, 15)[..., :3] * [-1, -1, 1]
    np.testing.assert_allclose(linear, wanted, atol=0.04)
    assert spz.stat().st_size < ply.stat().st_size / 5


@pytest.mark.filterwarnings("ignore:The box cuts")
def test_a_box_keeps_the_splats_whose_centres_are_in_it(splat_run, tmp_path):
    whole = read_splats(nu.export(splat_run, "splats", tmp_path / "a.ply", frame="scene"))
    box = (1000, -30, -100, 1100, -19, 100)
    inside = (whole["x"] > 1000) & (whole["y"] < -19) & (whole["y"] > -30)
    part = read_splats(nu.export(splat_run, "splats", tmp_path / "a.ply", box=box, frame="scene"))
    assert 0 < inside.mean() < 0.5
    np.testing.assert_equal(part, {name: column[inside] for name, column in whole.items()})
    with pytest.raises(nu.NerfError, match="no splats in that box"):
        nu.export(splat_run, "splats", tmp_path / "a.ply", box=(0, 0, 0, 1, 1, 1))
    np.testing.assert_equal(read_splats(tmp_path / "a.ply"), part)


def test_a_picture_is_the_same_in_parts(splat_run, monkeypatch):
    camera = splat_run.scene.cameras[1].resized(75, 50)
    whole = splat_run.render(camera)
    monkeypatch.setattr(splat_run.model.renderer, "side", 32)
    for found, wanted in zip(splat_run.render(camera), whole, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)
    distance = np.linalg.norm(camera.position - splat_run.scene.bounds.center)
    assert np.median(whole.depth[whole.opacity > 0.5]) == pytest.approx(distance, rel=0.15)


def test_what_a_method_lacks_is_refused_by_name(splat_run, ball, tmp_path):
    with pytest.raises(nu.NerfError, match="--preset splats"):
        nu.export(ball, "splats", tmp_path / "a.ply")
    with pytest.raises(nu.NerfError, match=r"splats has no density.*no threshold"):
        nu.export(splat_run, "mesh", tmp_path / "a.ply", threshold=1, resolution=8)
    with pytest.raises(nu.NerfError, match=r"splats has no density.*no field"):
        splat_run.field(np.zeros((2, 3)), [0, 0, 1])
    assert not list(tmp_path.iterdir())
