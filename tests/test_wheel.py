"""What a wheel carries. `make test-installs` installs one, which needs a package index."""

import subprocess
import sys
import tomllib
import zipfile

import pytest
import tiny
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = tiny.TESTS.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
WANTED = [
    Requirement(line)
    for lines in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for line in lines
]


def pins(path):
    lines = (ROOT / path).read_text(encoding="utf-8").splitlines()
    found = [Requirement(line) for line in lines if not line.startswith("#")]
    return [(canonicalize_name(pin.name), next(iter(pin.specifier)).version) for pin in found]


def test_every_dependency_is_pinned():
    assert {canonicalize_name(w.name) for w in WANTED} <= dict(pins("requirements.txt")).keys()


@pytest.mark.parametrize("path", ["requirements.txt", ".ci/colab.txt"])
def test_the_bounds_admit_the_pinned_versions_and_colabs(path):
    for name, version in pins(path):
        for wanted in WANTED:
            assert canonicalize_name(wanted.name) != name or version in wanted.specifier, wanted


@pytest.mark.slow
def test_a_wheel_finds_its_own_scenes_and_lessons(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = wheel.namelist()
        wheel.extractall(tmp_path)
    assert not [name for name in names if "__pycache__" in name or "notebooks/runs" in name]
    assert {"nerf_utils/__init__.pyi", "nerf_utils/results/viewer/web/page.html"} <= set(names)

    code = (
        "import nerf_utils.files.bundled, nerf_utils.cli;"
        "print(nerf_utils.files.bundled.bundled('data'));"
        "nerf_utils.cli.main(['course', 'lessons'])"
    )
    data = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert (tmp_path / "nerf_utils/data").samefile(data.splitlines()[0])
    for ours, theirs, pattern in [
        ("nerf_utils/data", "data", "*/**/*.[jp][spn]*"),
        ("lessons", "notebooks", "*.ipynb"),
    ]:
        found = [
            {path.relative_to(top) for path in top.glob(pattern)}
            for top in (tmp_path / ours, ROOT / theirs)
        ]
        assert found[0] == found[1] != set()
