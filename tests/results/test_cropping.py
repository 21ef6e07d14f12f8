"""One box for every export, and the box that a mesh gets by itself."""

import warnings
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import trimesh
from PIL import Image
from results import balls
from results.browsing import opened
from results.conftest import scene_of_kind
from results.test_page import exported

import nerf_utils as nu
from nerf_utils.errors import NerfWarning
from nerf_utils.results.silhouettes import closed
from nerf_utils.results.subject import find_subject
from nerf_utils.scenes.geometry.poses import unit
from nerf_utils.scenes.geometry.spaces import SPACES

DENSITY = 0.3


class Fog(nn.Module):
    @nn.compact
    def __call__(self, points, directions):
        gain = self.param("gain", nn.initializers.ones, ())
        return gain * jnp.full(points.shape[:-1], DENSITY), jnp.zeros_like(points)


def chords(camera, box):
    """The length of each ray inside a box, by counting points."""
    origins, directions = (np.asarray(part, float)[..., None, :] for part in camera.rays())
    points = origins + np.arange(0, 60, 0.01)[:, None] * directions
    return 0.01 * ((points > box[:3]) & (points < box[3:])).all(axis=-1).sum(axis=-1)


def box_around(bounds, middle, half):
    middle = bounds.from_unit(np.array(middle))
    return np.r_[middle - half * bounds.radius, middle + half * bounds.radius]


@pytest.mark.parametrize("kind", SPACES)
def test_a_span_is_cut_to_the_part_of_the_ray_in_the_box(odd_scene, kind):
    scene = scene_of_kind(odd_scene, kind)
    box = box_around(scene.bounds, (0, 0, -2.5 * (kind == "forward")), 0.33)
    space, camera = scene.bounds.cropped(box), scene.train[7].camera.resized(24, 24)
    span = space.span(space.to_unit(camera).rays())
    lengths = space.distance(span, span.start + span.length) - space.distance(span, span.start)
    assert 0 < np.mean(lengths > 0) < 1
    np.testing.assert_allclose(lengths * space.radius, chords(camera, box), atol=0.02)


def test_a_box_of_fog_is_as_opaque_as_its_chords_say(write_run, odd_scene):
    run, camera = write_run(odd_scene, Fog()), odd_scene.train[3].camera.resized(24, 24)
    box = box_around(odd_scene.bounds, (0.1, 0, 0), 0.4)
    truth = 1 - np.exp(-DENSITY * chords(camera, box) / odd_scene.bounds.radius)
    np.testing.assert_allclose(run.cropped(box).render(camera).opacity, truth, atol=0.005)
    assert run.render(camera).opacity.mean() > 2 * truth.mean()


@pytest.mark.filterwarnings("ignore::nerf_utils.errors.NerfWarning")
@pytest.mark.parametrize(
    ("method", "kind"),
    [
        pytest.param("grid", "forward", marks=pytest.mark.long),
        ("grid", "surround"),
        ("splats", "object"),
    ],
)
def test_the_video_and_the_page_show_the_background_outside_the_box(
    browser, grid_run, splats_in, tmp_path, method, kind
):
    run = {"grid": grid_run, "splats": splats_in}[method](kind)
    box = box_around(run.scene.bounds, (0, 0, -2.5 * (kind == "forward")), 0.3)
    size = {"frames": 1, "width": 96, "height": 72, "box": box}
    frame = np.asarray(
        Image.open(nu.export(run, "video", tmp_path / "frames", **size) / "00000.png")
    )
    is_background = (frame == (255, 204, 153)).all(axis=-1)
    assert 0.5 < is_background.mean() < 1
    with opened(browser, nu.export(run, "html", tmp_path / "a.html", **size)) as viewer:
        assert viewer.agreement(run.cropped(box)) > 35 > viewer.agreement(run)


@pytest.mark.parametrize(
    ("kind", "small"), [("video", {"frames": 1, "width": 8}), ("mesh", {"resolution": 12})]
)
def test_a_box_that_cuts_a_surface_says_where(ball, tmp_path, kind, small):
    box = box_around(ball.scene.bounds, balls.CENTER, balls.RADIUS + 0.1)
    out = tmp_path / {"video": "a.gif", "mesh": "a.ply"}[kind]
    with warnings.catch_warnings(action="error", category=NerfWarning):
        nu.export(ball, kind, out, box=box, **small)
    box[4] -= 2.5
    with pytest.warns(NerfWarning, match="cuts through a surface at its highest y\\. "):
        nu.export(ball, kind, out, box=box, **small)


def test_a_box_with_nothing_in_it_is_named(ball, tmp_path):
    with pytest.warns(NerfWarning, match="No surface"):
        nu.export(ball, "video", tmp_path / "a.gif", box=(0, 0, 0, 1, 1, 1), frames=1, width=8)


class Trophy(nn.Module):
    """A ball on a wall, which is where the cameras aim. It reaches out of the unit cube,
    to -1.1 once space is contracted, which is -1.25."""

    @nn.compact
    def __call__(self, points, directions):
        gain = self.param("gain", nn.initializers.ones, ())
        in_ball = jnp.linalg.norm(points - jnp.array([0, -0.55, 0]), axis=-1) < 0.55
        return 300.0 * gain * (in_ball | (points[..., 1] > 0)), jnp.full_like(points, 0.5)


@pytest.mark.usefixtures("optimized")
def test_a_captures_subject_is_found_in_front_of_its_wall_and_meshed_whole(
    write_run, odd_scene, tmp_path
):
    bounds = SPACES["surround"](**vars(odd_scene.bounds))
    in_front = [v for v in odd_scene.train if bounds.points_to_unit(v.camera.position)[1] < -1]
    run = write_run(replace(odd_scene, bounds=bounds, train=in_front), Trophy(), samples=256)
    center = bounds.points_to_unit(find_subject(run).center)
    assert np.linalg.norm(center - (0, -0.6, 0)) < 0.4
    with warnings.catch_warnings(record=True) as said:
        mesh = trimesh.load(nu.export(run, "mesh", tmp_path / "a.ply", resolution=32))
    assert bounds.points_to_unit(mesh.vertices)[:, 1].min() == pytest.approx(-1.25, abs=0.05)
    assert not any("front" in str(warning.message) for warning in said)


class OnATable(nn.Module):
    """A red, striped ball on a blue table, which is tilted."""

    @nn.compact
    def __call__(self, points, directions):
        gain = self.param("gain", nn.initializers.ones, ())
        in_ball = jnp.linalg.norm(points, axis=-1) < 0.5
        in_table = points @ jnp.array([0.2, 0, 0.98]) < -0.5
        red = jnp.array([1.0, 0, 0]) * (0.75 + 0.25 * jnp.sin(40 * points[..., 2:]))
        rgb = jnp.where(in_table[..., None], jnp.array([0, 0, 1.0]), red)
        return 300.0 * gain * (in_ball | in_table), rgb


@pytest.mark.usefixtures("optimized")
def test_a_cut_out_has_the_whole_subject_and_no_floor(write_run, odd_scene, tmp_path):
    bounds = SPACES["surround"](**vars(odd_scene.bounds))
    above = [v for v in odd_scene.train if bounds.points_to_unit(v.camera.position)[2] > 1]
    run = write_run(replace(odd_scene, bounds=bounds, train=above), OnATable(), samples=256)
    options = {"box": "subject", "background": "transparent", "frames": 3, "width": 48}
    with warnings.catch_warnings(action="error", category=NerfWarning):
        folder = nu.export(run, "video", tmp_path / "frames", **options)
        mesh = trimesh.load(
            nu.export(run, "mesh", tmp_path / "a.ply", box="subject", resolution=24)
        )
    for file in folder.glob("*.png"):
        red, _, blue, alpha = np.asarray(Image.open(file)).T / 255
        assert (alpha * blue).max() < 0.1 and (alpha * red).mean() > 0.2
        assert not alpha[[0, -1]].any() and not alpha[:, [0, -1]].any()
        across = np.ptp(np.nonzero(alpha > 0.5), axis=1) + 1
        assert np.sum(alpha) == pytest.approx(np.pi * across.max() ** 2 / 4, rel=0.1)  # a disc
    assert np.linalg.norm(bounds.points_to_unit(mesh.vertices), axis=-1).max() < 0.56


def test_a_cut_out_of_splats_keeps_those_that_draw_the_silhouettes_and_stay_within(splat_run):
    method, space = splat_run.model.method, splat_run.scene.bounds
    ball = unit(np.random.default_rng(0).normal(size=(2000, 3))) / 2
    # Within; black and within; outside; a needle that sticks out; within, but not in the outlines.
    centers = [[0, 0, 0.2], [0.2, 0, 0.2], [0, 0.8, 0], [-0.2, 0, 0.2], [0, 0, -0.35]]
    scales = [[0.04] * 3] * 3 + [[0.01, 0.5, 0.01], [0.04] * 3]
    params = {
        "centers": np.transpose(centers),
        "scales": np.log(scales).T,
        "rotations": np.eye(4)[:, [0] * 5],
        "opacities": np.zeros(5),
        "colors": np.outer([1, 1, 1], [0, -9, 0, 0, 0]),
    }
    variables = jax.tree.map(jnp.float32, {"params": params, "position_scale": np.ones(5)})
    level = [space.to_unit(camera) for camera in splat_run.cameras[1::6]]
    outlines = [(camera, np.asarray(camera.rays().directions[..., 2]) > -0.04) for camera in level]
    kept = method.trimmed(variables, ball, outlines)["params"]["opacities"] == 0
    assert kept.tolist() == [True, True, False, False, False]


def test_closing_an_outline_fills_a_narrow_gap_and_leaves_a_wide_one():
    mask = np.zeros((40, 60), bool)
    mask[10:30, [*range(10, 15), *range(19, 25), *range(40, 50)]] = True
    assert np.flatnonzero(closed(mask, 3)[20]).tolist() == [*range(10, 25), *range(40, 50)]


@pytest.mark.usefixtures("optimized")
def test_the_box_that_the_page_suggests_draws_no_warning(write_run, odd_scene, tmp_path):
    bounds = SPACES["surround"](**vars(odd_scene.bounds))
    run = write_run(replace(odd_scene, bounds=bounds), OnATable())
    box = exported(run, tmp_path / "a.html")[1]["subjectBox"]
    with warnings.catch_warnings(action="error", category=NerfWarning):
        _, data = exported(run, tmp_path / "a.html", box=box)
    middle = bounds.points_to_unit(np.mean(np.reshape(box, (2, 3)), axis=0))
    np.testing.assert_allclose(data["orbit"]["first"]["pivot"], middle, atol=0.3)


def opacity_through_field(run, camera):
    """By the rendering integral, in the file's units, from where `run.render` begins."""
    space = run.scene.bounds
    nearest = 0.25 * np.linalg.norm(camera.position - space.center) * (space.kind == "surround")
    edges = np.geomspace(nearest + 0.01, 1000 * space.radius, 3001)
    origins, directions = (np.asarray(part, float)[..., None, :] for part in camera.rays())
    points = origins + (edges[1:] + edges[:-1])[:, None] / 2 * directions
    return 1 - np.exp(-run.field(points, directions)[0] @ np.diff(edges))


@pytest.mark.parametrize("kind", SPACES)
def test_the_field_agrees_with_the_render(write_run, grid_run, odd_scene, kind):
    scene = scene_of_kind(odd_scene, kind)
    camera = scene.train[7].camera.resized(8, 8)
    fog = write_run(scene, Fog())
    assert 0.2 < fog.render(camera).opacity.max() < 0.9
    np.testing.assert_allclose(
        opacity_through_field(fog, camera), fog.render(camera).opacity, atol=0.01
    )
    if kind == "forward":  # whose tiny grid is hardly more than one segment deep
        return
    # A grid holds density in space that is skipped, which no picture shows.
    errors = opacity_through_field(grid_run(kind), camera) - grid_run(kind).render(camera).opacity
    assert np.abs(errors).mean() < 0.05


class Haze(nn.Module):
    """Ahead of cameras that face one way, it thickens with the sixth power of the depth."""

    @nn.compact
    def __call__(self, points, directions):
        gain = self.param("gain", nn.initializers.ones, ())
        return gain / (points[..., 2] + 0.5).clip(0.1) ** 6, jnp.zeros_like(points)


def test_a_meshs_threshold_is_in_the_units_of_the_field(write_run, odd_scene, tmp_path):
    scene = scene_of_kind(odd_scene, "forward")
    run, space = write_run(scene, Haze()), scene.bounds
    threshold = run.field(space.from_unit([0, 0, -1.5]), -space.axes[:, 2])[0]
    options = {"box": box_around(space, (0, 0, -1.5), 0.6), "threshold": threshold}
    with warnings.catch_warnings(action="ignore", category=NerfWarning):
        mesh = trimesh.load(nu.export(run, "mesh", tmp_path / "a.ply", resolution=24, **options))
    assert threshold * space.radius == pytest.approx(1.5**4, rel=1e-4)
    assert space.points_to_unit(mesh.vertices)[:, 2].max() == pytest.approx(-1.5, abs=0.05)
