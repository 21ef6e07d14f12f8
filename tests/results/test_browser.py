"""The exported page in headless Chromium. It is skipped without one, unless it is required."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from results.browsing import chromium, opened

import nerf_utils as nu
from nerf_utils.results.depth import color_depth, depth_range
from nerf_utils.results.paths import camera_path

SMALL = {"frames": 4, "width": 96, "height": 72}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def live_page(grid_run, tmp_path_factory):
    return nu.export(
        grid_run("object"), "html", tmp_path_factory.mktemp("live") / "a.html", **SMALL
    )


@pytest.mark.parametrize(
    "kind",
    ["object", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("forward", "surround"))],
)
def test_the_page_draws_what_python_renders(browser, grid_run, tmp_path, kind):
    run = grid_run(kind)
    with opened(browser, nu.export(run, "html", tmp_path / "a.html", **SMALL)) as viewer:
        assert "live" in viewer.status
        assert viewer.agreement(run) > 35
        first = viewer.picture()
        viewer.drag(25, 8)
        assert nu.psnr(viewer.picture(), first) < 25
        assert viewer.agreement(run) > 35

        viewer.frame.get_by_role("button", name="Depth").click()
        near, far = depth_range(run, camera_path(run.scene.cameras, run.scene.bounds, 4, 96, 72))
        assert viewer.agreement(run, partial(color_depth, near=near, far=far)) > 30


def test_the_page_draws_the_splats_that_python_renders(browser, splat_run, tmp_path):
    with opened(browser, nu.export(splat_run, "html", tmp_path / "a.html", **SMALL)) as viewer:
        assert "splats, rendered live" in viewer.status
        assert viewer.agreement(splat_run) > 38
        first = viewer.picture()
        viewer.drag(25, 8)
        viewer.frame.keyboard.press("+")
        assert nu.psnr(viewer.picture(), first) < 25
        assert viewer.agreement(splat_run) > 38

        viewer.frame.get_by_role("button", name="Depth").click()
        path = camera_path(splat_run.scene.cameras, splat_run.scene.bounds, 4, 96, 72)
        near, far = depth_range(splat_run, path)
        # The page blends each splat's colour of depth, where Python colours the blended depth.
        right, shifted = (partial(color_depth, near=near * k, far=far * k) for k in (1, 1.1))
        assert viewer.agreement(splat_run, right) > max(21, viewer.agreement(splat_run, shifted))


@pytest.mark.slow
def test_keys_wheel_pinch_and_reset(browser, grid_run, live_page):
    with opened(browser, live_page, has_touch=True) as viewer:
        page, first, start = viewer.frame, viewer.picture(), viewer.camera()

        def after(action):
            page.keyboard.press("r")
            action()
            viewer.picture()
            return viewer.camera()

        def moved_by(key):
            camera = after(lambda: page.keyboard.press(key))
            return (camera.position - start.position) @ start.world_from_camera[:3, :3]

        def scroll():
            viewer.stage.hover()
            page.mouse.wheel(0, -200)
            page.wait_for_function(f"() => currentCamera().focal[0] > {1.01 * start.focal[0]}")

        def pinch():
            send = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
            for kind, apart in (("touchStart", 15), ("touchMove", 40)):
                fingers = [{"x": 48 + side * apart, "y": 36} for side in (-1, 1)]
                send({"type": kind, "touchPoints": fingers})
            send({"type": "touchEnd", "touchPoints": []})

        # The scene follows the key, so the camera goes the other way.
        assert moved_by("ArrowRight")[0] < 0 < moved_by("ArrowLeft")[0]
        assert moved_by("ArrowUp")[1] < 0 < moved_by("ArrowDown")[1]
        assert after(lambda: page.keyboard.press("-")).focal < start.focal
        assert after(lambda: page.keyboard.press("+")).focal > start.focal
        assert after(scroll).focal > start.focal
        assert after(pinch).focal[0] == pytest.approx(start.focal[0] * 40 / 15)
        assert viewer.agreement(grid_run("object")) > 35

        viewer.drag(20, 0)
        page.get_by_role("button", name="Reset").click()
        np.testing.assert_array_equal(viewer.picture(), first)


@pytest.mark.slow
def test_it_draws_fewer_pixels_while_moving_and_all_of_them_at_rest(browser, grid_run, live_page):
    spy = """
        const { viewport } = WebGL2RenderingContext.prototype;
        window.widths = [];
        WebGL2RenderingContext.prototype.viewport = function (...box) {
          widths.push(box[2]);
          viewport.apply(this, box);
        };
        let now = 0;
        performance.now = () => (now += 50);  // a slow graphics card, on any machine
    """
    with opened(browser, live_page, size=(240, 180), before=spy) as viewer:
        viewer.picture()
        viewer.frame.evaluate("widths.length = 0")
        viewer.drag(30, 0)
        assert viewer.agreement(grid_run("object")) > 35
        widths = viewer.frame.evaluate("widths")
        assert widths[0] < 180 and widths[-1] == 240


def test_without_webgl2_it_says_so_and_turns_through_frames(browser, grid_run, live_page):
    run = grid_run("object")
    path = camera_path(run.scene.cameras, run.scene.bounds, *SMALL.values())
    frames = [run.render(camera).rgb for camera in path]

    def frame_shown():
        return np.argmax([nu.psnr(viewer.picture(), frame) for frame in frames])

    no_webgl = "HTMLCanvasElement.prototype.getContext = () => null"
    with opened(browser, live_page, before=no_webgl) as viewer:
        assert "turntable" in viewer.status and "no WebGL2" in viewer.status
        assert frame_shown() == 0
        viewer.drag(-18, 0)
        assert frame_shown() == 1
        viewer.drag(36, 0)
        assert frame_shown() == 3


@pytest.mark.slow
def test_a_lost_context_falls_back_to_the_turntable(browser, live_page):
    with opened(browser, live_page) as viewer:
        first = viewer.picture()
        gl = "document.querySelector('canvas').getContext('webgl2')"
        viewer.frame.evaluate(f"{gl}.getExtension('WEBGL_lose_context').loseContext()")
        viewer.frame.get_by_text("stopped WebGL2").wait_for()
        assert nu.psnr(viewer.picture(), first) > 22  # the same view, as a small JPEG


def test_an_own_field_gets_a_turntable_and_a_name_stays_text(browser, ball, tmp_path):
    name = "</script><!--<script><img src=x onerror=alert(1)> $data ${data} \\ \u2028 é &amp;"
    run = copy.copy(ball)
    run.scene = replace(ball.scene, name=name)
    with opened(browser, nu.export(run, "html", tmp_path / "a.html", **SMALL)) as viewer:
        assert "turntable" in viewer.status and "grid presets" in viewer.status
        assert viewer.frame.locator("h1").text_content() == f"{name}, after 7 steps"
        assert viewer.frame.locator("img").count() == 1
        assert viewer.picture()[0, 0].min() > 250
        viewer.frame.keyboard.press("d")
        assert viewer.picture()[0, 0].max() < 5


@pytest.mark.parametrize(
    ("required", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)]
)
def test_a_missing_browser_skips_unless_it_is_required(monkeypatch, required, outcome):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("NERF_REQUIRE_BROWSER", required)
    either = pytest.skip.Exception, pytest.fail.Exception
    with pytest.raises(either, match="chromium") as raised, chromium():
        pass
    assert raised.type is outcome
