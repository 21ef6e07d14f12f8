"""The lessons' set-up cell, run with real pip in an environment that poses as Colab.

That environment sees this one's libraries but not the course, and has no package index. So to test
Colab's versions, run this file in an environment that has them.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from nerf_utils.course.lessons import lesson_files, read_notebook, source, tags

ROOT = Path(__file__).parents[2]
POSE_AS_COLAB = "import sys; sys.modules['google.colab'] = sys\n"
USE_IT = """
del sys.modules["google.colab"]  # or JAX would expect the real one
import jax
import nerf_utils as nu
from nerf_utils import course

assert nu.__file__.startswith(sys.prefix)
assert f"jax=={jax.__version__}" in installed.args
print(len(nu.load_scene("toy", downscale=8).train), "views")
course.solution("1.1")
"""


def setup_cell(checkout):
    cells = read_notebook(lesson_files(checkout / "notebooks")[0])["cells"]
    return next(source(cell) for cell in cells if "setup" in tags(cell))


def stamp(checkout, address):
    command = [sys.executable, ROOT / "tools/stamp.py", address, "--root", checkout]
    subprocess.run(command, check=True)


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "course-main"
    for name in ("nerf_utils", "data", "notebooks"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    stamp(folder, (tmp_path / "no-repository").as_uri())  # never the real address
    return folder


@pytest.fixture
def uploads(tmp_path):
    (tmp_path / "content").mkdir()
    return tmp_path / "content"


@pytest.fixture
def run(tmp_path, uploads):
    """Runs code in the new environment, from the folder that uploads arrive in."""
    builder = venv.EnvBuilder(with_pip=True)
    builder.create(tmp_path / "colab")
    python = builder.ensure_directories(tmp_path / "colab").env_exe
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "colab"}))
    (tmp_path / "borrowed").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "nerf_utils" not in entry.name:
            (tmp_path / "borrowed" / entry.name).symlink_to(entry)
    (libraries / "borrowed.pth").write_text(str(tmp_path / "borrowed"))
    # pip reads this variable backwards: 0 means to build with the hatchling that is installed.
    env = os.environ | {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PYTHONPATH": ""}
    return lambda code: subprocess.run(
        [python, "-c", code], cwd=uploads, env=env, capture_output=True, text=True
    )


@pytest.mark.parametrize("route", ["git", "wheel", "zip"])
def test_it_installs_the_course_once(route, checkout, uploads, run):
    shutil.make_archive(uploads / "my photos", "zip", checkout / "data")  # not to be installed
    if route == "git":
        git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "The course"]):
            subprocess.run([*git, *command], check=True, capture_output=True)
        # An older pip refuses a git URL that names no host.
        stamp(checkout, checkout.as_uri().replace("file://", "file://localhost"))
    elif route == "wheel":
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", uploads]
        subprocess.run(build, cwd=checkout, check=True)
    else:
        shutil.make_archive(uploads / "course-main (1)", "zip", checkout.parent, checkout.name)

    cell = setup_cell(checkout)
    done = run(POSE_AS_COLAB + cell + USE_IT)
    assert "100 views" in done.stdout and "def focal_length" in done.stdout, done.stderr
    assert run(f"{POSE_AS_COLAB}{cell}\nassert 'pip' not in globals()").returncode == 0


def test_without_the_course_it_says_what_to_do(checkout, run):
    cell = setup_cell(checkout)
    assert run(cell).returncode == 0  # this isn't Colab, so it tries nothing
    assert "Installing failed" in run(POSE_AS_COLAB + cell).stderr
    no_address = cell.replace('REPOSITORY = "', 'REPOSITORY = ""  # ')
    assert (
        "RuntimeError: Upload the course's wheel or zip" in run(POSE_AS_COLAB + no_address).stderr
    )
