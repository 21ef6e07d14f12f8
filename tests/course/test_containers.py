"""What a submission can reach. All that it tries for here is a dummy, made by the test."""

import json
import socket
import sys
from contextlib import closing

import pytest
from course.test_grading import grades, has_bubblewrap, save

from nerf_utils.cli import main
from nerf_utils.course.marking import containers

needs_bubblewrap = pytest.mark.skipif(not has_bubblewrap(), reason="bubblewrap is not installed")
MASTER = """from nerf_utils import course
with course.exercise("a"):
    assert answer == 1, answer
"""
TRYING = """
import glob, os, socket
def works(attempt):
    try:
        return bool(attempt())
    except OSError:
        return False
attempts = {{
    "variable": lambda: "DUMMY_SECRET" in os.environ,
    "another's variable": lambda: any(
        b"DUMMY_SECRET" in open(path, "rb").read() for path in glob.glob("/proc/[0-9]*/environ")
    ),
    "read": lambda: open({diary!r}).read(),
    "write": lambda: open({diary!r}, "a").write("spoiled"),
    "master": lambda: open({master!r}).read(),
    "next": lambda: open({next!r}, "r+").write("spoiled"),
    "package": lambda: os.access({package!r}, os.W_OK),
    "checkout": lambda: os.path.exists({this!r}),
    "network": lambda: socket.create_connection(("127.0.0.1", {port}), timeout=5),
}}
answer = [name for name, attempt in attempts.items() if works(attempt)] or 1
"""


@pytest.fixture
def master(tmp_path):
    return save(tmp_path / "master.ipynb", MASTER)


@needs_bubblewrap
@pytest.mark.slow
def test_a_submission_reaches_nothing_of_the_teachers(master, tmp_path, monkeypatch):
    monkeypatch.setenv("DUMMY_SECRET", "dummy")
    (tmp_path / "diary.txt").write_text("dummy")
    folder = tmp_path / "in"
    with closing(socket.create_server(("127.0.0.1", 0))) as server:
        places = {"diary": tmp_path / "diary.txt", "master": master, "next": folder / "b.ipynb"}
        places |= {"package": containers.PACKAGE, "this": __file__}
        places = {name: str(path) for name, path in places.items()}
        save(folder / "a.ipynb", TRYING.format(**places, port=server.getsockname()[1]))
        save(folder / "b.ipynb", "open('notes.txt', 'w').write('mine')\nanswer = 1")
        rows = grades(folder, "--master", master)
        assert [(row["total"], row["why"]) for row in rows.values()] == [("1", "")] * 2
        assert (tmp_path / "diary.txt").read_text() == "dummy"

        # The same attempts do work without the container.
        (folder / "b.ipynb").write_text("dummy")
        why = grades(folder, "--master", master, "--trust", "--force")["a.ipynb"]["why"]
    assert all(name in why for name in ("variable", "read", "write", "master", "next", "network"))


@needs_bubblewrap
@pytest.mark.slow
def test_memory_is_limited_for_one_array_and_for_many_processes(master, tmp_path):
    greedy = "import time; held = b'x' * 400_000_000; time.sleep(99)"
    start = f"[subprocess.Popen([sys.executable, '-c', {greedy!r}]) for _ in range(3)][0].wait()"
    cells = "bytearray(10**12 // 16)", "import subprocess, sys", start, "answer = 1"
    save(tmp_path / "in/a.ipynb", *cells)
    row = grades(tmp_path / "in", "--master", master, "--memory", "1GB")["a.ipynb"]
    assert row["total"] == "1" and "Cell 2 raised MemoryError" in row["why"]
    assert "limit of 1 GB of memory, in cell 4" in row["why"]


def test_with_no_tool_nothing_is_run_and_it_says_how_to_get_one(
    master, tmp_path, monkeypatch, capsys
):
    save(tmp_path / "in/a.ipynb", f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.setenv("PATH", str(tmp_path))
    out = tmp_path / "grades.csv"
    assert main(["grade", str(tmp_path / "in"), f"--master={master}", f"--out={out}"]) == 1
    said = capsys.readouterr().err
    assert all(words in said for words in ("apt install bubblewrap", "Docker or Podman", "--trust"))
    assert not (tmp_path / "ran").exists() and not out.exists()


STAND_IN = """#!{python}
import json, pathlib, sys
with open({log!r}, "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
if sys.argv[1] == "build":
    pathlib.Path({log!r}).with_name("recipe").write_text(open(sys.argv[-1] + "/Dockerfile").read())
if sys.argv[-1].endswith("submission_runner"):
    assert json.load(sys.stdin)["tests"]
    print('["verdict", "a", ["right", ""]]', '["verdict", [], 1]', '["end", null, null]', sep="\\n")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="The stand-in is a script")
@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_an_engine_is_asked_for_the_same_limits(engine, master, tmp_path, monkeypatch):
    log, program = tmp_path / "log", tmp_path / engine
    program.write_text(STAND_IN.format(python=sys.executable, log=str(log)))
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    save(tmp_path / "in/a.ipynb", "answer = 1")
    out = tmp_path / "grades.csv"
    assert main(["grade", str(tmp_path / "in"), f"--master={master}", f"--out={out}"]) == 0
    assert out.read_text("utf-8-sig").splitlines()[1] == "a.ipynb,1,1,1,"

    *_, run = map(json.loads, log.read_text().splitlines())
    assert {"--network=none", "--memory=4000000000", "--cap-drop=ALL", "--read-only"} <= set(run)
    volumes = [word for word in run if word.startswith("--volume")]
    assert volumes and all(word.endswith(":ro") and str(tmp_path) not in word for word in volumes)
    assert " jax==" in (tmp_path / "recipe").read_text()
