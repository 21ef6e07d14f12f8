"""In JupyterLab itself: a student's copy has things that move before it is run or trusted."""

import json

import pytest
from course.lab import assert_slides, jupyterlab, trust
from playwright.sync_api import expect

from nerf_utils.course.lessons import handout, lesson_files, source


def assert_moves(picture):
    picture.scroll_into_view_if_needed()
    first = picture.screenshot()
    assert any(picture.screenshot() != first for _ in range(200))


@pytest.mark.slow
def test_pictures_play_untrusted_and_a_trusted_slider_opens_where_it_should(tmp_path):
    notebook = json.loads(handout(lesson_files()[6], for_students=True))
    opening = notebook["cells"][0]
    notebook["cells"] = [opening, *(c for c in notebook["cells"] if "show_slider" in source(c))]
    (tmp_path / "lab/notebooks").mkdir(parents=True)
    (tmp_path / "lab/notebooks/a.ipynb").write_text(json.dumps(notebook))

    with jupyterlab(tmp_path, "a.ipynb", 1000) as page:
        slider = page.locator(".nerf-slider")
        assert_moves(page.locator(".jp-MarkdownOutput img"))
        assert_moves(slider.locator("img:visible"))
        expect(slider.locator("input")).to_be_hidden()

        trust(page)
        expect(slider.locator("img:visible")).to_have_attribute("title", "16")
        assert_slides(slider)
