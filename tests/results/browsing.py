"""Drives an exported page in headless Chromium, as its reader would."""

import base64
import io
import os
import shutil
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from PIL import Image

import nerf_utils as nu

SOFTWARE_WEBGL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
PLAIN_COMPOSITING = "--disable-gpu-compositing"  # a simulated card is slow at the rest of a page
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
        flags = [*SOFTWARE_WEBGL, PLAIN_COMPOSITING]
        browser = playwright.chromium.launch(executable_path=program, args=flags)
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
        self.frame.wait_for_selector("#stage:not([aria-busy=true])")
        given = self.frame.evaluate("currentCamera()")
        return nu.Camera(**given | {"world_from_camera": np.array(given["world_from_camera"])})

    def agreement(self, run, draw=lambda seen: seen.rgb):
        """The PSNR of the screen against `run.render`, from the page's own camera."""
        return nu.psnr(self.picture(), draw(run.render(self.camera())))

    def at(self, x=None, y=None):
        """A pixel of the stage, or its middle, in the window."""
        box = self.stage.bounding_box()
        x, y = (box["width"] / 2, box["height"] / 2) if x is None else (x, y)
        return np.array([box["x"] + x, box["y"] + y], float)

    def drag(self, right, down, start=(), button="left"):
        mouse, (x, y) = self.stage.page.mouse, self.at(*start)
        mouse.move(x, y)
        mouse.down(button=button)
        mouse.move(x + right, y + down, steps=2)
        mouse.up(button=button)

    def scroll(self, place, pixels):
        focal = self.camera().focal[0]
        self.stage.page.mouse.move(*self.at(*place))
        self.stage.page.mouse.wheel(0, pixels)
        self.frame.wait_for_function(f"() => currentCamera().focal[0] != {focal}")

    def touch(self, *moments):
        """Fingers land on the first list of the stage's pixels, go through the others, and lift."""
        page = self.stage.page
        send = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
        for index, fingers in enumerate(moments):
            points = [dict(zip("xy", self.at(*finger), strict=True)) for finger in fingers]
            send({"type": "touchMove" if index else "touchStart", "touchPoints": points})
        time.sleep(0.1)  # or it is a fling, and the browser spends the next tap on stopping that
        send({"type": "touchEnd", "touchPoints": []})

    def double_tap(self, place):
        page, point = self.stage.page, dict(zip("xy", self.at(*place), strict=True))
        send = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
        now = time.time()  # the taps carry their own times, however busy the machine is
        for delay, points in ((0, [point]), (0.05, []), (0.15, [point]), (0.2, [])):
            kind = "touchStart" if points else "touchEnd"
            send({"type": kind, "touchPoints": points, "timestamp": now + delay})


@contextmanager
def opened(browser, path, size=(96, 72), before="", **options):
    """The page, on a stage of `size`. It must ask for nothing but itself, and log no error."""
    viewport = {"width": max(size[0], 480), "height": size[1] + 300}
    style = f"width: {size[0]}px; height: {size[1]}px; margin: 0"
    with browser.new_context(viewport=viewport, offline=True, **options) as context:
        context.set_default_timeout(PATIENCE)
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda said: is_complaint(said) and errors.append(said.text))
        page.add_init_script(before)
        page.add_init_script(
            "const sheet = new CSSStyleSheet();"
            f"sheet.replaceSync('#stage, #overlay {{{style}}}');"
            "document.adoptedStyleSheets = [sheet];"
        )
        page.goto(path.as_uri())
        yield Viewer(page)
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert not errors


def is_complaint(message):
    return message.type == "error" or "INVALID_" in message.text  # WebGL's errors are warnings
