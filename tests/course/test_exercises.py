"""Every exercise of every lesson: its solution passes, and its blank and its mistakes don't."""

import pytest
from course.answering import EXERCISES, cell_of, given_to

from nerf_utils.course.exercises.checking import find_exercise
from nerf_utils.course.lessons import without_solution

pytestmark = pytest.mark.parametrize("number", EXERCISES)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_solution_passes(number, capsys):
    exec(cell_of(number), given_to(number))
    assert f"✓ Exercise {number}" in capsys.readouterr().out


def test_the_blank_is_unanswered_and_raises_nothing(number, capsys):
    exec(without_solution(cell_of(number)).replace(", keep=True", ""), given_to(number))
    assert f"○ Exercise {number}" in capsys.readouterr().out


def test_each_usual_mistake_is_named(number):
    exercise = find_exercise(number)
    assert exercise.mistakes
    for message, answer in exercise.mistakes.items():
        assert exercise.judge(answer) == ("wrong", message)
