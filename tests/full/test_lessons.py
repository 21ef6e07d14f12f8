"""Whole lessons, with all their training: each cell twice, and on a broken package."""

import copy
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from nerf_utils.course.lessons import lesson_files

ROOT = Path(__file__).parents[2]

# What to break: the file, the right code, the wrong code, and the lesson and assert that notice.
FAULTS = {
    "compositing": (
        "rendering.py",
        "jnp.cumsum(shifted, axis=-1)",
        "jnp.cumsum(thickness, axis=-1)",  # each sample hides itself
        "02_volume_rendering",
        "getattr(theirs, name)",
    ),
    "remat": (
        "chunking.py",
        "jax.checkpoint(",
        "(",  # for one chunk, and for many
        "03_batching_and_memory",
        "assert needed < 150 * MiB",
    ),
    "averaging": (
        "gradients.py",
        "jnp.where(index < size, weights, 0)",
        "jnp.where(index < size, weights, 0) / jnp.sum(index < size)",  # a mean of means
        "04_gradients_and_optimizers",
        "assert distance(found)",
    ),
}


def execute(notebook, folder):
    """Run the notebook in a new, empty folder, until it ends or a cell fails."""
    folder.mkdir()
    NotebookClient(notebook, kernel_name="python3", coalesce_streams=True).execute(cwd=folder)


@pytest.mark.parametrize("path", lesson_files(), ids=lambda path: path.stem)
def test_any_cell_can_be_run_again(path, tmp_path):
    """After the whole lesson, each cell once more, from the last to the first."""
    notebook = nbformat.read(path, as_version=4)
    again = [copy.deepcopy(cell) for cell in notebook.cells[::-1] if cell.cell_type == "code"]
    for cell in again:
        cell.id += "-again"
    notebook.cells += again
    execute(notebook, tmp_path / "empty")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_package_fails_a_lesson(fault, tmp_path, monkeypatch):
    file, right, wrong, lesson, its_assert = FAULTS[fault]
    for folder in ("nerf_utils", "data", "notebooks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    broken = tmp_path / "nerf_utils/core" / file
    code = broken.read_text(encoding="utf-8")
    assert right in code
    broken.write_text(code.replace(right, wrong), encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    notebook = nbformat.read(ROOT / f"notebooks/{lesson}.ipynb", as_version=4)
    with pytest.raises(CellExecutionError) as failure:
        execute(notebook, tmp_path / "empty")
    assert failure.value.ename == "AssertionError"
    assert its_assert in str(failure.value)
