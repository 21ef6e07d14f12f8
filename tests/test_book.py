"""The website, built afresh, and read in a browser with the network off."""

import io
import re
import subprocess
import sys
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from PIL import Image
from results.browsing import PATIENCE, chromium

from nerf_utils.course.lessons import handout, lesson_files, one_page

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
FAULTS = (ROOT / "tests/book_faults.js").read_text(encoding="utf-8")
PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
LESSON_2 = "notebooks/02_volume_rendering.html"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("myst_nb")
    folder = tmp_path_factory.mktemp("book")
    subprocess.run([sys.executable, ROOT / "tools/book.py", folder], check=True)
    return folder


def pages(site):
    return [page for page in sorted(site.rglob("*.html")) if "_static" not in page.parts]


def visit(page, file):
    page.goto(file.as_uri())
    page.evaluate("pageIsLaidOut")


def is_on_screen(locator):
    box = locator.bounding_box()
    return 0 <= box["y"] <= locator.page.viewport_size["height"] - box["height"]


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("link", name=label).click()
    return started.value.suggested_filename, started.value.path().read_bytes()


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


def each_lesson_offers_its_student_copy(site):
    for lesson in (*lesson_files(), one_page()):
        text = (site / f"notebooks/{lesson.stem}.html").read_text(encoding="utf-8")
        assert f'href="../downloads/{lesson.name}"' in text
        assert (site / "downloads" / lesson.name).read_bytes() == handout(lesson, for_students=True)


def the_first_screen_says_what_and_where(site, page):
    visit(page, site / "index.html")
    assert is_on_screen(page.get_by_text("learns a 3D scene from photos"))
    assert is_on_screen(page.locator("article .scene img"))
    assert is_on_screen(page.get_by_role("link", name="Start with lesson 0"))
    for lesson in lesson_files():
        heading = "electives" if int(lesson.name[:2]) >= 15 else "lessons"
        assert page.locator(f"#{heading} a[href*='{lesson.stem}']").count() == 1


def the_buttons_save_files(site, page):
    visit(page, site / LESSON_2)
    lesson = lesson_files()[2]
    expected = lesson.name, handout(lesson, for_students=True)
    assert download(page, "Download the notebook") == expected

    page.get_by_role("link", name="How to run it").click()
    page.wait_for_url("**/start.html")
    versions, pins = download(page, "Download the tested versions")
    wheel, content = download(page, "Download the package")
    assert f'install -c {versions} "./{wheel}[' in page.locator("article").inner_text()
    assert pins == (ROOT / "requirements.txt").read_bytes()
    needed = {"nerf_utils/data/toy/transforms_train.json", f"nerf_utils/notebooks/{lesson.name}"}
    assert needed <= set(zipfile.ZipFile(io.BytesIO(content)).namelist())


def search(site, page, query):
    page.goto((site / "search.html").as_uri() + f"?q={query}")
    page.locator(".search-summary").wait_for()
    return page.locator("#search-results li")


def search_lands_on_the_section(site, page):
    assert search(site, page, "transmittance xylophone").count() == 0
    for word in ("workshop", "RESOURCE_EXHAUSTED", "transmittance"):
        best = search(site, page, word).first
        assert word.lower() in best.inner_text().lower()
        assert best.locator(".context").inner_text()
    best.locator("a").click()
    page.wait_for_url("**/02_volume_rendering.html*")
    page.evaluate("pageIsLaidOut")
    assert is_on_screen(page.get_by_role("heading", name=re.compile("^Transmittance is")))


def answers_are_folded(site, page):
    visit(page, site / LESSON_2)
    exercise = page.locator("#exercise-2-3-compositing")
    assert "def composite(density, rgb, delta, background)" in exercise.inner_text()
    assert "alpha = " not in exercise.inner_text()
    exercise.get_by_text("Show a solution").click()
    assert "alpha = " in exercise.inner_text()

    guess = page.locator("#why-a-plain-network-draws-a-blur")
    plot, answer = guess.locator("img").first, guess.get_by_text("learns the slow wave at once")
    assert "def plain_mlp" in guess.inner_text()
    assert not plot.is_visible() and not answer.is_visible()
    guess.get_by_text("Guess first").first.click()
    assert plot.is_visible() and answer.is_visible()

    capstone = (site / "notebooks/14_capstone.html").read_text(encoding="utf-8")
    assert "put your code here" in capstone
    assert "Show a solution" not in capstone and "Our entry for level" not in capstone


def it_can_be_used_on_a_phone(site, page):
    visit(page, site / "notebooks/08_evaluation.html")
    assert np.median(Image.open(io.BytesIO(page.screenshot())).convert("L")) < 60  # it is dark

    page.locator(".secondary-toggle").click()
    page.locator("dialog[open]").get_by_role("link", name="Problems for paper").click()
    assert page.locator("dialog[open]").count() == 0

    figure = page.locator(".cell_output img:visible").first
    figure.click()
    enlarged = page.locator("dialog[open] img")
    assert enlarged.bounding_box()["width"] > 1.5 * figure.bounding_box()["width"]
    page.keyboard.press("Escape")
    enlarged.wait_for(state="hidden")

    slider = page.locator(".nerf-slider:visible").first
    slider.locator("input").press("End")
    last = slider.locator("img[title]").last.get_attribute("title")
    slider.locator("span").get_by_text(last, exact=True).wait_for()
    page.wait_for_function("() => document.querySelector('video').videoWidth > 0")


def each_page_can_be_read_whole(site, page):
    """A theme changes only colours, so each width is read in one of them."""
    faults, screens = {}, [(LAPTOP, "light"), (PHONE, "dark")]
    for file in pages(site):
        visit(page, file)
        screens.reverse()  # begin at the size that the window has, since a change is slow
        for size, theme in screens:
            page.set_viewport_size(size)
            found = page.evaluate(FAULTS, theme).items()
            faults |= {(file.name, size["width"], kind): where for kind, where in found if where}
    assert not faults, "\n".join(map(str, faults.items()))


def test_the_site(site):
    """In one test, so that it is built once however the tests are shared out."""
    no_link_is_dead(site)
    each_lesson_offers_its_student_copy(site)
    options = {"offline": True, "color_scheme": "dark", "viewport": PHONE}
    with chromium() as browser, browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE)
        page, failures = context.new_page(), []
        page.on(
            "requestfailed",
            lambda request: "ABORTED" in request.failure or failures.append(request.url),
        )
        page.on("pageerror", lambda error: failures.append(error))
        the_first_screen_says_what_and_where(site, page)
        the_buttons_save_files(site, page)
        search_lands_on_the_section(site, page)
        answers_are_folded(site, page)
        it_can_be_used_on_a_phone(site, page)
        each_page_can_be_read_whole(site, page)
    assert not failures
