"""The lessons and the inline viewer in a real JupyterLab, on loopback, in headless Chromium."""

import json
import shutil

import nbformat
import pytest
import tiny
from course.lab import assert_slides, jupyterlab, trust
from results.browsing import Viewer

import nerf_utils as nu
from nerf_utils.course.lessons import lesson_files

CELL = """import nerf_utils as nu
from nerf_utils import course

course.show_viewer(nu.load_run({path!r}), frames=1, embed={embed})"""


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
    """In the dark theme. Sliders play in any notebook, and are dragged in a trusted one."""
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
        assert page.locator(".nerf-slider > img:visible").count() == sliders
        if sliders:
            trust(page)
        for slider in page.locator(".nerf-slider").all():
            assert_slides(slider)
        page.screenshot(path=tmp_path / "lesson.png")
