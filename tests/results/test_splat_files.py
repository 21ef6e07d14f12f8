"""A run of splats, as a picture and as a file. Its scene's frame is turned, scaled and far away."""

import numpy as np
import pytest
from obvious_splats import draw_file, read_splats

import nerf_utils as nu
from nerf_utils.cli import main


def test_the_file_alone_gives_the_runs_picture(splat_run, tmp_path):
    assert main(["export", str(splat_run.path), "splats", "--out", str(tmp_path / "a.ply")]) == 0
    numbered = {"f_dc": 3, "f_rest": 45, "scale": 3, "rot": 4}
    dc, rest, scale, rot = ([f"{k}_{i}" for i in range(n)] for k, n in numbered.items())
    names = [*"xyz", "nx", "ny", "nz", *dc, *rest, "opacity", *scale, *rot]
    assert list(read_splats(tmp_path / "a.ply")) == names
    for camera in splat_run.scene.cameras[::11]:
        wanted = draw_file(tmp_path / "a.ply", camera, splat_run.scene.background)
        assert np.std(wanted) > 0.1 and nu.psnr(splat_run.render(camera).rgb, wanted) > 55


@pytest.mark.filterwarnings("ignore:The box cuts")
def test_a_box_keeps_the_splats_whose_centres_are_in_it(splat_run, tmp_path):
    whole = read_splats(nu.export(splat_run, "splats", tmp_path / "a.ply"))
    box = (1000, -30, -100, 1100, -19, 100)
    inside = (whole["x"] > 1000) & (whole["y"] < -19) & (whole["y"] > -30)
    part = read_splats(nu.export(splat_run, "splats", tmp_path / "a.ply", box=box))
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
    with pytest.raises(nu.NerfError, match=r"splats has no density.*no mesh"):
        nu.export(splat_run, "mesh", tmp_path / "a.ply")
    with pytest.raises(nu.NerfError, match=r"splats has no density.*no field"):
        splat_run.field(np.zeros((2, 3)), [0, 0, 1])
    assert not list(tmp_path.iterdir())
