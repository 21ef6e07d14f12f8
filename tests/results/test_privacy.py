"""What a page or a splat file gives away: not what was cropped off, nor where on Earth it is."""

import copy
import json
import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from obvious_splats import read_splats
from PIL import Image
from results.browsing import opened
from results.conftest import saved
from results.test_cropping import box_around
from results.test_page import exported, unpacked

import nerf_utils as nu
from nerf_utils.errors import NerfWarning
from nerf_utils.results.viewer.bricks import BRICK, EMPTY
from nerf_utils.scenes.geometry.spaces import SPACES

pytestmark = pytest.mark.filterwarnings("ignore:The box cuts", "ignore:No surface")
SURVEY = np.array([5_123_456.0, 4_987_654.0, 321.0])


def stored_corners(field):
    """The corners of the lattice of which a page holds a density, or any colour."""
    bricks, totals, features = map(
        unpacked, map(field["textures"].get, ("bricks", "totals", "features"))
    )
    is_held = (totals != EMPTY) | features.reshape(-1, *totals.shape, 4).any(axis=(0, -1))
    corners = []
    for brick in np.argwhere(bricks[..., 3]):
        start = bricks[tuple(brick)][:3].astype(int)
        part = tuple(slice(at, at + BRICK + 1) for at in start)
        corners.append(BRICK * brick + np.argwhere(is_held[part]))
        is_held[part] = False
    assert not is_held.any()
    return np.vstack(corners)


@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.usefixtures("optimized")
def test_a_cropped_page_holds_a_grid_only_at_the_box(grid_run, tmp_path, kind):
    """The box is at an angle to the grid, so that no plane or line could be cut to it."""
    run = grid_run(kind)
    space, lattice = run.scene.bounds, run.model.method.lattice
    box = box_around(space, (0.1, 0, -2.5 * (kind == "forward")), 0.3)
    field = exported(run, tmp_path / "a.html", box=box)[1]["field"]
    assert field["textures"].keys() == {"bricks", "totals", "features", "network", "occupied"}

    inside = space.points_to_unit(np.random.default_rng(0).uniform(box[:3], box[3:], (20_000, 3)))
    cells = np.stack(lattice.cells(space.contract(list(inside.T)), field["numbers"]["ZOOM"]), -1)
    corners = stored_corners(field)
    cells_away = [np.abs(cells - corner).max(axis=-1).min() for corner in corners]
    assert len(corners) > 50 and max(cells_away) < 2


def test_a_cropped_page_is_the_same_whatever_splats_were_outside(splat_run, tmp_path):
    space, variables = splat_run.scene.bounds, jax.tree.map(np.array, splat_run.model.variables)
    box = box_around(space, (0, 0, 0), 0.3)
    centers = space.from_unit((variables["params"]["centers"] * variables["position_scale"]).T)
    outside = ((centers < box[:3]) | (centers > box[3:])).any(axis=-1)
    variables["params"]["colors"][:, outside] += 1
    other = copy.copy(splat_run)
    other.model = replace(other.model, variables=variables)
    first, second = (exported(run, tmp_path / "a.html", box=box)[0] for run in (splat_run, other))
    assert 0.3 < outside.mean() < 1 and first == second


@pytest.fixture(scope="module")
def surveyed(splat_run, odd_scene, tmp_path_factory):
    """`splat_run`, in survey coordinates."""

    def moved(view):
        pose = view.camera.world_from_camera.copy()
        pose[:3, 3] += SURVEY
        return replace(view, camera=replace(view.camera, world_from_camera=pose))

    bounds = replace(splat_run.scene.bounds, center=splat_run.scene.bounds.center + SURVEY)
    scene = replace(odd_scene, train=list(map(moved, odd_scene.train)), bounds=bounds)
    return saved(
        tmp_path_factory.mktemp("surveyed"), scene, splat_run.config, splat_run.model.variables
    )


def test_faraway_splats_keep_their_detail_about_a_stated_origin(splat_run, surveyed, tmp_path):
    with pytest.warns(NerfWarning, match="placed about"):
        path = nu.export(surveyed, "splats", tmp_path / "far.ply", frame="scene")
    origin = np.array(re.search(rb"\ncomment origin (.*)\n", path.read_bytes())[1].split(), float)
    far = read_splats(path)
    near = read_splats(nu.export(splat_run, "splats", tmp_path / "a.ply", frame="scene"))
    for axis, shift in zip("xyz", origin - SURVEY, strict=True):
        np.testing.assert_allclose(far[axis] + shift, near[axis], rtol=0, atol=1e-4)
    assert b"origin" not in nu.export(surveyed, "splats", tmp_path / "far.ply").read_bytes()


@pytest.mark.filterwarnings("ignore:The scene is too far")
def test_a_page_has_no_absolute_position_but_its_box_and_path_work(browser, surveyed, tmp_path):
    box = box_around(surveyed.scene.bounds, (0, 0, 0), 0.4)
    box[0] = 0  # a side that is far off, at a round number
    _, data = exported(surveyed, tmp_path / "a.html", box=box)
    data["turntable"] |= {"color": None, "depth": None}
    numbers = re.findall(r"[\d.]+(?:e[-+]\d+)?", json.dumps(data | {"field": None}))
    assert max(map(float, numbers)) < 1000

    with opened(browser, tmp_path / "a.html", size=(480, 120)) as viewer:
        page = viewer.frame
        page.click("#crop")
        typed = [float(word) for word in page.input_value("#flag").split()[-6:]]
        page.click("#crop")
        for _ in range(2):
            page.click("#keyframe")
        with page.expect_download() as download:
            page.click("#save")
        path = json.loads(download.value.path().read_bytes())
        shown = viewer.picture()

    by_page, by_file = (
        nu.export(surveyed, "splats", tmp_path / name, box=b)
        for name, b in [("a.ply", typed), ("b.ply", box)]
    )
    assert len(read_splats(by_page)["x"]) == pytest.approx(len(read_splats(by_file)["x"]), abs=2)
    (tmp_path / "cameras.json").write_text(json.dumps(path | {"frames": path["frames"][:1]}))
    options = {"cameras": tmp_path / "cameras.json", "box": typed, "width": 480}
    frames = nu.export(surveyed, "video", tmp_path / "frames", **options)
    with Image.open(frames / "00000.png") as frame:
        middle = np.asarray(frame)[30:90, 210:270]
    assert np.std(middle) > 10 and nu.psnr(middle, shown[30:90, 210:270]) > 30
