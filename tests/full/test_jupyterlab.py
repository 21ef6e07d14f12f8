"""The inline viewer in a real JupyterLab, on loopback, in headless Chromium."""

import json
import os
import subprocess
import sys

import nbformat
import tiny
from results.browsing import PATIENCE, Viewer, chromium

import nerf_utils as nu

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
            page = browser.new_page(viewport={"width": 600, "height": 900})
            page.set_default_timeout(PATIENCE)
            page.goto(f"{about['url']}doc/tree/notebooks/a.ipynb?token={about['token']}")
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
        finally:
            server.terminate()


def test_the_viewer_works_linked_and_embedded(tmp_path):
    see_in_jupyterlab(nu.train(tiny.scene(), tiny.config("quick"), tmp_path / "run"), tmp_path)
