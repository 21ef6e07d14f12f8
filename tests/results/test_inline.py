"""The viewer and the video, as a notebook gets them."""

import shutil
import sys
from html.parser import HTMLParser
from types import ModuleType
from urllib.parse import unquote

import pytest
from results.balls import Ball

import nerf_utils as nu
from nerf_utils import course

AWKWARD = 'a "b" <i>&#1 100%?'


@pytest.fixture
def shown(monkeypatch):
    """The tags of what was displayed, as {name: attributes}, and its size."""
    tags = {}

    def display(content, raw):
        parser = HTMLParser()
        parser.handle_starttag = lambda name, attributes: tags.update({name: dict(attributes)})
        parser.feed(content["text/html"])
        tags["size"] = len(content["text/html"])

    monkeypatch.setattr("IPython.display.display", display)
    return tags


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The folder of a notebook that is open in Jupyter."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "home" / "lesson.ipynb"))
    return tmp_path / "home"


@pytest.mark.parametrize("place", [f"home/runs/{AWKWARD}", "home/.hidden/run", "elsewhere"])
def test_jupyter_gets_a_short_link_to_a_file_that_it_will_serve(ball, home, shown, place):
    run = nu.load_run(shutil.copytree(ball.path, home.parent / place), Ball())
    course.show_viewer(run, frames=1)
    assert set(shown) == {"iframe", "p", "size"} and shown["size"] < 1000
    link = shown["iframe"]["src"]
    assert link.startswith("runs/") and not set(link) & set("#? ")
    assert (home / unquote(link)).read_bytes() == (run.path / "viewer.html").read_bytes()


def test_colab_gets_the_whole_page(ball, home, shown, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", ModuleType("colab"))
    course.show_viewer(ball, frames=1, out=home / "a.html")
    assert shown["iframe"]["srcdoc"] == (home / "a.html").read_text(encoding="utf-8")


def test_a_video_plays_and_a_folder_of_frames_shows_its_first(ball, tmp_path, shown):
    course.show_video(nu.export(ball, "video", tmp_path / f"{AWKWARD}.mp4", frames=1))
    assert shown["video"]["src"].startswith("data:video/mp4;base64,")
    for name in ("00000", "00001"):
        (tmp_path / f"{name}.png").write_text(name)
    course.show_video(tmp_path)
    assert shown["img"]["src"] == "data:image/png;base64,MDAwMDA="
