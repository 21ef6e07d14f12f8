"""What a master notebook asks for, and which master a submission belongs to."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import NerfError
from ..blocks import HIDDEN_TESTS_NOTE, check_names_differ, exercise_blocks, without_hidden_tests
from ..exercises.checking import find_exercise
from ..lessons import CHECK, code_cells, lessons_by_number, read_notebook, source, tags
from .cells import definitions_in, names_in, statements_in

EXERCISE = re.compile(r"""^with\b[^\n#]*\bexercise\(\s*(?:name\s*=\s*)?(["'])(.*?)\1""", re.M)


@dataclass
class Scheme:
    title: str = field(default="", repr=False)  # not part of the digest, which is made of the repr
    points: dict[str, float] = field(default_factory=dict)  # by exercise, in the master's order
    answers: dict[str, str] = field(default_factory=dict)  # the variable that a check of ours takes
    tests: dict[str, str] = field(default_factory=dict)  # the code of the teacher's own
    visible_tests: dict[str, str] = field(default_factory=dict)  # as the student's copy has them
    imports: list[str] = field(default_factory=list)
    definitions: dict[str, int] = field(default_factory=dict)  # how often it defines each name

    @property
    def has_entry(self) -> bool:
        """Whether it trains and scores an entry, as the capstone does."""
        return any("score_entry" in code for code in self.tests.values())

    @property
    def tested_names(self) -> set[str]:
        """The definitions that its checks and tests look at."""
        named = [name for code in self.tests.values() for name in names_in(ast.parse(code))]
        return {*self.answers.values(), *named} & self.definitions.keys()


def read_scheme(master: Path) -> Scheme:
    scheme = Scheme(master.stem)
    try:
        cells = code_cells(master).values()
        check_names_differ(cells)
        for code in cells:
            if HIDDEN_TESTS_NOTE in code:
                raise ValueError("it is a student's copy, without your hidden tests")
            for number, answer in CHECK.findall(code):
                find_exercise(number)
                scheme.points[number] = 1
                scheme.answers[number] = answer
            for name, points, tests, _ in exercise_blocks(code):
                scheme.points[name] = points
                scheme.tests[name] = tests
        if not scheme.points:
            raise ValueError("it has no course.exercise or course.check")
        scheme.visible_tests = visible_tests_of(master)
    except (OSError, ValueError) as error:
        raise NerfError(f"Can't mark by {master}: {error}") from error
    imports = (n for n in statements_in(cells) if isinstance(n, ast.Import | ast.ImportFrom))
    scheme.imports = list(map(ast.unparse, imports))
    scheme.definitions = dict(sorted(definitions_in(cells).items()))
    return scheme


def visible_tests_of(master: Path) -> dict[str, str]:
    tests: dict[str, str] = {}
    for cell in read_notebook(master)["cells"]:
        if cell["cell_type"] == "code" and "solution" not in map(str.lower, tags(cell)):
            code = without_hidden_tests(source(cell).replace("\r\n", "\n"), is_code=True)
            blocks = [block for block in exercise_blocks(code) if not is_unseen(block.tests)]
            tests |= {block.name: block.tests for block in blocks}
    return tests


def is_unseen(tests: str) -> bool:
    """A block whose tests are all hidden has only this in the student's copy."""
    return tests.startswith("raise NotImplementedError(") and "\n" not in tests


def exercises_in(cells: Iterable[str]) -> set[str]:
    """The names of a submission's checks and blocks. Its cells need not be valid Python."""
    code = "\n".join(cells)
    numbers = {number for number, _ in CHECK.findall(code)}
    return numbers | {name for _, name in EXERCISE.findall(code)}


def lesson_of(exercises: Collection[str]) -> Path | None:
    lessons = {str(number): path for number, path in lessons_by_number().items()}
    numbers = [found[1] for name in exercises if (found := re.fullmatch(r"(\d+)\.\d+", name))]
    counts = Counter(number for number in sorted(numbers) if number in lessons)
    return lessons[counts.most_common()[0][0]] if counts else None


def scheme_by_definitions(cells: Collection[str], schemes: Sequence[Scheme]) -> Scheme | None:
    """For a notebook that has none of their exercises, perhaps because it lost its checks."""
    defined = definitions_in(cells).keys()
    if exercises_in(cells):  # it has others, so it takes more to believe that it is one of these
        schemes = [scheme for scheme in schemes if scheme.tested_names <= defined]
    schemes = [scheme for scheme in schemes if scheme.tested_names & defined]
    return max(schemes, key=lambda scheme: len(scheme.tested_names & defined), default=None)


def likeness(names: set[str], scheme: Scheme) -> float:
    """How many of its exercises and tested names are among these, less a half for each other."""
    wanted = scheme.points.keys() | scheme.tested_names
    return len(wanted & names) - len(wanted - names) / 2


def schemes_of(
    notebooks: Sequence[Collection[str]], masters: Sequence[Scheme]
) -> list[Scheme | None]:
    """For each notebook's cells, one of the masters or of our lessons. None if it is neither."""
    lessons: dict[Path, Scheme] = {}

    def by_exercises(cells: Collection[str]) -> Scheme | None:
        exercises = exercises_in(cells)
        if sharing := [master for master in masters if exercises & master.points.keys()]:
            # Two assignments may both have a "q1", so what the notebook defines counts too.
            names = exercises | definitions_in(cells).keys()
            return max(sharing, key=lambda master: likeness(names, master))
        # A teacher's own block may be called "1.1" too, so only checks tell of a lesson.
        if lesson := lesson_of({number for number, _ in CHECK.findall("\n".join(cells))}):
            if lesson not in lessons:
                lessons[lesson] = read_scheme(lesson)
            return lessons[lesson]
        return None

    def by_other_signs(cells: Collection[str]) -> Scheme | None:
        only = masters[0] if len(masters) == 1 and not exercises_in(cells) else None
        return scheme_by_definitions(cells, [*masters, *lessons.values()]) or only

    found = list(map(by_exercises, notebooks))
    return [scheme or by_other_signs(cells) for scheme, cells in zip(found, notebooks, strict=True)]
