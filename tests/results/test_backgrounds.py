"""`background`: the same picture in front of another colour, or of none."""

import numpy as np
import pytest
from PIL import Image
from results.browsing import opened

import nerf_utils as nu
from nerf_utils.runs.run import with_scene

SMALL = {"frames": 2, "width": 32}


def first_frame(run, folder, **options):
    with Image.open(nu.export(run, "video", folder, **SMALL, **options) / "00000.png") as frame:
        return np.asarray(frame) / 255


@pytest.mark.parametrize("depth", [False, True])
def test_a_transparent_frame_on_a_colour_is_the_frame_of_that_colour(splat_run, tmp_path, depth):
    clear = first_frame(splat_run, tmp_path / "a", background="transparent", depth=depth)
    on_orange = first_frame(splat_run, tmp_path / "b", background="#ff8000", depth=depth)
    rgb, alpha = clear[..., :3], clear[..., 3:]
    assert (alpha.min(), alpha.max()) == (0, 1) and np.mean((alpha > 0) & (alpha < 1)) > 0.1
    assert nu.psnr(alpha * rgb + (1 - alpha) * [1, 128 / 255, 0], on_orange) > 40


def test_a_gif_and_a_webm_keep_the_transparency(splat_run, tmp_path):
    options = SMALL | {"background": "transparent"}
    alpha = first_frame(splat_run, tmp_path / "frames", background="transparent")[..., 3]
    with Image.open(nu.export(splat_run, "video", tmp_path / "a.gif", **options)) as gif:
        np.testing.assert_array_equal(np.asarray(gif.convert("RGBA"))[..., 3] > 0, alpha > 0.5)

    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    path = nu.export(splat_run, "video", tmp_path / "a.webm", **options)
    decoder = ["-c:v", "libvpx-vp9"]  # ffmpeg's own drops the alpha
    _, first, _ = ffmpeg.read_frames(path, "rgba", input_params=decoder, bits_per_pixel=32)
    assert np.abs(np.frombuffer(first, "u1")[3::4] / 255 - alpha.ravel()).mean() < 0.02


@pytest.mark.parametrize("method", ["grid", "splats"])
def test_a_transparent_page_shows_what_is_behind_it(browser, grid_run, splats_in, tmp_path, method):
    run = {"grid": grid_run, "splats": splats_in}[method]("object")
    path = nu.export(run, "html", tmp_path / "a.html", background="transparent", **SMALL)
    with opened(browser, path) as viewer:
        viewer.frame.evaluate("document.documentElement.style.background = 'lime'")
        assert viewer.agreement(with_scene(run, background=(0, 1, 0))) > 35


@pytest.mark.parametrize(
    ("name", "background", "said"),
    [
        ("a.mp4", "transparent", "MP4 can't be transparent"),
        ("a.gif", "gren", "must be a colour"),
        ("a.gif", "#ff000080", "must be a colour"),
        ("a.html", "red; }</style>", "must be a colour"),
    ],
)
def test_what_cannot_be_done_is_refused(splat_run, tmp_path, name, background, said):
    kind = "html" if name == "a.html" else "video"
    with pytest.raises(nu.NerfError, match=said):
        nu.export(splat_run, kind, tmp_path / name, background=background)
    assert not list(tmp_path.iterdir())
