"""The exported page in headless Chromium. It is skipped without one, unless it is required."""

import copy
import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps
from results.browsing import chromium, opened

import nerf_utils as nu
from nerf_utils.results.depth import color_depth, depth_range
from nerf_utils.results.paths import camera_path

SMALL = {"frames": 4, "width": 96, "height": 72}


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


SPY = """
    const gl = WebGL2RenderingContext.prototype, { viewport, scissor, drawArrays } = gl;
    window.widths = [];
    let pixels = 0, doneAt = 0;
    gl.viewport = function (...box) {
      widths.push(box[2]);
      pixels = box[2] * box[3];
      viewport.apply(this, box);
    };
    gl.scissor = function (...box) {
      pixels = box[2] * box[3];
      scissor.apply(this, box);
    };
    // Time is made up, so that the result is the same on any machine.
    let now = 0;
    const [tick, later] = [TICK, setTimeout];
    performance.now = () => now;
    gl.drawArrays = function (...all) {
      doneAt = now + pixels * COST;
      drawArrays.apply(this, all);
    };
    gl.clientWaitSync = function () {
      return now < doneAt ? this.TIMEOUT_EXPIRED : this.ALREADY_SIGNALED;
    };
    const queue = [];
    const after = (wait, call) => {
      queue.push([now + wait, call]);
      later(() => {
        const [due, first] = queue.sort((a, b) => a[0] - b[0]).shift();
        first((now = due));
      });
    };
    window.setTimeout = (call, wait = 0) => after(Math.max(wait, tick), call);
    window.requestAnimationFrame = (call) => after(1000 / 30, call);
"""


def widths_while_turning(browser, page, cost, tick):
    """On a screen of 30 Hz, whose timers take `tick` ms and whose card takes `cost` ms a pixel."""
    spy = SPY.replace("COST", str(cost)).replace("TICK", str(tick))
    with opened(browser, page, size=(200, 150), before=spy) as viewer:
        for _ in range(6):
            viewer.frame.evaluate("widths.length = 0")
            viewer.frame.keyboard.press("ArrowLeft")
            viewer.canvas()
        return viewer.frame.evaluate("widths")


@pytest.mark.slow
def test_a_slow_card_draws_fewer_pixels_while_moving_and_all_at_rest(browser, live_page):
    widths = widths_while_turning(browser, live_page, cost=0.004, tick=4)
    assert 80 < widths[0] < 130 and widths[-1] == 200  # 30 ms buy 100 x 75 pixels


@pytest.mark.slow
@pytest.mark.parametrize("tick", [4, 1000 / 30])
def test_at_30_hz_a_light_scene_keeps_its_full_size(browser, live_page, tick):
    assert widths_while_turning(browser, live_page, cost=0.0003, tick=tick) == [200]


@pytest.mark.parametrize(
    ("share", "reason"), [(0.5, "cut short"), (0.999, "cut short"), (1, "JavaScript is off")]
)
def test_a_page_that_cannot_start_shows_a_still_and_says_why(
    browser, grid_run, live_page, tmp_path, share, reason
):
    run, content = grid_run("object"), live_page.read_bytes()
    (tmp_path / "a.html").write_bytes(content[: int(share * len(content))])
    with browser.new_context(java_script_enabled=share < 1, offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "a.html").as_uri())
        assert reason in page.locator("#status").inner_text()
        assert not page.locator("button:visible").count()
        shot = Image.open(io.BytesIO(page.locator("#still").screenshot())).convert("RGB")
    [first] = camera_path(run.scene.cameras, run.scene.bounds, 1, 96, 72)
    assert nu.psnr(np.asarray(ImageOps.fit(shot, (96, 72))), run.render(first).rgb) > 22


def test_on_a_phone_each_button_fits_a_finger_and_nothing_overflows(browser, live_page):
    phone = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
    with browser.new_context(**phone) as context:
        page = context.new_page()
        page.goto(live_page.as_uri())
        for name in ("Crop", "Keyframe"):
            page.get_by_role("button", name=name).dispatch_event("click")
        boxes = [each.bounding_box() for each in page.locator("button, [role=slider]").all()]
        assert len(boxes) == 15 and min(min(box["width"], box["height"]) for box in boxes) >= 44
        assert max(box["x"] + box["width"] for box in boxes) <= 360
        assert max(box["y"] + box["height"] for box in boxes) <= 640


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
        viewer.drag(0, 30)
        assert frame_shown() == 3
        np.testing.assert_allclose(viewer.camera().world_from_camera, path[3].world_from_camera)
        assert viewer.frame.locator("button:visible").all_inner_texts() == ["Depth D", "Reset R"]

        viewer.scroll((70, 20), -400)
        viewer.drag(10, 6, button="right")
        assert viewer.camera().focal[0] > 1.5 * path[3].focal[0] and viewer.agreement(run) > 22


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
