"""What every committed lesson must be like. None of this runs a lesson."""

import ast
import re
from pathlib import Path

import nbformat
import pytest

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.course.lessons import (
    CHECK,
    exercise_cells,
    is_assigned,
    lesson_files,
    one_page,
    read_notebook,
    source,
    student_copy,
    tags,
)
from nerf_utils.course.my_nerf.parts import parts
from nerf_utils.course.my_nerf.statements import statements

ROOT = Path(__file__).parents[1]


@pytest.fixture(params=lesson_files(), ids=lambda path: path.stem)
def path(request):
    return request.param


@pytest.fixture
def notebook(path):
    return read_notebook(path)


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell["outputs"]]


def readable_text(notebook):
    """Sources and outputs, without the pictures."""
    parts = [source(cell) for cell in notebook["cells"]]
    for output in outputs(notebook):
        shown = [text for kind, text in output.get("data", {}).items() if kind.startswith("text/")]
        parts += ["".join(text) for text in (output.get("text", ""), *shown)]
    return re.sub(r"base64,[\w+/=]+", "", "\n".join(parts))


def names(cell, context):
    nodes = ast.walk(ast.parse(source(cell)))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def test_it_is_a_small_valid_notebook(path, notebook):
    nbformat.validate(nbformat.read(path, as_version=4))
    assert path.stat().st_size < 1_000_000
    assert notebook["metadata"]["kernelspec"]["name"] == "python3"
    assert "widgets" not in notebook["metadata"]  # GitHub refuses to show some such notebooks
    assert not any("widget" in kind for out in outputs(notebook) for kind in out.get("data", {}))


def test_it_was_run_from_top_to_bottom_without_complaint(notebook):
    counts = [cell["execution_count"] for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    for output in outputs(notebook):
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr", output["text"]
    assert not re.findall(r"\w+Warning: .*", readable_text(notebook))


def test_it_names_no_local_path(notebook):
    pattern = r"(?<![\w.])/(?:home|Users|tmp|work|root|var|private)/\S*|site-packages|[A-Z]:\\\w+"
    assert not re.findall(pattern, readable_text(notebook))


def test_it_opens_with_a_title_a_question_and_a_picture(path, notebook):
    opening = source(notebook["cells"][0])
    assert opening.startswith(f"# Lesson {int(path.name[:2])}: ")
    for part in ("?", "](data:image/", "**You need**", "**It takes**"):
        assert part in opening


def test_its_first_code_is_the_set_up_cell(notebook):
    first = code_cells(read_notebook(ROOT / "notebooks/01_data_loading.ipynb"))[0]
    assert "setup" in tags(first)
    assert source(code_cells(notebook)[0]) == source(first)
    assert not code_cells(notebook)[0]["outputs"]


def test_it_uses_only_public_names(notebook):
    public = {"nu": nu.__all__, "course": course.__all__}
    for cell in code_cells(notebook):
        for node in ast.walk(ast.parse(source(cell))):
            if isinstance(node, ast.Import | ast.ImportFrom) and "nerf_utils" in ast.unparse(node):
                allowed = ("import nerf_utils as nu", "from nerf_utils import course")
                assert ast.unparse(node) in allowed
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in public:
                assert node.attr in public[node.value.id], ast.unparse(node)


def test_it_asserts_and_marks_stable_outputs(notebook):
    exercises = list(exercise_cells(notebook).values())
    others = [cell for cell in code_cells(notebook) if cell not in exercises]
    assert any("nbval-check-output" in tags(cell) and cell["outputs"] for cell in others)
    assert any("assert" in source(cell) for cell in others)


def test_no_compared_output_holds_a_slider_or_a_video(notebook):
    """Their bytes change with the version of Matplotlib or of an encoder."""
    for cell in code_cells(notebook):
        shown = ["".join(out.get("data", {}).get("text/html", "")) for out in cell["outputs"]]
        assert "nbval-check-output" not in tags(cell) or "base64," not in "".join(shown)


def test_its_exercises_are_solved_and_have_hints(path, notebook):
    exercises = exercise_cells(notebook)
    assert len(exercises) >= 2
    assert [number.partition(".")[2] for number in exercises] == [
        *map(str, range(1, len(exercises) + 1))
    ]
    for number, cell in exercises.items():
        task = source(notebook["cells"][notebook["cells"].index(cell) - 1])
        assert number.startswith(f"{int(path.name[:2])}.") and f"Exercise {number}" in task
        assert "<summary>Hint</summary>" in task
        assert "nbval-check-output" in tags(cell)
        assert f"✓ Exercise {number}" in readable_text({"cells": [cell]})


def answers_in_use(notebook):
    """The name of each answer that a later cell uses, with the exercise's cell."""
    cells = code_cells(notebook)
    for cell in exercise_cells(notebook).values():
        name = CHECK.search(source(cell))[2]
        later = [other for other in cells[cells.index(cell) + 1 :] if "solution" not in tags(other)]
        if any(name in names(other, ast.Load) for other in later):
            yield name, cell


def test_an_answer_is_used_or_is_called_a_warm_up(notebook):
    used = [cell for _, cell in answers_in_use(notebook)]
    for number, cell in exercise_cells(notebook).items():
        task = source(notebook["cells"][notebook["cells"].index(cell) - 1])
        is_warm_up = bool(re.search(rf"Exercise {number}: .*\(a warm-up", task))
        assert (cell in used) != is_warm_up or is_assigned(number), number


def test_an_answer_that_is_used_falls_back_on_ours(notebook):
    for name, cell in answers_in_use(notebook):
        fallback = rf'^{name} = course.yours_or_ours\("[\d.]+", {name}(, keep=True)?\)$'
        is_for_marks = is_assigned(CHECK.search(source(cell))[1])
        assert bool(re.search(fallback, source(cell), re.M)) != is_for_marks


def test_it_has_problems_for_paper(notebook):
    solutions = readable_text(notebook).count("<summary>Solution</summary>")
    assert solutions in (2, 3)


def test_it_loads_each_lesson_whose_answers_it_uses(notebook):
    """Or it would not say that ours stand in."""
    code = "\n".join(source(cell) for cell in code_cells(notebook))
    loaded = re.findall(r"\d+", "".join(re.findall(r"load_my_nerf\((.*)\)", code)))
    imports = [n for n in ast.walk(ast.parse(code)) if getattr(n, "module", "") == "my_nerf"]
    waiting = {alias.name for node in imports for alias in node.names}
    while waiting:
        part = parts()[waiting.pop()]
        assert str(part.lesson) in loaded or not part.exercise, part.name
        waiting |= (statements(part.ours)[0].reads & parts().keys()) - {part.name}


@pytest.mark.parametrize(
    ("lesson", "width", "least"),
    [
        (2, 100, 24),
        (3, 100, 24),
        (4, 100, 24),
        (5, 100, 24),
        (6, 200, 29),
        (11, 100, 29),
        (13, 100, 28),
    ],
)
def test_the_saved_scoreboard_reaches_the_score_that_the_course_promises(lesson, width, least):
    text = readable_text(read_notebook(lesson_files()[lesson]))
    row = re.search(rf"^{lesson} .* toy, {width} px +([\d.]+) dB .* (\d+) of \2$", text, re.M)
    assert float(row[1]) >= least


def test_the_nerf_on_one_page_is_short_and_takes_only_the_data_from_us():
    notebook = read_notebook(one_page())
    code = "\n".join(source(cell) for cell in code_cells(notebook))
    assert len([line for line in code.splitlines() if line.strip()]) <= 150
    assert set(re.findall(r"\b(?:nu|course)\.\w+", code)) == {"nu.load_scene"}
    assert "jax.lax.map(jax.checkpoint(" in code and one_page().stat().st_size < 1_000_000
    test_it_was_run_from_top_to_bottom_without_complaint(notebook)
    test_its_first_code_is_the_set_up_cell(notebook)


def test_it_points_to_the_glossary_and_to_papers(notebook):
    text = readable_text(notebook)
    for part in ("../docs/glossary.md", "## To read", "../docs/reading.md", "$$"):
        assert part in text
    reading = (ROOT / "docs/reading.md").read_text(encoding="utf-8")
    assert [link for link in re.findall(r"https://arxiv[^)]*", text) if link not in reading] == []


def test_no_cell_is_too_long_to_read(notebook):
    for cell in code_cells(notebook):
        assert len(cell["source"]) <= 45 or "parameters" in tags(cell), source(cell)


def test_the_student_copy_holds_no_solution(notebook):
    text = readable_text(student_copy(notebook))
    assert "SOLUTION" not in text
    assert "✓ Exercise" not in text


def test_no_output_in_the_student_copy_comes_from_an_answer(notebook):
    answers = {CHECK.search(source(cell))[2] for cell in exercise_cells(notebook).values()}
    answers |= parts().keys()
    for cell in code_cells(student_copy(notebook)):
        own = {node.name for node in ast.walk(ast.parse(source(cell))) if hasattr(node, "name")}
        uses_an_answer = answers & names(cell, ast.Load) - own - names(cell, ast.Store)
        assert not (cell["outputs"] and uses_an_answer), source(cell)


def test_its_links_lead_somewhere(path, notebook):
    prose = "\n".join(source(c) for c in notebook["cells"] if c["cell_type"] == "markdown")
    for target in re.findall(r"\]\(((?!https?:|data:|#)[^)#\s]+)[^)]*\)", prose):
        assert (path.parent / target).exists(), target
