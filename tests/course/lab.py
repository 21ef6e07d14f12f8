"""A real JupyterLab, on loopback, in headless Chromium."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import tiny
from playwright.sync_api import expect
from results.browsing import PATIENCE, chromium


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
            with suppress(subprocess.TimeoutExpired):  # it can hang, if a kernel was just starting
                server.wait(20)
            server.kill()


def trust(page):
    page.evaluate("() => { jupyterapp.commands.execute('notebook:trust') }")
    page.locator(".jp-Dialog button.jp-mod-accept").click()
    page.wait_for_selector(".nerf-slider input[oninput]")


def assert_slides(slider):
    """Its keys move it, and do nothing else."""
    titles = [picture.get_attribute("title") for picture in slider.locator("img[title]").all()]
    for key, title in (("End", titles[-1]), ("ArrowLeft", titles[-2]), ("Home", titles[0])):
        slider.locator("input").press(key)
        expect(slider.locator("span")).to_have_text(title)
        expect(slider.locator("img:visible")).to_have_attribute("title", title)
