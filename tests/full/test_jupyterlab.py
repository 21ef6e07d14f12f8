"""The lessons and the inline viewer in a real JupyterLab, on loopback, in headless Chromium."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import nbformat
import pytest
import tiny
from playwright.sync_api import expect
from results.browsing import PATIENCE, Viewer, chromium

import nerf_utils as nu
from nerf_utils.course.lessons import lesson_files

CELL = """import nerf_utils as nu
from nerf_utils import course

course.show_viewer(nu.load_run({path!r}), frames=1, embed={embed})"""


@contextmanager
def jupyterlab(folder, name, width):
    """A browser page that has folder/lab/notebooks/NAME open."""
    places = "RUNTIME_DIR", "CONFIG_DIR", "DATA_DIR"
    environment = {f"JUPYTER_{place}": str(folder / place) for place in places}
    flags = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *flags]
    with (
        chromium() as browser,
        subprocess.Popen(command, cwd=folder / "lab", env=os.environ | environment) as server,
    ):
        try:
            tiny.wait_until(lambda: list(folder.glob("RUNTIME_DIR/jpserver-*-open.html")), server)
            about = json.loads(next(folder.glob("RUNTIME_DIR/jpserver-*.json")).read_bytes())
            page = browser.new_page(viewport={"width": width, "height": 900})
            page.set_default_timeout(PATIENCE)
            page.goto(f"{about['url']}doc/tree/notebooks/{name}?token={about['token']}")
            yield page
        finally:
            server.terminate()


def see_in_jupyterlab(run, folder):
    """Run a notebook that shows `run` linked and then embedded. Drag each, and compare."""
    (folder / "lab" / "notebooks").mkdir(parents=True)
    sources = [CELL.format(path=str(run.path), embed=embed) for embed in (None, True)]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "lab" / "notebooks" / "a.ipynb")

    with jupyterlab(folder, "a.ipynb", 600) as page:
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"() => {kernel}?.status === 'idle'")
        for index in range(2):
            page.evaluate("() => jupyterapp.commands.execute('notebook:run-cell')")
            frame = page.locator(".jp-Cell").nth(index).locator("iframe")
            frame.scroll_into_view_if_needed()
            frame.content_frame.get_by_text("rendered live").wait_for()
            viewer = Viewer(frame.element_handle().content_frame())
            start = viewer.camera().position
            viewer.drag(80, 0)
            picture = viewer.canvas()
            page.screenshot(path=folder / f"{index}.png")
            assert nu.psnr(picture, run.render(viewer.camera()).rgb) > 30
            assert abs(viewer.camera().position - start).max() > 0.1
            if index == 0:
                saved = "() => jupyterapp.shell.currentWidget.model.toString().length"
                assert page.evaluate(saved) < 5000
                page.evaluate("() => jupyterapp.commands.execute('notebook:move-cursor-down')")


def test_the_viewer_works_linked_and_embedded(tmp_path):
    see_in_jupyterlab(nu.train(tiny.scene(), tiny.config("quick"), tmp_path / "run"), tmp_path)


@pytest.mark.parametrize("path", lesson_files(), ids=lambda path: path.stem)
def test_a_lessons_equations_and_sliders_work(path, tmp_path):
    """In the dark theme. Sliders are dragged in a trusted notebook, and scroll in any."""
    (tmp_path / "lab" / "notebooks").mkdir(parents=True)
    shutil.copy(path, tmp_path / "lab" / "notebooks")
    settings = tmp_path / "CONFIG_DIR/lab/user-settings/@jupyterlab"
    for plugin, content in {
        "apputils-extension/themes": {"theme": "JupyterLab Dark"},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }.items():
        (settings / plugin).parent.mkdir(parents=True)
        (settings / f"{plugin}.jupyterlab-settings").write_text(json.dumps(content))
    text = path.read_text(encoding="utf-8")
    sliders, equations = text.count("nerf-slider"), text.count("$$") // 2

    with jupyterlab(tmp_path, path.name, 1000) as page:
        shown = 'mjx-container[display="true"]'
        page.wait_for_function(f"() => document.querySelectorAll('{shown}').length >= {equations}")
        assert not page.locator("mjx-merror").count()
        strips = page.locator(".nerf-slider > div:last-child")
        assert strips.count() == sliders
        for strip in strips.all():
            slides = strip.locator("img").count()
            assert slides > 1
            assert round(strip.evaluate("s => s.scrollWidth / s.clientWidth")) == slides
        if sliders:
            page.evaluate("() => { jupyterapp.commands.execute('notebook:trust') }")
            page.locator(".jp-Dialog button.jp-mod-accept").click()
            page.wait_for_selector(".nerf-slider input[oninput]")
        for slider in page.locator(".nerf-slider").all():
            slider.locator("input").press("End")
            last = slider.locator("img").last
            expect(slider.locator("span")).to_have_text(last.get_attribute("title"))
            assert abs(last.bounding_box()["x"] - slider.bounding_box()["x"]) < 2
        page.screenshot(path=tmp_path / "lesson.png")
