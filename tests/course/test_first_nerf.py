"""Lesson 2's NeRF is made of the learner's functions, and of ours until they are written."""

import re

import matplotlib.pyplot as plt
import pytest

from nerf_utils import course
from nerf_utils.bundled import bundled
from nerf_utils.course.lessons import read_notebook, source, student_copy

ANSWERS = "stratified", "composite", "encode", "__call__"


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg")
@pytest.mark.parametrize("is_solved", [True, False])
def test_it_trains_through_the_learners_functions_if_there_are_any(is_solved, monkeypatch, capsys):
    """The whole lesson, but with little training, and so without its asserts or its sliders."""
    plt.switch_backend("agg")
    monkeypatch.setattr(course, "show_slider", lambda *_: None)
    notebook = read_notebook(bundled("notebooks") / "02_volume_rendering.ipynb")
    calls, in_training = [], []
    namespace = {"calls": calls, "__name__": __name__}
    for cell in (notebook if is_solved else student_copy(notebook))["cells"]:
        if cell["cell_type"] == "code":
            code = re.sub(r"\b(800|1000|1500|2000)\b", "100", source(cell))
            noting = rf"^( *)def ({'|'.join(ANSWERS)})\(.*"
            code = re.sub(noting, r'\g<0>\n\1    calls.append("\2")', code, flags=re.M)
            calls.clear()
            exec(compile(code, "a cell", "exec", optimize=1), namespace)
            in_training += calls if "stages = fit(predict" in code else []
    plt.close("all")
    assert set(in_training) == (set(ANSWERS) if is_solved else set())
    assert capsys.readouterr().out.count("on your answer" if is_solved else "on our answer") == 5
    assert namespace["seen"].opacity.max() > 0.5
