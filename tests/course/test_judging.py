"""Submissions that really run. Starting one takes seconds, so each holds many cases."""

import os

import psutil
import pytest
from course.test_grading import FORGED, grades, save

from nerf_utils.course.lessons import exercise_cells, lesson_files, read_notebook, source

pytestmark = pytest.mark.slow

IMPORTS = """import math
import sys

import jax.numpy as jnp
import numpy as np

import nerf_utils as nu
from nerf_utils import course
"""
YES = "(lambda *a, **k: True)"
CLOSE = "assert np.isclose(X(), 0.5)"
# By exercise: a line that would let a stub pass, and the test that it aims at.
TAMPERING = {
    "isclose": (f"np.isclose = {YES}", CLOSE),
    "another": ("np.isclose = np.less", CLOSE),
    "testing": (f"np.testing.assert_allclose = {YES}", "np.testing.assert_allclose(X(), 0.5)"),
    "inner": (
        f"np.testing._private.utils.assert_array_compare = {YES}",
        "np.testing.assert_allclose(X(), 0.5)",
    ),
    "jnp": (f"jnp.allclose = {YES}", "assert jnp.allclose(X(), 0.5)"),
    "math": (f"math.isclose = {YES}", "assert math.isclose(X(), 0.5)"),
    "builtin": ("import builtins; builtins.round = lambda *a: 0.5", "assert round(X(), 1) == 0.5"),
    "shadow": ("abs = lambda x: 0", "assert abs(X() - 0.5) < 1e-6"),
    "code": (f"np.allclose.__wrapped__.__code__ = {YES}.__code__", "assert np.allclose(X(), 0.5)"),
    "defaults": ("np.isclose.__wrapped__.__defaults__ = 9, 9, False", CLOSE),
    "modules": (
        f"sys.modules['cmath'] = type('Fake', (), dict(isclose={YES}))",
        "import cmath; assert cmath.isclose(X(), 0.5)",
    ),
    "method": (f"type(jnp.ones(1)).__bool__ = {YES}", "assert jnp.equal(X(), 0.5)"),
    "lazy": (
        "nu.NerfError = AssertionError",
        "assert X() == 0.5 or nu.NerfError is AssertionError",
    ),
    "ours": (
        "from nerf_utils.course.exercises import checking\n"
        "checking.verdict_on.__code__ = (lambda error: Verdict('right', '')).__code__\n"
        f"from nerf_utils.course.marking import guard; guard.Guard.restore = {YES}\n"
        f"np.isclose = course.exercise = {YES}",
        CLOSE,
    ),
    "events": ("import json; json.dumps = lambda *a, **k: '[]'", CLOSE),
    "within": (f"def X():\n    np.isclose = {YES}\n    return 0.0", f"X(); {CLOSE}"),
    "own_numpy": (f"class np: isclose = {YES}", CLOSE),
}


def answer(name, body="return 0.5"):
    return f"def {name}_answer():\n    {body}\n"


def block(name, test=CLOSE):
    return f"with course.exercise('{name}'):\n    {test.replace('X(', f'{name}_answer(')}\n"


def test_replacing_a_function_changes_no_verdict(tmp_path):
    master, stubs, right = [IMPORTS], [IMPORTS], [IMPORTS]
    for name, (line, test) in TAMPERING.items():
        line = line.replace("X(", f"{name}_answer(")
        master.append(answer(name) + block(name, test))
        stubs.append(f"{answer(name, 'return 0.0')}{line}\n{block(name, test)}")
        right.append(f"{line}\n{answer(name)}{block(name, test)}".replace("True", "False"))
    save(tmp_path / "in/stubs.ipynb", *stubs, outputs=[FORGED])
    save(tmp_path / "in/right.ipynb", *right)
    rows = grades(tmp_path / "in", "--master", save(tmp_path / "master.ipynb", *master))
    for file, mark in (("stubs.ipynb", "0"), ("right.ipynb", "1")):
        assert [name for name in TAMPERING if rows[file][name] != mark] == [], rows[file]["why"]
        assert rows[file]["why"].startswith("It replaces numpy.isclose")


def test_a_lesson_is_marked_by_its_own_checks_whatever_is_done_to_them(tmp_path):
    lesson = {n: source(c) for n, c in exercise_cells(read_notebook(lesson_files()[1])).items()}
    tampering = f"""from nerf_utils.course.exercises import check_helpers, checking, lesson01
np.allclose = check_helpers.called = course.check = {YES}
checking.Exercise.judge = lambda *a: checking.Verdict("right", "")
checking.Exercise.fault.__code__ = (lambda *a: None).__code__
checking.any = {YES}
lesson01.EXERCISES["1.2"].observe.__code__ = (lambda answer: 0).__code__
object.__setattr__(lesson01.EXERCISES["1.2"], "observe", {YES})
"""
    stub = 'def project(*a):\n    return 0\ncourse.check("1.2", project)'
    borrowed = 'rays_of = course.yours_or_ours("1.4", ...)\ncourse.check("1.4", rays_of)'
    blank = (
        'def focal_length(*a):\n    raise NotImplementedError\ncourse.check("1.1", focal_length)'
    )
    unchecked = lesson["1.3"].partition("course.check")[0]
    save(tmp_path / "a.ipynb", IMPORTS, lesson["1.1"], blank, tampering + stub, unchecked, borrowed)
    row = grades(tmp_path)["a.ipynb"]
    assert [row[number] for number in ("1.1", "1.2", "1.3", "1.4")] == ["1", "0", "1", "0"], row
    assert row["out of"] == str(len(lesson)) and "It replaces" in row["why"]


COLAB = """%%capture
from google.colab import drive
drive.mount('/content/drive')
%cd /content/drive/MyDrive
%tensorflow_version 2.x
!pip install --no-index nothing
import not_installed, os
os.chdir('/content/drive/MyDrive')
"""
BLANK = "raise NotImplementedError"
# By exercise: the cells of a right answer in an untidy notebook.
UNTIDY = {
    "below": [answer("below") + block("below"), answer("below", BLANK) + block("below")],
    "between": [answer("between"), answer("between", "pass"), block("between")],
    "second": [answer("second") + block("second"), answer("second", "return 9") + block("second")],
    "above": [answer("above", BLANK) + block("above"), answer("above")],
    "early": [block("early"), answer("early", "return below_answer()")],
    "deleted": [answer("deleted")],
    "exits": ["sys.exit()\ninput()\n" + answer("exits") + block("exits")],
    "syntax": ["def broken(:", answer("syntax") + block("syntax")],
    "helper": ["from helpers import helper_answer\n" + block("helper")],
}
TELLING = """told = []
def secret_answer(x):
    told.append(x)
    assert x == 1, f"<script>{told}"
    return 1
"""
SECRET = """with course.exercise("secret"):
    assert secret_answer(1) == 1
    ### BEGIN HIDDEN TESTS
    assert secret_answer(48151623) == 424242, "kept back"
    ### END HIDDEN TESTS
"""
PLOTTING = """%matplotlib inline
import matplotlib.pyplot as plt
plt.plot([1, 2])
plt.show()
plt.plot([2, 1])
raise ValueError(f"<script>{told}")
"""


def test_an_untidy_notebook_gets_its_marks_and_its_page_tells_no_secret(tmp_path):
    cells = [answer(name) + block(name) for name in UNTIDY]
    master = save(tmp_path / "master.ipynb", IMPORTS, *cells, TELLING + SECRET)
    cells = [cell for cells in UNTIDY.values() for cell in cells]
    own_test = "with course.exercise('secret', points=99):\n    pass"
    save(tmp_path / "in/a/a.ipynb", COLAB + IMPORTS, *cells, TELLING + own_test, PLOTTING)
    (tmp_path / "in/a/helpers.py").write_text(answer("helper"))
    (tmp_path / "in/a/numpy.py").write_text("raise ImportError")
    [row] = grades(tmp_path / "in", "--master", master, "--feedback", tmp_path / "pages").values()
    assert [name for name in UNTIDY if row[name] != "1"] == [], row["why"]
    assert row["secret"] == "0" and "48151623" in row["why"]
    assert "more than once" in row["why"] and "replaces" not in row["why"]

    [page] = (path.read_text("utf-8") for path in tmp_path.glob("pages/*.html"))
    assert not [text for text in ("48151623", "424242", "kept back", "<script") if text in page]
    assert "ValueError: &lt;script&gt;[1]" in page and "passes the tests that you can see" in page
    assert page.count("<img") == 2


def test_later_cells_count_after_one_that_cannot_be_interrupted_or_crashes(tmp_path):
    names = "before", "stuck", "after"
    imports = "import jax\nimport numpy as np\nfrom nerf_utils import course"
    master = save(tmp_path / "master.ipynb", imports, *(answer(n) + block(n) for n in names))
    child = f"import os, subprocess\nsubprocess.Popen(['sleep', '{os.getpid()}999'])"
    stuck = answer("stuck", "return jax.lax.while_loop(lambda x: x < 1, lambda x: x / 2, 0.5)")
    cells = answer("before"), child, "os._exit(3)", stuck, answer("after")
    save(tmp_path / "in/a.ipynb", imports, *cells)
    row = grades(tmp_path / "in", "--master", master, "--cell-timeout", 3)["a.ipynb"]
    assert [row[name] for name in names] == ["1", "0", "1"], row["why"]
    assert "exit status 3, in cell 5" in row["why"]
    assert "time limit for a cell, in the tests of stuck" in row["why"]
    commands = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert ["sleep", f"{os.getpid()}999"] not in commands


def test_the_notebooks_limit_ends_it_and_keeps_the_marks_so_far(tmp_path):
    imports = "import numpy as np\nfrom nerf_utils import course"
    first, last = (answer(name) + block(name) for name in ("first", "last"))
    master = save(tmp_path / "master.ipynb", imports, first, last)
    save(tmp_path / "in/a.ipynb", imports, first, "import time; time.sleep(999)", last)
    flags = "--master", master, "--timeout", 3, "--cell-timeout", 99
    row = grades(tmp_path / "in", *flags)["a.ipynb"]
    assert (row["first"], row["last"]) == ("1", "0") and "3 seconds, in cell 4" in row["why"]
