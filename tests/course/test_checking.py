"""What a learner is told when an answer is none of the declared ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from nerf_utils import NerfError, course
from nerf_utils.course.exercises.checking import Exercise, find_exercise
from nerf_utils.course.lessons import student_copy, without_solution

DOUBLE = Exercise(right=lambda x: 2 * x, mistakes={}, observe=lambda f: f(jnp.arange(1.0, 4)))


def misspelt(x):
    return x.dubble()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda x: None, "`return` missing"),
        (lambda x: x.sum(), "is (), and should be (3,)"),
        (lambda x: (x, x), "a tuple of 2 parts"),
        (lambda x: x * np.nan, "NaN"),
        (lambda x: np.array(["2", "4", "6"]), "should be numbers"),
        (lambda x: 3 * x, "isn't it"),
        (misspelt, "AttributeError at `return x.dubble()`"),
        (7, "TypeError"),
    ],
)
def test_an_unexpected_answer_is_explained(answer, words):
    outcome, message = DOUBLE.judge(answer)
    assert outcome == "wrong" and words in message


def test_any_way_to_the_right_result_passes():
    assert DOUBLE.judge(lambda x: np.float64(x) + np.float64(x)).outcome == "right"


def test_a_wrong_answer_points_to_a_solution_that_passes(capsys):
    course.check("1.1", lambda angle, width: 1.0)
    assert 'course.solution("1.1")' in capsys.readouterr().out
    course.solution("1.1")
    code = capsys.readouterr().out
    assert "SOLUTION" not in code
    exec(code, {"np": np, "course": course})
    assert "✓" in capsys.readouterr().out


@pytest.mark.parametrize("number", ["1.9", "0.0", "99.1", "weights", 3])
def test_an_unknown_exercise_is_an_error(number):
    for call in (lambda: course.check(number, 0), lambda: course.solution(number)):
        with pytest.raises(NerfError, match="no exercise"):
            call()


def test_blanks_keep_the_code_around_them():
    master = "def f():\n    a = 1\n    # BEGIN SOLUTION\n    b = 2\n\n    # END SOLUTION\n"
    master += "c = 3  # SOLUTION"
    lines = [line.split("  #")[0] for line in without_solution(master).splitlines()]
    assert lines == ["def f():", "    a = 1", "    raise NotImplementedError", "c = ..."]


def test_the_student_keeps_no_output_but_an_illustration():
    def cell(*tags):
        return {"cell_type": "code", "source": ["1"], "metadata": {"tags": tags}, "outputs": ["1"]}

    master = {"cells": [cell("illustration"), cell(), cell("solution")]}
    assert [cell["outputs"] for cell in student_copy(master)["cells"]] == [["1"], []]
    assert [cell["outputs"] for cell in master["cells"]] == [["1"]] * 3


def notebook_of(code):
    cell = {"cell_type": "code", "source": [code], "metadata": {}, "outputs": ["secret"]}
    return {"cells": [cell]}


BLOCK = "def f():\n    # BEGIN SOLUTION\n    return secret\n    # END SOLUTION\n"


@pytest.mark.parametrize(
    "code",
    [
        BLOCK,
        BLOCK + "course.check('1.1', f)",
        BLOCK + 'course.check(\n    "10.12", f\n)',
        BLOCK.replace("\n", "  \r\n"),
        BLOCK.replace("    ", "\t").replace("# ", "### "),
        BLOCK.lower().replace("# ", "#"),
        "x = secret # solution",
        "def f():\n    return secret  # SOLUTION",
        "# BEGIN SOLUTION\nx = secret\n# END SOLUTION",
    ],
)
def test_no_solution_reaches_a_student(code):
    assert "secret" not in str(student_copy(notebook_of(code)))


@pytest.mark.parametrize(
    "code",
    [
        BLOCK.replace("END", "EDN"),
        BLOCK.replace("BEGIN", "BEGN"),
        BLOCK.replace("# END SOLUTION", "") + BLOCK,
        "x = (  # SOLUTION\n    secret\n)",
        "x = (\n    secret\n)  # SOLUTION",
        "x = secret  # SOLUTION: two",
        'def f():\n    return secret\ncourse.check("1.1", f)',
    ],
)
def test_unclear_markers_give_no_student_copy(code):
    with pytest.raises(NerfError, match="in cell 1"):
        student_copy(notebook_of(code))


@pytest.mark.parametrize(
    ("number", "answer"),
    [
        ("2.1", lambda p: jnp.where((abs(p) < 0.5).all(axis=1), 20.0, 0.0)),
        ("2.1", lambda p: jnp.where((abs(p) < 0.65).all(axis=-1), 20.0, 0.0)),
        ("2.1", lambda p: jnp.where((abs(p[..., :2]) < 0.5).all(axis=-1), 20.0, 0.0)),
        ("0.3", lambda p, g, rate: jax.tree.leaves(jax.tree.map(lambda p, g: p - rate * g, p, g))),
        ("0.3", lambda p, g, rate: jax.tree.map(lambda p, g: p - 0.1 * g, p, g)),
    ],
)
def test_a_near_miss_is_wrong(number, answer):
    assert find_exercise(number).judge(answer).outcome == "wrong"


def test_a_verdict_names_the_part_and_tries_jit_and_gradients():
    exercise = find_exercise("2.3")

    def spoilt(change):
        return exercise.judge(lambda *given: change(*exercise.right(*given))).message

    assert spoilt(lambda w, c: (w, 1 - c)) == (
        "There is a mistake in the colour. These are right: the weights."
    )
    assert "Return 2 things" in spoilt(lambda w, c: c)
    assert "doesn't work under `jit`" in spoilt(lambda w, c: (np.asarray(w), c))
    stopped = spoilt(lambda w, c: (jax.lax.stop_gradient(w), c))
    assert "mistake in the gradient with respect to the density" in stopped


def test_later_cells_get_the_answer_only_once_it_passes(capsys):
    def mine(angle, width):
        return width / 2 / np.tan(angle / 2)

    assert course.yours_or_ours("1.1", mine) is mine
    assert "on your answer" in capsys.readouterr().out
    ours = course.yours_or_ours("1.1", lambda angle, width: width)
    assert course.yours_or_ours("1.1", ours)(1, 9) == ours(1, 9) == mine(1, 9)
    assert capsys.readouterr().out.count("on our answer") == 2


def test_our_answer_is_not_passed_off_as_the_learners(capsys):
    in_its_place = course.yours_or_ours("2.1", lambda points: points[..., 0])
    capsys.readouterr()
    for answer in (in_its_place, jax.jit(in_its_place)):
        course.check("2.1", answer)
        assert capsys.readouterr().out.startswith("○ Exercise 2.1: This is our answer")


def test_the_capstone_gives_out_no_solution():
    for ask in (course.solution, lambda number: course.yours_or_ours(number, None)):
        with pytest.raises(NerfError, match="capstone is an assignment"):
            ask("14.1")
