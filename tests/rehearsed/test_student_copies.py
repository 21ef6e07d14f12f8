"""`make lessons` runs this on the student's copies that tools/rehearsal.py has written."""

import fcntl
from pathlib import Path

import papermill
import pytest
from jupyter_client import AsyncKernelManager
from papermill.clientwrap import PapermillNotebookClient

from nerf_utils.course.lessons import exercise_cells, lesson_files
from nerf_utils.course.my_nerf.parts import parts

COPIES = Path(__file__).parents[2] / "build/lessons/student"


@pytest.fixture(autouse=True)
def one_kernel_starts_at_a_time(monkeypatch):
    """For the reason that tests/kernel_lock.py gives."""
    start, connect = (
        AsyncKernelManager.start_kernel,
        PapermillNotebookClient.papermill_execute_cells,
    )
    with open(COPIES / "kernel.lock", "w") as lock:

        async def locking(*arguments, **options):
            fcntl.flock(lock, fcntl.LOCK_EX)
            await start(*arguments, **options)

        def unlocking(client):
            fcntl.flock(lock, fcntl.LOCK_UN)
            connect(client)

        monkeypatch.setattr(AsyncKernelManager, "start_kernel", locking)
        monkeypatch.setattr(PapermillNotebookClient, "papermill_execute_cells", unlocking)
        yield


@pytest.mark.parametrize("path", lesson_files()[::-1], ids=lambda path: path.stem)
def test_it_runs_to_its_end_unanswered_and_alone(path):
    folder = COPIES / path.stem
    ran = papermill.execute_notebook(folder / path.name, None, cwd=folder, progress_bar=False)

    assert exercise_cells(ran) and all(c.execution_count for c in ran.cells if "outputs" in c)
    for number, cell in exercise_cells(ran).items():
        assert f"○ Exercise {number}" in "".join(out.get("text", "") for out in cell.outputs)
    program = "".join(file.read_text() for file in folder.glob("my_nerf.py"))
    assert not [part.name for part in parts().values() if part.exercise and part.ours in program]
