"""The checks are fair: they pass the other right answers that students write, and no wrong one."""

import importlib
from pathlib import Path

import pytest
from course.answering import EXERCISES
from course.answers.marking import ANSWERS

from nerf_utils.course.exercises.checking import find_exercise

for file in sorted(Path(__file__).with_name("answers").glob("lesson*.py")):
    importlib.import_module(f"course.answers.{file.stem}")


@pytest.mark.parametrize(
    "answer", ANSWERS, ids=lambda a: f"{a.number}-{getattr(a.value, '__name__', a.value)}"
)
def test_it_gets_its_verdict(answer):
    outcome, message = find_exercise(answer.number).judge(answer.value)
    assert outcome == ("right" if answer.words is None else "wrong"), message
    assert (answer.words or "") in message


def test_every_exercise_has_answers_of_both_kinds():
    kinds = {(answer.number, answer.words is None) for answer in ANSWERS}
    assert kinds == {(number, is_right) for number in EXERCISES for is_right in (True, False)}
