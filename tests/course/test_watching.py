import base64
import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.course.display.watching import loss_curves


@pytest.fixture
def watch(monkeypatch):
    """Reports to a Watcher four times a second. A preview takes `cost` seconds."""

    def watch(scene, seconds, cost):
        clock, cameras, shown = [0.0], [], []
        output = SimpleNamespace(update=lambda data, raw: shown.append(data))
        monkeypatch.setattr("IPython.display.display", lambda *_, **__: output)
        fake_time = SimpleNamespace(monotonic=lambda: clock[0])
        monkeypatch.setattr("nerf_utils.course.display.watching.time", fake_time)

        def render(camera):
            cameras.append(camera)
            clock[0] += cost
            return nu.Rendered(np.full((camera.height, camera.width, 3), [1.0, 0, 1]), None, None)

        watcher, step, share = course.Watcher(scene), 0, 0
        while share < 1:
            steps, share = np.arange(1, step + 1), min(clock[0] / seconds, 1)
            history = {"step": steps, "loss": 1 / steps, "psnr": 10 * np.log10(steps)}
            watcher(nu.Progress(step, clock[0], share, "1 CPU device", 64, history, render))
            clock[0], step = clock[0] + 0.25, step + 1
        return cameras, shown

    return watch


def test_it_shows_the_device_a_bar_and_the_last_picture(watch, tiny_scene, capsys):
    cameras, shown = watch(tiny_scene, seconds=3, cost=0)
    greeting, *bars = capsys.readouterr().out.split("\r")
    assert "1 CPU device" in greeting
    assert [bar.split()[0] for bar in bars] == ["0%", "67%", "100%"]
    assert shown[-1]["text/plain"].startswith("step 12,")
    picture = Image.open(io.BytesIO(base64.b64decode(shown[-1]["image/png"]))).convert("RGB")
    assert (np.asarray(picture) == [255, 0, 255]).all(axis=-1).mean() > 0.1
    assert np.array_equal(cameras[0].position, tiny_scene.val[0].camera.position)


def test_slow_previews_come_seldom_and_never_of_a_test_view(watch, tiny_scene):
    cameras, _ = watch(replace(tiny_scene, val=()), seconds=200, cost=5)
    assert len(cameras) == 4  # the first, the next soon after it, one 100 s later, and the last
    assert np.array_equal(cameras[0].position, tiny_scene.train[0].camera.position)


@pytest.mark.parametrize("count", [1, 149, 3000])
def test_the_curve_keeps_a_straight_line_straight(count):
    steps = np.arange(1, count + 1)
    history = dict.fromkeys(["step", "seconds", "loss", "psnr", "color"], steps)
    curves = loss_curves(history | {"entropy": 3.0 * steps})
    assert list(curves) == ["color", "entropy"]
    xs, ys = curves["entropy"]
    assert len(xs) == min(count, 150)
    np.testing.assert_allclose(ys, 3 * np.array(xs))
