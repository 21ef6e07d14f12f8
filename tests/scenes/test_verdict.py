"""The verdict on captures whose faults are known, because they are made here."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter
from scene_files import load, look_at, views_of
from scipy.ndimage import gaussian_filter, map_coordinates, uniform_filter1d

from nerf_utils.capture.verdict import judge_coverage, measure, verdict
from nerf_utils.core.cameras import Camera
from nerf_utils.scenes.geometry.bounds import find_bounds
from nerf_utils.scenes.scene import View


@pytest.fixture(scope="module")
def room():
    return load("room")


def exposed(view, stops):
    gain = np.float32([2 ** (stops / 2.2)] * 3 + [1])
    return replace(view, image=(view.image * gain).round().clip(0, 255).astype(np.uint8))


def blurred(view, sigma):
    image = Image.fromarray(view.image).filter(ImageFilter.GaussianBlur(sigma))
    return replace(view, image=np.asarray(image))


def only(views, scene):
    return replace(scene, train=views, val=(), test=())


def named_as_blurred(text):
    found = re.search(r"Blurred, \d+ of \d+: (.*)\.", text)
    return set(found[1].split(", ")) if found else set()


def is_clean(text):
    return "No photo is clearly blurred" in text and "Steady" in text and "Not judged" not in text


@pytest.mark.parametrize("name", ["toy", "room"])
def test_a_clean_scene_raises_no_alarm(name):
    text = verdict(load(name))
    assert is_clean(text)
    assert "All 360 degrees around the subject" in text


@pytest.mark.parametrize("seed", range(2))
def test_exposure_is_found_in_stops_whatever_the_order(seed, room):
    rng = np.random.default_rng(seed)
    views, truth = rng.permutation(views_of(room)[:16]), rng.normal(0, 0.5, 16)
    views = list(map(exposed, views, truth))
    np.testing.assert_allclose(measure(views)[0], truth - truth.mean(), atol=0.12)
    said = re.search(r"Wanders by (\S+) stops, from (\S+) \(darkest\)", verdict(only(views, room)))
    assert float(said[1]) == pytest.approx(np.ptp(truth), abs=0.2)
    assert said[2] == views[truth.argmin()].name


def test_blurred_photos_are_named_even_in_a_row_and_dark_ones_are_not(room):
    views = views_of(room)[:16]
    views[0] = replace(views[0], image=uniform_filter1d(views[0].image, 9, axis=1))  # shaken
    views[2], views[3] = exposed(views[2], -2), blurred(views[3], 8)
    views[7:12] = [blurred(view, 2) for view in views[7:12]]
    expected = {views[i].name for i in (0, 3, 7, 8, 9, 10, 11)}
    assert named_as_blurred(verdict(only(views, room))) == expected


def test_ten_blurred_frames_with_every_other_one_dark(room):
    views = [exposed(blurred(v, 2), -(i % 2)) for i, v in enumerate(views_of(room)[:10])]
    text = verdict(only(views, room))
    assert "All or most of the photos are blurred" in text
    assert float(re.search(r"Wanders by (\S+)", text)[1]) == pytest.approx(1, abs=0.15)


def test_a_wall_that_turns_dark_and_then_plain_is_no_fault(room):
    noise = np.random.default_rng(0).normal(size=(2, 200, 1400))
    fine, soft = 0.7 * gaussian_filter(noise[0], 0.7), 9 * gaussian_filter(noise[1], 9)
    along = np.arange(1400)
    light = np.interp(along, [300, 700], [150, 50])
    wall = light * (1 + 0.6 * soft + 0.6 * fine * (along < 900))
    views = []
    for i in range(24):  # from 200 units away, a unit of the wall is a pixel
        camera = Camera(
            look_at((50 * i, -200, 0), (50 * i, 0, 0)), 200, 200, (200, 200), (100, 100)
        )
        grey = map_coordinates(wall, np.mgrid[:200, 50 * i : 50 * i + 200], order=0)
        image = np.dstack([grey] * 3 + [np.full_like(grey, 255)]).clip(0, 255).astype(np.uint8)
        views.append(View(f"{i:02}", camera, image))
    assert np.ptp(np.log2(measure(views)[2])) > 2  # alone, the plain part does look blurred
    assert is_clean(verdict(replace(only(views, room), bounds=find_bounds(views))))


def test_masked_pixels_and_mixed_sizes_are_no_fault(room):
    views = views_of(room)[:12]
    for i in (1, 5):
        mask = np.broadcast_to(np.arange(480) > 280, (360, 480))
        image = np.where(mask[..., None], views[i].image, exposed(views[i], -2).image)
        views[i] = replace(views[i], image=image, mask=mask)
    for i in range(0, 12, 2):
        image = np.asarray(Image.fromarray(views[i].image).reduce(3))
        views[i] = replace(views[i], image=image, camera=views[i].camera.resized(160, 120))
    assert is_clean(verdict(only(views, room)))


def test_what_cannot_be_compared_is_not_judged(room):
    views = views_of(room)
    for few in (views[:1], views[::24]):
        assert "Exposure:   Unknown" in verdict(only(few, room))
    assert is_clean(verdict(only(views[:2], room)))
    black = replace(views[3], image=views[3].image * np.uint8([0, 0, 0, 1]))
    assert verdict(only([black], room)).count("Unknown") == 2
    text = verdict(only([*views[:3], black], room))
    assert "Steady" in text
    assert text.endswith(f"with their neighbours: {black.name}.")


@pytest.mark.parametrize("size", [(1, 1), (2, 700), (7, 5)])
def test_pictures_too_small_to_judge(size, room):
    views = [
        View(v.name, v.camera.resized(*size), np.asarray(Image.fromarray(v.image).resize(size)))
        for v in views_of(room)[:3]
    ]
    assert "Exposure:   Unknown" in verdict(only(views, room))


def coverage_of(degrees, scene, outward=False):
    """Of cameras on a circle, each named by its angle."""
    views = []
    for angle in np.random.default_rng(0).permutation(degrees):
        eye = 4 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle)), 0.3])
        pose = look_at(eye, 2 * eye * [1, 1, 0.5] if outward else (0, 0, 0))
        camera = Camera(pose, 8, 8, (8, 8), (4, 4))
        views.append(View(str(angle), camera, scene.train[0].image[:8, :8]))
    return " ".join(judge_coverage(replace(scene, bounds=find_bounds(views)), views))


@pytest.mark.parametrize("arc", [80, 180, 310])
@pytest.mark.parametrize("outward", [False, True])
def test_an_arc_is_measured_and_its_gap_named(arc, outward, room):
    what = "of viewing directions" if outward else "around the subject"
    assert coverage_of(range(100, 101 + arc, 10), room, outward).startswith(
        f"{arc} degrees {what}, with a gap of {360 - arc} degrees between {100 + arc} and 100."
    )


def test_every_wide_gap_is_named_and_a_sweep_is_known_as_one(room):
    text = coverage_of([0, 20, 40, 140, 160, 180], room)
    assert "180 degrees between 180 and 0, 100 degrees between 40 and 140." in text
    assert "suits views from the front" in coverage_of([0, 5, 10, 15, 20], room)


@pytest.mark.slow
@pytest.mark.skipif("NERF_SCENES" not in os.environ, reason="needs the real scenes")
@pytest.mark.parametrize(
    ("name", "downscale", "soft", "exposure"),
    [
        ("fern", None, set(), "Steady"),
        ("can", 2, {"0068.jpg"}, "Steady"),
        ("fox_colmap", 2, set(), "Wanders"),
    ],
)
def test_real_captures_as_they_are_and_spoilt(name, downscale, soft, exposure):
    scene = load(Path(os.environ["NERF_SCENES"]) / name, downscale)
    text, views = verdict(scene), views_of(scene)
    assert named_as_blurred(text) == soft
    assert exposure in text

    truth = np.random.default_rng(0).normal(0, 0.5, len(views))
    spoilt = list(map(exposed, views, truth))
    assert np.std(measure(spoilt)[0] - measure(views)[0] - truth) < 0.15
    spoilt[1::9] = [blurred(view, 2) for view in spoilt[1::9]]
    assert named_as_blurred(verdict(only(spoilt, scene))) == soft | {v.name for v in views[1::9]}
