"""The page's controls, by mouse and by touch, for grids and splats, objects and captures."""

import json
from functools import cache
from itertools import product

import numpy as np
import pytest
from PIL import Image
from results.browsing import Viewer, opened

import nerf_utils as nu

pytestmark = pytest.mark.slow
SIZE = (160, 120)
MIDDLE = np.array(SIZE) / 2


class Mouse:
    def __init__(self, viewer):
        self.viewer = viewer

    def drag(self, start, moved):
        self.viewer.drag(*moved, start=start)

    def pan(self, moved):
        self.viewer.drag(*moved, button="right")

    def zoom(self, place):
        self.viewer.scroll(place, -np.log(2) / 0.0015)

    def pick(self, place):
        self.viewer.stage.page.mouse.dblclick(*self.viewer.at(*place))

    def press(self, name):
        self.viewer.frame.get_by_role("button", name=name).click()


class Fingers(Mouse):
    def drag(self, start, moved):
        self.viewer.touch([start], [np.add(start, moved)])

    def pan(self, moved):
        fingers = MIDDLE + np.array([[-30, 0], [30, 0]])
        self.viewer.touch(*(fingers + np.multiply(moved, share) for share in (0, 0.5, 1)))

    def zoom(self, place):
        self.viewer.touch(*(place + np.array([[-x, 0], [x, 0]]) for x in (16, 24, 32)))

    def pick(self, place):
        self.viewer.double_tap(place)

    def press(self, name):
        self.viewer.frame.get_by_role("button", name=name).tap()


@pytest.fixture(scope="module")
def page_of(tmp_path_factory):
    return cache(
        lambda run: nu.export(
            run, "html", tmp_path_factory.mktemp("page") / "a.html", frames=1, width=32
        )
    )


def surface_at(run, camera, place):
    (x, y), seen = np.array(place, int), run.render(camera)
    return camera.position + seen.depth[y, x] * np.asarray(camera.rays().directions)[y, x]


def angle(a, b):
    return np.arccos(np.clip(a.world_from_camera[:3, 2] @ b.world_from_camera[:3, 2], -1, 1))


def turning(run, viewer, hand, first):
    hand.drag(MIDDLE, (20, 0))
    turned = viewer.camera()
    assert (turned.position - first.position) @ first.world_from_camera[:3, 0] < 0
    hand.press("Reset")
    hand.zoom(MIDDLE)
    zoomed = viewer.camera()
    hand.drag(MIDDLE, (20, 0))
    assert angle(viewer.camera(), zoomed) == pytest.approx(angle(turned, first) / 2, rel=0.15)


def panning(run, viewer, hand, first):
    middle = run.scene.bounds.center
    for way in ((20, -16), (-20, 16)):  # one way, the finger that is handled first trails the other
        hand.press("Reset")
        hand.pan(way)
        moved = viewer.camera().project(middle) - first.project(middle)
        np.testing.assert_allclose(moved, way, atol=4)
        assert viewer.camera().focal == pytest.approx(first.focal)


def zooming(run, viewer, hand, first):
    place = MIDDLE + np.array([24, -14])
    away = np.linalg.norm(first.position - run.scene.bounds.center)
    point = (
        first.position + away * np.asarray(first.rays().directions)[int(place[1]), int(place[0])]
    )
    hand.zoom(place)
    assert viewer.camera().focal[0] == pytest.approx(2 * first.focal[0], rel=0.01)
    np.testing.assert_allclose(viewer.camera().project(point), place, atol=2.5)
    assert (viewer.camera().width, viewer.camera().height) == SIZE and viewer.agreement(run) > 33


def picking(run, viewer, hand, first):
    y, x = np.nonzero(run.render(first).opacity > 0.97)
    chosen = np.argmin(np.abs(np.hypot(x - MIDDLE[0], y - MIDDLE[1]) - 14))
    point = surface_at(run, first, (x[chosen], y[chosen]))
    hand.pick((x[chosen] + 0.5, y[chosen] + 0.5))
    np.testing.assert_allclose(viewer.camera().project(point), MIDDLE, atol=1)
    hand.drag(MIDDLE, (25, 0))  # only the pivot stays in the middle
    assert angle(viewer.camera(), first) > 0.3
    np.testing.assert_allclose(viewer.camera().project(point), MIDDLE, atol=2.5)


def stepping(run, viewer, hand, first):
    for name, index in (
        ("Next photo", 0),
        ("Next photo", 1),
        ("Previous photo", 0),
        ("Previous photo", -1),
    ):
        hand.press(name)
        np.testing.assert_allclose(viewer.camera().position, run.cameras[index].position)
        assert angle(viewer.camera(), run.cameras[index]) < 1e-6
    assert viewer.frame.locator("#photo").inner_text() == "24 of 24"
    hand.drag(MIDDLE, (20, 0))
    assert viewer.frame.locator("#photo").inner_text() == "Photos"


def cropping(run, viewer, hand, first):
    def box():
        command, numbers = viewer.frame.locator("#flag").input_value().split(" --box ")
        assert command == "nerf-utils export RUN html"
        return np.array(numbers.split(), float)

    def handles():
        boxes = [each.bounding_box() for each in viewer.frame.get_by_role("slider").all()]
        return np.array([[each["x"] + 22, each["y"] + 22] for each in boxes]) - viewer.at(0, 0)

    hand.press("Crop")
    before, places = box(), handles()
    on_top = [
        np.hypot(*(places[side + 1 :] - places[side]).T).min(initial=99) > 23 for side in range(6)
    ]
    side = np.argmax(on_top * np.hypot(*(places - MIDDLE).T))  # one that a finger can reach
    for _ in range(2):
        hand.drag(handles()[side], 0.8 * (MIDDLE - places[side]))
    change = (box() - before) * np.repeat([1, -1], 3)
    assert change[side] > 0 and np.count_nonzero(change) == 1
    np.testing.assert_array_equal(viewer.camera().world_from_camera, first.world_from_camera)
    cropped = run.cropped(box()).render(first).rgb
    assert nu.psnr(viewer.canvas(), cropped) > 33 > nu.psnr(viewer.canvas(), run.render(first).rgb)
    hand.press("Copy")
    viewer.frame.get_by_role("button", name="Copied").wait_for()
    copied = viewer.frame.evaluate("navigator.clipboard.readText()")
    assert copied == viewer.frame.locator("#flag").input_value()
    viewer.frame.keyboard.press("r")
    assert viewer.frame.locator("#flag").is_hidden()
    hand.press("Crop")
    np.testing.assert_array_equal(box(), before)


def filming(run, viewer, hand, first):
    hand.press("Keyframe")
    hand.drag(MIDDLE, (20, 0))
    hand.zoom(MIDDLE)
    hand.press("Keyframe")
    with viewer.frame.expect_download() as download:
        hand.press("Save path")
    assert download.value.suggested_filename == "cameras.json"
    download.value.save_as(file := run.path / "cameras.json")
    path = json.loads(file.read_bytes())
    poses = np.array([frame["transform_matrix"] for frame in path["frames"]])
    np.testing.assert_allclose(poses[0], first.world_from_camera, atol=1e-6)
    steps = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=-1)
    assert len(poses) == 51 and steps.max() < 1.5 * steps.mean()
    file.write_text(json.dumps(path | {"frames": path["frames"][-1:]}))
    frames = nu.export(run, "video", run.path / "frames", cameras=file, width=SIZE[0])
    assert nu.psnr(np.asarray(Image.open(frames / "00000.png")), viewer.picture()) > 33
    hand.press("Clear")
    assert viewer.frame.get_by_role("button", name="Save path").is_hidden()


def seeing_depth(run, viewer, hand, first):
    color = viewer.picture()
    hand.press("Depth")
    assert nu.psnr(viewer.picture(), color) < 15
    hand.press("Depth")


def cases():
    """A grid is slow without a graphics card, so `make test` gives it one scene and one hand."""
    for case in product(["grid", "splats"], ["object", "surround"], [Mouse, Fingers]):
        is_spare = case[0] == "grid" and case != ("grid", "object", Mouse)
        yield pytest.param(*case, marks=[pytest.mark.long] * is_spare)


@pytest.mark.parametrize(("method", "kind", "using"), list(cases()))
def test_each_control(browser, grid_run, splats_in, page_of, method, kind, using):
    run = {"grid": grid_run, "splats": splats_in}[method](kind)
    options = {"has_touch": using is Fingers, "permissions": ["clipboard-read", "clipboard-write"]}
    with opened(browser, page_of(run), SIZE, **options) as viewer:
        hand, first, picture = using(viewer), viewer.camera(), viewer.picture()
        for trial in (
            turning,
            panning,
            zooming,
            picking,
            stepping,
            cropping,
            filming,
            seeing_depth,
        ):
            trial(run, viewer, hand, first)
            hand.press("Reset")
        np.testing.assert_array_equal(viewer.picture(), picture)


def test_keys_and_shift(browser, splat_run, page_of):
    with opened(browser, page_of(splat_run), SIZE) as viewer:
        keyboard, first, middle = (
            viewer.frame.keyboard,
            viewer.camera(),
            splat_run.scene.bounds.center,
        )

        def after(key):
            keyboard.press("r")
            keyboard.press(key)
            return viewer.camera()

        def moved_by(key):
            return (after(key).position - first.position) @ first.world_from_camera[:3, :3]

        # The scene follows the key, so the camera goes the other way.
        assert moved_by("ArrowRight")[0] < 0 < moved_by("ArrowLeft")[0]
        assert moved_by("ArrowUp")[1] < 0 < moved_by("ArrowDown")[1]
        assert after("-").focal < first.focal < after("+").focal
        np.testing.assert_allclose(after("Shift+ArrowDown").project(middle), (80, 65), atol=0.01)
        np.testing.assert_allclose(after("n").position, splat_run.cameras[0].position)
        np.testing.assert_allclose(after("p").position, splat_run.cameras[-1].position)
        after("k")
        assert viewer.frame.get_by_role("button", name="Save path").is_disabled()
        after("c")
        handle = viewer.frame.get_by_role("slider", name="Highest z")
        before = float(handle.get_attribute("aria-valuenow"))
        handle.press("ArrowLeft")
        assert float(handle.get_attribute("aria-valuenow")) < before
        after("c")
        keyboard.down("Shift")
        viewer.drag(-12, 7)
        np.testing.assert_allclose(viewer.camera().project(middle), (68, 67), atol=0.01)


@pytest.mark.parametrize(
    ("kind", "using", "size"),
    [("forward", Mouse, SIZE), ("surround", Mouse, SIZE), ("surround", Fingers, (120, 200))],
)
def test_no_gesture_leaves_the_photos_of_a_capture(browser, splats_in, page_of, kind, using, size):
    """A camera is out of the fog if a photo was taken near it, and in about its direction."""
    run, rng = splats_in(kind), np.random.default_rng(0)
    photos = run.scene.bounds.poses(run.cameras)
    with opened(browser, page_of(run), size, has_touch=using is Fingers) as viewer:
        hand, poses = using(viewer), []
        gestures = (
            lambda: hand.pick(rng.uniform(0.05, 0.95, 2) * size),
            lambda: hand.drag(np.divide(size, 2), rng.uniform(-55, 55, 2)),
            lambda: hand.pan(rng.uniform(-28, 28, 2)),
            lambda: hand.drag(np.divide(size, 2), rng.uniform(-55, 55, 2)),
        )
        for gesture in gestures * 5:
            gesture()
            poses.append(run.scene.bounds.to_unit(viewer.camera()).world_from_camera)
    places, backs = np.array(poses)[:, :3, 3], np.array(poses)[:, :3, 2]
    apart = np.linalg.norm(places[:, None] - photos[:, :3, 3], axis=-1)
    # Around a subject, the photos are 3.5 from it and 40 degrees apart, and the gaps are bridged.
    assert np.ptp(places, axis=0).max() > 0.3
    assert apart.min(axis=1).max() < {"forward": 0.5, "surround": 1.7}[kind]
    assert np.sum(backs * photos[apart.argmin(axis=1), :3, 2], axis=-1).min() > np.cos(0.75)


@pytest.mark.parametrize("window", [(390, 740), (740, 340), (1280, 720)])
def test_a_capture_fills_a_window_of_any_shape_with_what_photos_saw(
    browser, splats_in, page_of, window
):
    run = splats_in("forward")
    photo = run.cameras[0]
    viewport = dict(zip(("width", "height"), window, strict=True))
    with browser.new_context(viewport=viewport, has_touch=window[0] < 1000) as context:
        page = context.new_page()
        page.goto(page_of(run).as_uri())
        camera = Viewer(page).camera()
    extent = np.array([camera.width, camera.height]) / camera.focal
    assert (extent < 1.01 * np.array([photo.width, photo.height]) / photo.focal).all()
    assert min(camera.width, camera.height) > 0.8 * min(window)


def test_keyframes_can_be_saved_after_webgl_is_lost(browser, splat_run, page_of):
    with opened(browser, page_of(splat_run), SIZE) as viewer:
        for key in ("k", "ArrowLeft", "k"):
            viewer.frame.keyboard.press(key)
        viewer.frame.evaluate(
            "document.querySelector('canvas').getContext('webgl2')"
            ".getExtension('WEBGL_lose_context').loseContext()"
        )
        viewer.frame.wait_for_selector("body.turntable")
        with viewer.frame.expect_download() as download:
            viewer.frame.get_by_role("button", name="Save path").click()
        assert len(json.loads(download.value.path().read_bytes())["frames"]) == 51
