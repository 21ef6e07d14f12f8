"""docs/reference.md has all that is public, and the manual's links lead somewhere."""

import argparse
import inspect
import re
import typing
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.cli import make_parser
from nerf_utils.course.lessons import lesson_files, read_notebook, source, tags
from nerf_utils.course.parameters import SETTINGS, names_given
from nerf_utils.settings.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
MODULES = {"nu": nu, "course": course}


def section(title):
    return PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def row(start):
    [found] = [line for line in PAGE.splitlines() if line.startswith(f"| `{start}")]
    return found


def test_it_has_the_public_names_and_no_others():
    for prefix, module in MODULES.items():
        assert set(re.findall(rf"`{prefix}\.(\w+)", PAGE)) == set(module.__all__)


def test_each_call_has_its_real_arguments():
    for prefix, module in MODULES.items():
        calls = dict(re.findall(rf"`{prefix}\.(\w+)\(([^)]*)\)`", PAGE))
        for name in module.__all__:
            thing = getattr(module, name)
            if inspect.isfunction(thing) or name in calls:
                real = list(inspect.signature(thing).parameters)
                real = real[:-2] if name == "NerfMLP" else real  # Flax adds `parent` and `name`
                assert re.findall(r"\w+", calls[name]) == real, name


@pytest.mark.parametrize("name", ["Scene", "View", "Camera", "Rendered", "Progress", "Run"])
def test_it_has_each_attribute(name):
    kind = getattr(nu, name)
    members = [*vars(kind), *(spec.name for spec in (fields(kind) if is_dataclass(kind) else ()))]
    words = re.findall(r"\w+", row(f"nu.{name}"))
    assert not [member for member in members if member[0] != "_" and member not in words]


def commands(parser, words=()):
    groups = [act for act in parser._actions if isinstance(act, argparse._SubParsersAction)]
    if not groups:
        yield words, {flag for action in parser._actions for flag in action.option_strings}
    for name, inner in groups[0].choices.items() if groups else ():
        yield from commands(inner, (*words, name))


def test_it_has_each_command_and_flag():
    settings = {f"--{no}{name.replace('_', '-')}" for name in SETTINGS for no in ("", "no-")}
    for words, flags in commands(make_parser()):
        listed = set(re.findall(r"--[\w-]+", row(f"nerf-utils {' RUN '.join(words)}")))
        unlisted = {"-h", "--help", *(settings if words == ("train",) else ())}
        assert listed - unlisted == flags - unlisted, words


def test_it_has_each_setting_with_its_choices_and_each_preset():
    choices = [c for kind in SETTINGS.values() for c in literals(kind)]
    for name in (*SETTINGS, *choices, *PRESETS):
        assert f"`{name}`" in section("Settings")


def literals(kind):
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)
    return [choice for inner in typing.get_args(kind) for choice in literals(inner)]


def test_it_has_each_lesson_and_parameter():
    for path in lesson_files():
        cells = [source(c) for c in read_notebook(path)["cells"] if "parameters" in tags(c)]
        for name in (path.stem, *set(names_given(cells)) - SETTINGS.keys()):
            assert f"`{name}`" in section("Notebook parameters")


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor and target.suffix == ".md":
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
