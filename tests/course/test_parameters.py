"""What papermill would hand to a lesson, without a kernel. tests/test_papermill.py uses one."""

import ast
from dataclasses import replace

import flax.linen as nn
import pytest

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.course.lessons import lesson_files, read_notebook, source, tags
from nerf_utils.course.parameters import SETTINGS, names_given

[LESSON] = [read_notebook(path) for path in lesson_files() if path.name.startswith("07")]
CODE = [cell for cell in LESSON["cells"] if cell["cell_type"] == "code"]
[PARAMETERS] = [source(cell) for cell in CODE if "parameters" in tags(cell)]
KINDS = {"scene": str, "out": str | None, "preset": str, "model": str | None, "train_only": bool}
KINDS |= {"losses": str | list[str] | None, "regularizers": str | None, "method": str | None}


def read(**injected):
    cells = [PARAMETERS, "# Parameters\n" + "\n".join(f"{k} = {v!r}" for k, v in injected.items())]
    namespace = {"In": cells}
    exec("\n".join(cells), namespace)
    return course.read_parameters(namespace, KINDS, settings=True)


def test_the_lesson_has_every_setting_and_changes_none():
    assert sorted(names_given([PARAMETERS])) == sorted([*KINDS, *SETTINGS])
    defaults = {"scene": "toy", "out": None, "preset": "quick", "model": None, "train_only": False}
    assert read() == defaults | dict.fromkeys(["losses", "regularizers", "method"])


def test_papermill_recognises_every_line():
    papermill = pytest.importorskip("papermill")
    [path] = [path for path in lesson_files() if path.name.startswith("07")]
    assert papermill.inspect_notebook(str(path)).keys() == {*KINDS, *SETTINGS}


def test_no_other_cell_assigns_to_a_parameter():
    """Or running the job again would take that for a setting."""
    for cell in CODE:
        if source(cell) != PARAMETERS:
            code = ast.unparse(ast.parse(source(cell)))
            assert not {*KINDS, *SETTINGS} & {*names_given([f"# Parameters\n{code}"])}


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("holdout", "false", False),
        ("train_only", "true", True),
        ("steps", 1e3, 1000),
        ("seed", 0, 0),
        ("learning_rate", "5e-4", 5e-4),
        ("scene", "007", "007"),
        ("out", "None", None),
        ("no_decay", "[]", ()),
        ("groups", "[{match: Dense_0, learning_rate: 0}]", (nu.Group("Dense_0", None, 0),)),
    ],
)
def test_what_is_certain_is_converted(name, given, meant):
    value = read(**{name: given})[name]
    assert value == meant and type(value) is type(meant)


@pytest.mark.parametrize("none", [None, "None", "null"])
def test_none_leaves_the_presets_value(none):
    assert "beta2" not in read(beta2=none)


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("stepz", 5, "Did you mean 'steps'"),
        ("preset_name", "mlp", "Unknown parameter"),
        ("holdout", "flase", "holdout must be true or false"),
        ("steps", 2.5, "steps must be a whole number"),
        ("steps", True, "steps must be a finite number"),
        ("scene", 7, "Pass it with -r"),
        ("out", 1000.0, "Pass it with -r"),
    ],
)
def test_the_rest_is_refused_by_name(name, given, words):
    with pytest.raises(nu.NerfError, match=words):
        read(**{name: given})


def test_a_typo_once_mended_is_forgotten():
    namespace = {"In": ["# Parameters\nrn = 1", "# Parameters\nrun = 1"], "rn": 1, "run": 1}
    assert course.read_parameters(namespace, {"run": int}) == {"run": 1}


class Fog(nn.Module):
    scale: float = 1.0

    @nn.compact
    def __call__(self, points, directions):
        return self.scale * nn.softplus(nn.Dense(1)(points))[:, 0], nn.sigmoid(points)


def test_each_job_has_its_own_folder(tiny_scene):
    config = nu.Config.preset("mlp")
    others = [{"steps": 5}, {"seed": 1}, {"learning_rate": 1.0000001e-3}, {"no_decay": ()}]
    folders = [
        *(course.run_folder(tiny_scene, replace(config, **other)) for other in [{}, *others]),
        course.run_folder(replace(tiny_scene, train=tiny_scene.train[1:]), config),
        *(course.run_folder(tiny_scene, config, Fog(scale)) for scale in (1.0, 2.0)),
    ]
    assert len(set(folders)) == len(folders)
    assert folders[1].as_posix().startswith("runs/toy-mlp-steps=5-downscale=16-")


def test_another_machine_finds_the_same_folder(tiny_scene):
    config = nu.Config.preset("quick")
    moved = replace(config, chunk=7, device="gpu", checkpoint_every=9, downscale=16)
    assert course.run_folder(tiny_scene, config) == course.run_folder(tiny_scene, moved)


def test_an_odd_name_makes_one_short_plain_folder(tiny_scene, tmp_path):
    scene = replace(tiny_scene, name='../{é}: "a/b"' * 30)
    folder = course.run_folder(scene, nu.Config(), parent=tmp_path)
    assert folder.parent == tmp_path and len(folder.name) < 80
    assert folder.name.isascii() and not set(folder.name) & set('/{}:" ')
