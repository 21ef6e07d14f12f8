"""The layout of docs/architecture.md. pyproject.toml lists the layers."""

import re
from pathlib import Path

from importlinter.cli import lint_imports

ROOT = Path(__file__).parents[1]


def test_no_import_points_up_a_layer(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert lint_imports(no_cache=True) == 0


def test_nothing_asks_which_space_or_method_it_has():
    names = "object|surround|forward|grid|mlp|nerf|splats"
    asking = (
        rf'(kind|field) (==|!=|in) \(?"({names})"|isinstance\([^)]*(Method|Box|Surround|Forward)'
    )
    files = [
        path
        for path in ROOT.glob("nerf_utils/**/*.py")
        if re.search(asking, path.read_text("utf-8"))
    ]
    assert files == [ROOT / "nerf_utils/methods/choice.py"]
