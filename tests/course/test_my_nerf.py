"""The learner's own file: what is saved in it, what is never replaced, and how it is read back."""

import ast
import linecache
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
from course.answering import cell_of
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.course.lessons import with_solution, without_solution
from nerf_utils.course.my_nerf.files import IS_YOURS, PROGRAM
from nerf_utils.course.my_nerf.parts import HEADER, parts
from nerf_utils.course.my_nerf.saving import save_part
from nerf_utils.course.my_nerf.statements import defined_by, statements

KEEPING = '\n\n\nthrough_box = course.yours_or_ours("1.5", through_box, keep=True)\n'
MINE = """def through_box(origins, directions, extent):
    walls = crossings(origins, directions, extent)  # my own way
    near = walls.min(axis=0).max(axis=-1).clip(0)
    return near, walls.max(axis=0).min(axis=-1).clip(near)"""
HELPER = "def crossings(o, d, extent):\n    return (np.array([-extent, extent])[:, None] - o) / d"
ANSWER = f"{HELPER}\n\n\n{MINE}"
OTHER = parts()["through_box"].ours


@pytest.fixture(autouse=True)
def learners_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    IS_YOURS.clear()
    yield
    sys.modules.pop("my_nerf", None)


def run_cell(code, **names):
    """As IPython does, which leaves the source where a traceback can find it."""
    namespace = {"__name__": __name__, **names}
    exec(HEADER, namespace)
    linecache.cache["a cell"] = len(code), None, code.splitlines(True), "a cell"
    exec(compile(code, "a cell", "exec"), namespace)
    return namespace


def solve_lessons(before):
    for part in parts().values():
        if part.lesson < before:
            save_part(part, part.ours)


def edit(old, new):
    assert old in PROGRAM.read_text()
    PROGRAM.write_text(PROGRAM.read_text().replace(old, new))
    return PROGRAM.read_text()


def load(capsys, *lessons):
    capsys.readouterr()
    course.load_my_nerf(*lessons)
    return sys.modules["my_nerf"], " ".join(capsys.readouterr().out.split())


def is_from_the_file(function):
    return Path(function.__code__.co_filename).name == PROGRAM.name


def test_an_answer_is_saved_with_its_helpers_and_nothing_else(capsys):
    run_cell(f"scratch = np.ones(3)\nprint(scratch)\n{ANSWER}{KEEPING}")
    assert ANSWER in PROGRAM.read_text() and "scratch" not in PROGRAM.read_text()
    module, said = load(capsys, 1)
    assert is_from_the_file(module.through_box) and not is_from_the_file(module.rays_of)
    assert said == "Your answers, from my_nerf.py: through_box. Ours stand in for: rays_of (1.4)."


def test_the_file_never_holds_a_solution_that_the_learner_did_not_write():
    wrong = ANSWER.replace("clip(0)", "clip(1)") + KEEPING
    for cell in (without_solution(cell_of("1.5")), wrong, cell_of("1.5")):
        assert run_cell(cell)["through_box"](np.zeros((1, 3)), np.ones((1, 3)), 2)[1] == 2
        assert "Exercise 1.5 is not answered yet" in PROGRAM.read_text()
    answers = [part.ours for part in parts().values() if part.exercise]
    assert not [text for text in answers if text in PROGRAM.read_text()]


def test_a_better_answer_replaces_the_last_and_a_worse_one_or_the_key_does_not():
    run_cell(ANSWER + KEEPING)
    saved = PROGRAM.read_text()
    for cell in (without_solution(cell_of("1.5")), cell_of("1.5")):
        run_cell(cell)
        assert PROGRAM.read_text() == saved
    run_cell(with_solution(cell_of("1.5")))
    assert PROGRAM.read_text() == saved.replace(ANSWER, OTHER)


@pytest.mark.parametrize("change", [("# my own way", "# better"), ("[:, None]", "[:, None, :]")])
@pytest.mark.parametrize("has_notes", [True, False])
def test_an_edit_is_used_and_never_replaced(change, has_notes, capsys):
    run_cell(ANSWER + KEEPING)
    text = edit(*change)
    if not has_notes:  # as on Colab, where only the file is uploaded
        Path(".my_nerf/written.json").write_text("{ half a file")
    run_cell(OTHER + KEEPING)
    assert PROGRAM.read_text() == text and "has an edited version" in capsys.readouterr().out
    module, said = load(capsys, 1)
    assert is_from_the_file(module.through_box) and "you have edited: through_box" in said


def test_the_learners_own_additions_stay_and_can_be_imported(capsys):
    solve_lessons(before=1)
    note = "# A note of mine: é\nMY_RATE = 0.5\n\n\n"
    edit("def adam(", f"{note}def adam(")
    solve_lessons(before=3)
    assert note in PROGRAM.read_text() and load(capsys, 0)[0].MY_RATE == 0.5
    assert PROGRAM.read_text().endswith('if __name__ == "__main__":\n    main()\n')


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("near = np.maximum(last_entry, 0)", "near = (", "has a mistake on line"),
        ("near = np.maximum(last_entry, 0)", "near = last_entry", "never below 0"),
        ("near = np.maximum(last_entry, 0)", "near = lats_entry", "`lats_entry`, which is not"),
        ("def through_box(", "@int\ndef through_box(", "TypeError"),
    ],
)
def test_a_broken_file_is_explained_and_ours_stands_in(old, new, words, capsys):
    solve_lessons(before=2)
    text = edit(old, new)
    module, said = load(capsys, 0, 1)
    assert words in said and "through_box (1.5)" in said
    assert not is_from_the_file(module.through_box)
    assert is_from_the_file(module.rays_of) != ("mistake on line" in said)
    run_cell(ANSWER + KEEPING)
    assert PROGRAM.read_text() == text and "was not saved" in capsys.readouterr().out


def test_a_file_as_windows_saves_it_is_the_same_file(capsys):
    solve_lessons(before=2)
    _, said = load(capsys, 0, 1)
    PROGRAM.write_text(PROGRAM.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load(capsys, 0, 1)[1] == said
    PROGRAM.write_text(PROGRAM.read_text(encoding="utf-8-sig"), encoding="utf-16")
    before = PROGRAM.read_bytes()
    run_cell(ANSWER + KEEPING)
    assert "UTF-8" in load(capsys, 1)[1] and PROGRAM.read_bytes() == before


def test_an_answer_that_would_not_work_in_the_file_is_not_saved(capsys):
    run_cell(MINE + KEEPING, crossings=run_cell(HELPER)["crossings"])
    assert "It uses `crossings`" in capsys.readouterr().out
    solve_lessons(before=1)
    edit("def adam(", "crossings = 3\n\n\ndef adam(")
    run_cell(ANSWER + KEEPING)
    assert "needs the name `crossings`" in capsys.readouterr().out
    assert MINE not in PROGRAM.read_text()


def test_an_import_that_an_editor_removed_comes_back_when_it_is_needed():
    solve_lessons(before=1)
    edit("import numpy as np\n", "")
    run_cell(ANSWER + KEEPING)
    assert "import numpy as np\n" in PROGRAM.read_text()


@settings(max_examples=5)
@given(st.permutations([part for part in parts().values() if part.lesson < 2]))
def test_the_file_is_the_same_in_whatever_order_it_is_written(order):
    PROGRAM.unlink(missing_ok=True)
    solve_lessons(before=2)
    in_turn = PROGRAM.read_text()
    PROGRAM.unlink()
    for part in order:
        save_part(part, part.ours)
    assert PROGRAM.read_text() == in_turn


def test_the_whole_program_stands_alone_and_takes_from_us_only_scenes_and_displays():
    solve_lessons(before=99)
    code = PROGRAM.read_text()
    known = defined_by(statements(HEADER))
    for part in parts().values():  # so the file works after any lesson
        [found] = statements(part.ours)
        assert found.defines == {part.name} and part.name not in known
        known.add(part.name)
        assert found.reads <= known, part.name
    assert set(re.findall(r"\b(?:nu|course)\.\w+", code)) == {"nu.load_scene", "course.Monitor"}
    assert "SOLUTION" not in code and len(ast.parse(code).body) > len(parts())


def command(*words):
    return subprocess.run(
        [sys.executable, PROGRAM, *words],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        timeout=2 * tiny.PATIENCE,
    )


@pytest.mark.slow
@pytest.mark.usefixtures("optimized")
def test_after_lesson_2_it_trains_from_the_command_line_and_replaces_no_file():
    solve_lessons(before=3)
    Path("turning.webp").write_text("mine")
    done = command("toy", "--size", "20", "--steps", "200")
    assert done.returncode == 0, done.stderr
    toy = nu.load_scene("toy", 10)
    blank = np.mean([nu.psnr(np.ones((20, 20, 3)), v.rgb(toy.background)) for v in toy.test])
    assert float(re.search(r"([\d.]+) dB on 16 test views", done.stdout)[1]) > blank + 7
    assert Path("turning.webp").read_text() == "mine"
    assert Image.open("turning-2.webp").n_frames == 40


@pytest.mark.slow
def test_with_a_blank_the_command_names_the_exercise():
    solve_lessons(before=3)
    edit(parts()["composite"].ours, parts()["composite"].blank)
    assert "Exercise 2.3 is not answered yet" in command("toy", "--size", "10").stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "method"),
    [("surround", "unbounded"), pytest.param("forward", "capture", marks=pytest.mark.long)],
)
@pytest.mark.usefixtures("optimized")
def test_at_the_end_it_trains_on_a_folder_of_photos(kind, method):
    solve_lessons(before=99)
    folder, choice = tiny.TESTS / f"fixtures/format1/scene-{kind}", ["--method", method]
    done = command(folder, "--steps", "40", "--out", "a.gif", *choice * (kind == "forward"))
    assert done.returncode == 0, done.stderr
    assert f"{method}, 40 steps" in done.stdout
    assert float(re.search(r"([\d.]+) dB on \d+ test views", done.stdout)[1]) > 10
    assert Image.open("a.gif").n_frames > 1
