import os
import subprocess
import sys
import time
import warnings

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

from nerf_utils import course


@pytest.fixture(autouse=True)
def no_window(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    yield
    plt.close("all")


def test_images_of_every_kind_share_a_grid():
    images = {
        "$1 $x": np.full((4, 6, 3), 1.5),
        "rgba": np.zeros((4, 6, 4), np.uint8),
        "depth": np.eye(4),
    }
    course.show_images(images, columns=2, label={"depth": "metres"}, limits=(0, 5))
    plt.gcf().canvas.draw()
    bright, _, depth, spare = plt.gcf().axes
    assert bright.get_title() == "$1 $x" and bright.images[0].get_array().max() == 1
    assert depth.images[0].get_clim() == (0, 5)
    assert depth.images[0].colorbar.ax.get_xlabel() == "metres"
    assert not spare.images


def test_lines_can_be_told_apart_without_colour():
    ax = course.plot_lines({str(n): ([1, 10], [1, 1000]) for n in range(7)}, "rays", "MiB", "xy")
    assert len({(line.get_linestyle(), line.get_marker()) for line in ax.lines}) == 7
    assert (ax.get_xlabel(), ax.get_yscale()) == ("rays", "log")


def test_text_in_a_table_stays_text(monkeypatch):
    shown = {}
    monkeypatch.setattr("IPython.display.display", lambda data, raw: shown.update(data))
    course.show_table(["run", "dB"], [["<b>mine</b>", 21.5]])
    assert "&lt;b&gt;mine" in shown["text/html"]
    assert shown["text/plain"].splitlines() == ["run          dB", "<b>mine</b>  21.5"]


def test_peak_memory_sees_an_array_that_has_already_gone():
    def briefly():
        array = np.ones(200 * 2**20, np.uint8)
        time.sleep(0.2)
        return int(array[0])

    result, peak = course.peak_memory(briefly)
    assert result == 1 and peak / 2**20 == pytest.approx(200, abs=40)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "printed"),
    [("course.many_devices(4)", "4"), ("jax.devices()", "Restart the kernel")],
)
def test_many_devices_can_be_run_again_but_not_late(before, printed):
    code = (
        f"import jax; from nerf_utils import course; {before}; print(len(course.many_devices(4)))"
    )
    env = {key: value for key, value in os.environ.items() if not key.startswith(("JAX", "XLA"))}
    env["JAX_PLATFORMS"] = "cpu"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert printed in (done.stdout or done.stderr).splitlines()[-1]


def test_a_slider_holds_every_picture_and_keeps_text_as_text(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda data, raw: shown.append(data))
    course.show_slider("<b>$x", [0.5, '"2"', 3], lambda _: {"grey": np.ones((4, 4, 3)) / 2}, 3)
    [page] = [data["text/html"] for data in shown]
    assert page.count("data:image/webp") == 1 + 3 and 'max="2" value="2"' in page
    assert "<b>" not in page and 'title="&quot;2&quot;"' in page


def test_operations_are_counted_inside_loops_and_compiled_functions():
    def twice(x, w):
        return jax.lax.scan(lambda x, _: (jax.jit(jnp.tanh)(x @ w), None), x, length=2)[0]

    assert course.count_operations(twice, np.ones((5, 7)), np.ones((7, 7))) == 2 * (2 * 5 * 49 + 35)


def test_a_lesson_replaces_only_what_it_made(tmp_path):
    def write(text):
        with course.own_file(tmp_path / "a.mp4") as file:
            file.write_text(text)
        return file.name

    assert [write("first"), write("second")] == ["a.mp4", "a.mp4"]
    (tmp_path / "a.mp4").write_text("the user's export")
    assert [write("third"), write("fourth")] == ["a-2.mp4", "a-2.mp4"]
    assert (tmp_path / "a.mp4").read_text() == "the user's export"


def test_a_name_that_the_font_lacks_is_printed_and_draws_no_boxes(capsys):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        course.show_images({"写真 1.png": np.zeros((2, 2, 3)), "é 写真]^": np.zeros((2, 2, 3))})
        plt.gcf().canvas.draw()
    assert [ax.get_title() for ax in plt.gcf().axes] == ["[1] 1.png", "é [1]]^"]
    assert "[1] is 写真" in capsys.readouterr().out


def test_settings_are_shown_in_words_and_idle_ones_are_left_out(tiny_run, monkeypatch):
    rows = []
    monkeypatch.setattr(
        "nerf_utils.course.display.report.show_table", lambda _, table: rows.extend(table)
    )
    course.show_settings(tiny_run)
    course.show_settings(
        {"on_white": (1.0, 0.5), "ssim": {"window": 11, "flat": False}, "mask": None}
    )
    shown = {row[0]: row[1] for row in rows}
    assert shown["samples"] == str(tiny_run.config.samples) and "splats" not in shown
    assert [shown[key] for key in ("on white", "ssim", "mask")] == [
        "1, 0.5",
        "window 11, flat no",
        "none",
    ]
