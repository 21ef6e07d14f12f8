"""Drives an exported page in headless Chromium, as its reader would."""

import base64
import io
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

import nerf_utils as nu

SOFTWARE_WEBGL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
PATIENCE = 300_000  # milliseconds; only so that a hang ends as a failure


def unavailable(reason):
    if os.environ.get("NERF_REQUIRE_BROWSER") == "1":
        pytest.fail(f"{reason}, and NERF_REQUIRE_BROWSER=1")
    pytest.skip(reason)


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        unavailable("Neither chromium nor google-chrome is on the PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("playwright is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=SOFTWARE_WEBGL)
        yield browser
        browser.close()


class Viewer:
    """The viewer in a page or an iframe."""

    def __init__(self, frame):
        self.frame, self.stage = frame, frame.locator("#stage")
        frame.wait_for_function("() => !document.body.innerText.includes('Loading…')")

    @property
    def status(self):
        return self.frame.locator("#status").inner_text()

    def picture(self):
        """What is on the screen, once it is sharp."""
        self.frame.wait_for_selector("#stage:not([aria-busy=true])")
        shot = Image.open(io.BytesIO(self.stage.screenshot()))
        return np.asarray(shot.convert("RGB"))

    def canvas(self):
        """The same, for an iframe, which may lie between the screen's pixels."""
        self.frame.wait_for_selector("#stage:not([aria-busy=true])")
        address = self.frame.evaluate("document.querySelector('canvas').toDataURL()")
        file = io.BytesIO(base64.b64decode(address.partition(",")[2]))
        return np.asarray(Image.open(file).convert("RGB"))

    def camera(self):
        given = self.frame.evaluate("currentCamera()")
        return nu.Camera(**given | {"world_from_camera": np.array(given["world_from_camera"])})

    def agreement(self, run, draw=lambda seen: seen.rgb):
        """The PSNR of the screen against `run.render`, from the page's own camera."""
        picture, camera = self.picture(), self.camera()
        top, left = (np.array(picture.shape[:2]) - (camera.height, camera.width)) // 2
        picture = picture[top : top + camera.height, left : left + camera.width]
        return nu.psnr(picture, draw(run.render(camera)))

    def drag(self, right, down):
        box, mouse = self.stage.bounding_box(), self.stage.page.mouse
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        mouse.move(x, y)
        mouse.down()
        mouse.move(x + right, y + down, steps=2)
        mouse.up()


@contextmanager
def opened(browser, path, size=(96, 72), before="", **options):
    """The page, on a stage of `size`. It must ask for nothing but itself, and log no error."""
    viewport = {"width": max(size[0], 480), "height": size[1] + 200}
    with browser.new_context(viewport=viewport, offline=True, **options) as context:
        context.set_default_timeout(PATIENCE)
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda said: is_complaint(said) and errors.append(said.text))
        page.add_init_script(before)
        page.add_init_script(
            "const sheet = new CSSStyleSheet();"
            f"sheet.replaceSync('#stage {{flex: none; width: {size[0]}px; height: {size[1]}px}}');"
            "document.adoptedStyleSheets = [sheet];"
        )
        page.goto(path.as_uri())
        yield Viewer(page)
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert not errors


def is_complaint(message):
    return message.type == "error" or "INVALID_" in message.text  # WebGL's errors are warnings
