"""Write the lessons for `make lessons` to run, each in a folder of its own.

python tools/rehearsal.py FOLDER

FOLDER/solved has each lesson as a learner has it who has answered everything so far, with a sixth
of the training. FOLDER/student has the student copies, with no answers and no my_nerf.py. They
train for only a few steps, so their asserts are left out and they score one view. In both, a turn
has only two frames, and a monitor draws fewer pictures.
"""

import ast
import re
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from nerf_utils.course.lessons import (
    Notebook,
    code_cells,
    lessons_by_number,
    notebook_bytes,
    one_page,
    read_notebook,
    source,
    student_copy,
    with_solution,
)
from nerf_utils.course.my_nerf.files import PROGRAM
from nerf_utils.course.my_nerf.parts import parts
from nerf_utils.course.my_nerf.saving import save_part

STEPS = re.compile(r"^((?:\w+_)?STEPS = )(\d+)", re.M)
JOB = re.compile(r"^(steps = )(?:None|\d+)", re.M)  # among a lesson's parameters
# What else the solved copies cut down. The capstone's first entry gets a lower bar to match.
SHORTER = {
    "BIG = 131_072": "BIG = 32_768",
    "render)\nassert plain >= 20": "render, 3_300_000)\nassert plain >= 16",
}
# What the student copies cut down, having no asserts to meet.
SMALLER = {
    "BIG = 131_072": "BIG = 4096",
    "resolution=160)": "resolution=48)",
    "TRIAL_STEPS, SAMPLES = 300": "TRIAL_STEPS, SAMPLES = 10",
    '"quick", steps=500': '"quick", steps=50',
    'given["scene"] or "toy")': 'given["scene"] or "toy", downscale=4)',
    '"toy")\npicture = toy.test': '"toy", downscale=2)\npicture = toy.test',
    "in true_views.items():": "in sorted(true_views.items())[:16]:",
    "in toy.test]": "in toy.test[:2]]",
    "max(first.image.shape) // 240": "max(first.image.shape) // 60",
}
TURNING = re.compile(r"\.show_turning\((?:frames=\d+(?:, )?)?")
# Work that no assert of a short training depends on: the frames of a video, timings, and detail.
CHEAPER = {
    "frames = 16": "frames = 2",
    "2 * np.pi, 24, endpoint": "2 * np.pi, 2, endpoint",
    "few_pixels) for _ in range(3)]": "few_pixels)]",
    "number % 125 == 1": "number % 1000 == 1",
    "TIMED = 4096": "TIMED = 256",
    "file, resolution=128)": "file, resolution=48)",
    "counts = [32, 256, 2048]": "counts = [32, 2048]",
}
IMPORT = "from nerf_utils import course\n"
ONE_VIEW = """\
_monitor.Monitor.score = (
    lambda self, views=None, score=_monitor.Monitor.score: score(self, (views or self.views)[:1])
)
"""


def write_program(folder: Path, before: int) -> None:
    """The my_nerf.py of a learner who has solved the lessons before that one."""
    with chdir(folder):
        PROGRAM.unlink(missing_ok=True)
        for part in parts().values():
            if part.lesson < before:
                save_part(part, part.ours)


def replaced(code: str, changes: dict[str, str]) -> str:
    for old, new in changes.items():
        code = code.replace(old, new)
    return code


def shortened(code: str) -> str:
    code = STEPS.sub(lambda found: f"{found[1]}{-(-int(found[2]) // 6)}", code)
    return JOB.sub(r"\g<1>300", replaced(with_solution(code), SHORTER))


def barely_trained(code: str) -> str:
    code = replaced(code, SMALLER)
    code = STEPS.sub(lambda found: f"{found[1]}{min(int(found[2]), 10)}", code)
    lines = JOB.sub(r"\g<1>10", code).split("\n")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Assert):
            blank = [""] * (node.end_lineno - node.lineno)
            lines[node.lineno - 1 : node.end_lineno] = [" " * node.col_offset + "pass", *blank]
    return "\n".join(lines)


def fewer_pictures(notebook: Notebook) -> str:
    """Code that thins a monitor's snapshots, which take longer than a short training's steps."""
    code = "from nerf_utils.course.display import monitor as _monitor\n"
    code += "_monitor.LATER_LOOPS = (1,)\n"
    plots_them = any(".history" in source(cell) for cell in notebook["cells"])
    return code if plots_them else code + "_monitor.FIRST_LOOP = (0.1, 1)\n"


def write(notebook: Notebook, edit: Callable[[str], str], path: Path, patch: str = "") -> None:
    opening = IMPORT + fewer_pictures(notebook) + patch
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            code = replaced(edit(source(cell)), CHEAPER | {IMPORT: opening})
            cell["source"] = TURNING.sub(".show_turning(frames=2, ", code)
    path.parent.mkdir(parents=True)
    path.write_bytes(notebook_bytes(notebook))


def check_replacements() -> None:
    """One that an edit of a lesson has outdated would only make the tests slow, and go unseen."""
    paths = *lessons_by_number().values(), one_page()
    code = "\n".join(cell for path in paths for cell in code_cells(path).values())
    if outdated := [old for old in SHORTER | SMALLER | CHEAPER if old not in code]:
        sys.exit(f"No lesson has {outdated} any longer. Update {__file__}")


def main(folder: Path) -> None:
    check_replacements()
    for number, path in lessons_by_number().items():
        solved, student = (folder / kind / path.stem / path.name for kind in ("solved", "student"))
        write(read_notebook(path), shortened, solved)
        write_program(solved.parent, before=number)
        write(student_copy(read_notebook(path)), barely_trained, student, ONE_VIEW)
    page = one_page()
    write(read_notebook(page), shortened, folder / "solved" / page.stem / page.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
