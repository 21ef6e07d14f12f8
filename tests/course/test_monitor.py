"""What watches the learner's own training, and the clock under a slow cell."""

import base64
import io
import re
from dataclasses import replace
from itertools import pairwise

import jax
import jax.numpy as jnp
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image

import nerf_utils as nu
from nerf_utils import course


@pytest.fixture
def shown(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pages = []
    monkeypatch.setattr("IPython.display.display", lambda data, raw: pages.append(data))
    return pages


def pictures_in(page):
    found = re.findall(r'base64,([^"]+)', page)
    return [Image.open(io.BytesIO(base64.b64decode(picture))) for picture in found]


def grey(params, camera):
    return {"rgb": np.full((camera.height, camera.width, 3), params["grey"])}


def trained(scene, draw=grey, title="grey"):
    monitor = course.Monitor(scene, title)
    monitor.follow(draw)
    for number in monitor.count(200):
        monitor.update({"grey": np.float32((number + 1) / 400)}, jnp.float32(number))
    return monitor


def test_it_keeps_every_loss_and_scores_only_validation_views(tiny_scene):
    monitor = trained(replace(tiny_scene, test=None))
    assert monitor.losses == list(range(200))
    assert [(shot.step / 400) for shot in monitor.history] == pytest.approx(
        [shot.rgb.mean() for shot in monitor.history]
    )
    errors = [np.mean((view.rgb((1, 1, 1)) - 0.5) ** 2) for view in tiny_scene.val]
    assert monitor.score() == pytest.approx(np.mean(-10 * np.log10(errors)), abs=1e-3)


def test_it_measures_what_a_step_needs(tiny_scene):
    monitor, step = course.Monitor(tiny_scene), jax.jit(lambda x: jnp.sin(x @ x.T) @ x)
    monitor.measure(step, jnp.ones((1000, 2)))
    monitor.measure(step, jnp.ones((10, 2)))
    assert 1 <= monitor.memory / (4 * 1000**2) < 3


def test_the_camera_goes_once_round_the_scene(tiny_scene, shown):
    places = []

    def draw(params, camera):
        places.append(camera.position)
        return grey({"grey": len(places) % 7 / 7}, camera)

    monitor = trained(tiny_scene, draw, "<b>mine")
    places.clear()
    monitor.show_turning(frames=12)
    angles = np.unwrap([np.arctan2(y, x) for x, y, _ in places])
    assert np.abs(np.diff(angles)) == pytest.approx(np.full(11, np.pi / 6), abs=0.05)
    [animation] = pictures_in(shown[-1]["text/html"])
    assert animation.n_frames == 12 and "<b>" not in shown[-1]["text/html"]


def test_parameters_are_recalled_only_by_the_model_that_learned_them(tiny_scene, shown):
    trained(tiny_scene).remember("grey")
    later = course.Monitor(tiny_scene)
    later.follow(grey)
    assert later.recall("grey") == {"grey": 0.5} and later.recall("other") is None
    for changed in (lambda p, c: grey({"grey": p["grey"] / 2}, c), lambda p, c: p["renamed"]):
        later.follow(changed)
        assert later.recall("grey") is None


def test_the_scoreboard_has_each_lessons_latest_row_and_keeps_text_as_text(tiny_scene, shown):
    for lesson, title in ((11, "hash"), (2, "first"), (2, "<i>second")):
        course.show_scoreboard(lesson, monitor := trained(tiny_scene, title=title))
    rows = [line.split() for line in shown[-1]["text/plain"].splitlines()[1:]]
    assert [row[:2] for row in rows] == [["2", "<i>second"], ["11", "hash"]]
    assert f"{monitor.score():.1f}" in rows[0]
    assert "<i>" not in shown[-1]["text/html"] and len(pictures_in(shown[-1]["text/html"])) == 2


def test_misuse_is_explained(tiny_scene):
    with pytest.raises(nu.NerfError, match="Run the cell that trains"):
        course.Monitor(tiny_scene).score()
    with pytest.raises(nu.NerfError, match="at least one step"):
        list(course.Monitor().count(0))


TRAINING = """
import numpy as np
for title in "ab":
    monitor = course.Monitor(np.zeros((4, 4, 3)), title)
    monitor.follow(lambda level: np.full((4, 4, 3), level))
    for number in monitor.count(200):
        monitor.update(1 - number / 200, 0)
"""


@pytest.mark.slow
def test_in_a_kernel_a_slow_cell_has_a_clock_and_a_cells_monitors_share_a_row(tmp_path):
    class Listening(NotebookClient):
        def process_message(self, message, cell, index):
            ticks.extend(re.findall(r"Working: (\d+) s", str(message["content"])))
            return super().process_message(message, cell, index)

    start = "from nerf_utils import course\ncourse.use_clock()\ncourse.use_clock()"
    sources, ticks = [start, "import time\ntime.sleep(6)", TRAINING], []
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    Listening(notebook, kernel_name="python3").execute(cwd=tmp_path)

    assert ticks[0] == "3" and any(int(a) < int(b) for a, b in pairwise(ticks))
    assert [output.data for output in notebook.cells[1].outputs] == [{"text/html": ""}]
    [row] = [out.data["text/html"] for out in notebook.cells[2].outputs if out.data["text/html"]]
    truth, a, b = (picture.n_frames for picture in pictures_in(row))
    assert truth == 1 and 5 < a == b <= 10  # WebP joins frames that are nearly the same
