"""The website, built afresh, and read in a browser with the network off."""

import io
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from PIL import Image
from results.browsing import PATIENCE, chromium

from nerf_utils.course.lessons import lesson_files

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
# What is wrong with a page, once MathJax has finished.
FAULTS = """async () => {
  await window.MathJax?.startup?.promise;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const prose = all("article p, article td, article li").map((part) => {
    const copy = part.cloneNode(true);
    copy.querySelectorAll("code, pre, .math").forEach((code) => code.remove());
    return copy.textContent;
  });
  await Promise.allSettled(all("article img").map((image) => image.decode()));
  return {
    equations: all(".math:not(:has(mjx-container))").map((math) => math.textContent),
    errors: all("mjx-merror").map((error) => error.textContent),
    dollars: prose.filter((text) => /[$\\\\]/.test(text)),
    figures: all("article img").filter((image) => !image.naturalWidth).map((image) => image.alt),
    overflow: document.documentElement.scrollWidth > innerWidth + 1,
  };
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("myst_nb")
    folder = tmp_path_factory.mktemp("book")
    subprocess.run([sys.executable, ROOT / "tools/book.py", folder], check=True)
    return folder


def pages(site):
    return [page for page in sorted(site.rglob("*.html")) if "_static" not in page.parts]


def no_link_is_dead(site):
    links, anchors = set(), {}
    for page in pages(site):

        def read(tag, attributes, page=page):
            named = dict(attributes)
            anchors.setdefault(page, {""}).add(named.get("id"))
            links.update((page, named[key]) for key in ("href", "src") if named.get(key))

        parser = HTMLParser()
        parser.handle_starttag = read
        parser.feed(page.read_text(encoding="utf-8"))
    local = [(page, url) for page, link in links if not (url := urlsplit(link)).scheme]
    assert len(local) > 1000
    for page, url in local:
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        assert target.is_file() and target.is_relative_to(site), (page, url)
        assert unquote(url.fragment) in anchors.get(target, {""}), (page, url)


def each_page_shows_all(site, page):
    for file in pages(site):
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(file.as_uri())
        assert not any((faults := page.evaluate(FAULTS)).values()), (file.name, faults)
        page.set_viewport_size({"width": 360, "height": 700})
        assert not any((faults := page.evaluate(FAULTS)).values()), (file.name, "phone", faults)


def it_can_be_used(site, page):
    page.goto((site / "search.html").as_uri() + "?q=transmittance")
    page.locator("#search-results a", has_text="Lesson 2").first.click()
    page.locator(".math mjx-container").first.wait_for(state="attached")
    assert np.median(Image.open(io.BytesIO(page.screenshot())).convert("L")) < 60  # it is dark

    page.goto((site / "notebooks/08_evaluation.html").as_uri())
    slider = page.locator(".nerf-slider").first
    slider.locator("input").press("End")
    last = slider.locator("img[title]").last.get_attribute("title")
    slider.locator("span").get_by_text(last, exact=True).wait_for()
    page.wait_for_function("() => document.querySelector('video').videoWidth > 0")


def test_the_site(site):
    """In one test, so that it is built once however the tests are shared out."""
    assert {f"{path.stem}.html" for path in lesson_files()} <= {page.name for page in pages(site)}
    assert "SOLUTION" not in (site / "notebooks/14_capstone.html").read_text(encoding="utf-8")
    no_link_is_dead(site)
    with chromium() as browser, browser.new_context(offline=True, color_scheme="dark") as context:
        context.set_default_timeout(PATIENCE)
        page, failures = context.new_page(), []
        page.on(
            "requestfailed",
            lambda request: "ABORTED" in request.failure or failures.append(request.url),
        )
        page.on("pageerror", failures.append)
        each_page_shows_all(site, page)
        it_can_be_used(site, page)
    assert not failures
