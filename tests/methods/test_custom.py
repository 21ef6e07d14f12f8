import flax.linen as nn
import jax
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.methods.custom.checking import checked_model
from nerf_utils.runs.checkpoints import latest_checkpoint
from nerf_utils.runs.programs import is_same
from nerf_utils.training.trying import model_program

SOURCE = """
import flax.linen as nn
import jax
import numpy as np

GAIN = 3.0
WAVES = np.array([1.0, 2.0])
width = 0


@jax.jit
def encode(x):
    return sum([jax.numpy.sin(wave * GAIN * x) for wave in WAVES])


def unused():
    return 1


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.tanh(nn.Dense(4)(x))


class MyField(nn.Module):
    width: int = 5
    OFFSET = 1

    def setup(self):
        self.layers = [Block() for _ in range(2)]
        self.head = nn.Dense(self.width)

    def _raw(self, points):
        return self.head(self.layers[0](encode(points)))

    def __call__(self, points, directions):
        raw = self._raw(points)
        return nn.softplus(raw[:, 3] - self.OFFSET), nn.sigmoid(raw[:, :3])
"""


def saved(folder, source=SOURCE, name="my field.py"):
    (folder / name).write_text(source)
    return f"{folder / name}:MyField"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return model_program(checked_model(saved(tmp_path_factory.mktemp("model"))))


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("nn.softplus", "nn.relu", True),
        ("layers[0]", "layers[1]", True),
        ("[1.0, 2.0]", "[1.0, 4.0]", True),
        ("OFFSET = 1", "OFFSET = 2", True),
        ("nn.Dense(4)", "nn.Dense(4, kernel_init=nn.initializers.he_normal())", True),
        ("return 1", "return 2", False),
        ("encode", "waves_of", False),
        ("import jax\n", "import jax\n\n# A remark.\n", False),
    ],
)
def test_an_edit_counts_if_it_changes_what_is_computed(old, new, matters, program, tmp_path):
    after = model_program(checked_model(saved(tmp_path, SOURCE.replace(old, new), "moved.py")))
    assert is_same(program, after) != matters
    under_other_libraries = program._replace(traced="other", traced_with="other")
    assert is_same(under_other_libraries, after) != matters


@pytest.mark.slow
def test_a_model_from_a_file_trains_and_is_needed_to_open_its_run(tiny_scene, tmp_path):
    model, out = saved(tmp_path), tmp_path / "run"
    run = nu.train(tiny_scene, tiny.config(), out, model)
    jax.tree.map(np.testing.assert_array_equal, nu.load_run(out, model).params, run.params)
    before = tiny.contents(out)
    with pytest.raises(nu.NerfError, match=r"holds no code.*--model FILE\.py:MyField"):
        nu.load_run(out)
    with pytest.raises(nu.NerfError, match="the model was MyField, and is now the preset's own"):
        nu.train(tiny_scene, tiny.config(steps=9), out)
    with pytest.raises(nu.NerfError, match=r"was MyField\(width=5\), and is now MyField\(width=6"):
        nu.load_run(out, checked_model(model).clone(width=6))
    saved(tmp_path, SOURCE.replace("nn.tanh", "nn.gelu"))  # as long, and perhaps in the same second
    with pytest.raises(nu.NerfError, match="the source of the model MyField has changed"):
        nu.train(tiny_scene, tiny.config(steps=9), out, model)
    assert tiny.contents(out) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("raw[:, 3]", "raw[:, 3:4]", r"For n = 7 it returned \(7, 1\) and \(7, 3\)"),
        (", nn.sigmoid(raw[:, :3])", "", r"it returned \(7,\)$"),
        ("points, directions", "points", r"must take \(points, directions\).*TypeError"),
        ("nn.tanh(", "nn.Dropout(0.5, deterministic=False)(", "but it raised.*PRNG"),
        ("nn.tanh(", "nn.BatchNorm(False)(", "but it raised.*batch_stats"),
        ("self._raw(points)", "points[:, [0, 1, 2, 2]]", "no parameters to train"),
        ("width: int = 5", "width: int", "missing 1 required"),
        ("import jax\n", "import jax(\n", r"Can't load the model in .*my field\.py: SyntaxError"),
        ("class MyField", "class Mine", r"my field\.py defines no MyField"),
        ("MyField(nn.Module)", "MyField", r"must be a flax\.linen\.Module"),
    ],
)
def test_a_faulty_model_is_explained_before_training(old, new, message, tiny_scene, tmp_path):
    model = saved(tmp_path, SOURCE.replace(old, new))
    with pytest.raises(nu.NerfError, match=message):
        nu.train(tiny_scene, tiny.config(), tmp_path / "run", model)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("reference", ["field.py", "MyField", "field.txt:MyField", "no.py:MyField"])
def test_a_bad_reference_is_quoted(reference):
    with pytest.raises(nu.NerfError, match=reference.partition(":")[0]):
        checked_model(reference)


class Baked(nn.Module):
    @nn.compact
    def __call__(self, points, directions):
        factor = self.param("factor", nn.initializers.normal(1.0), (3, 4))
        product = self.variable("constants", "product", lambda: factor @ (factor.T @ factor))
        raw = points @ product.value
        return nn.softplus(raw[:, 3]), nn.sigmoid(raw[:, :3])


@pytest.mark.slow
def test_constants_pass_gradients_in_training_and_are_never_stale(tiny_scene, tmp_path):
    camera, pictures = tiny_scene.test[0].camera, []
    for steps in (3, 9):
        run = nu.train(tiny_scene, tiny.config(steps=steps, learning_rate=0.1), tmp_path, Baked)
        pictures.append(run.render(camera).rgb)
        np.testing.assert_allclose(pictures[-1], run.render(camera, baked=False).rgb, atol=1e-5)
    assert np.abs(pictures[1] - pictures[0]).max() > 0.01
    assert not any("constants" in name for name in latest_checkpoint(tmp_path).arrays)


TWO = """
import flax.linen as nn
import enc

CALLS = []


class MyField(nn.Module):
    @nn.compact
    def __call__(self, points, directions):
        CALLS.append(len(points))
        raw = nn.Dense(4, kernel_init=enc.START)(enc.encode(points))
        return nn.softplus(raw[:, 3]), nn.sigmoid(raw[:, :3])
"""
ENC = """
import jax
import jax.numpy as jnp

SETTINGS = {"frequency": 3.0}
START = jax.nn.initializers.normal(1.0)


def encode(x):
    return jnp.sin(SETTINGS["frequency"] * x)
"""


def test_a_model_may_import_its_neighbour_and_an_edit_to_that_counts(tiny_scene, tmp_path):
    model, out = saved(tmp_path, TWO), tmp_path / "run"
    (tmp_path / "enc.py").write_text(ENC)
    module = checked_model(model)
    nu.train(tiny_scene, tiny.config(steps=3), out, module)
    assert nu.train(tiny_scene, tiny.config(steps=6), out, module).step == 6  # CALLS has grown
    before = tiny.contents(out)
    (tmp_path / "enc.py").write_text(ENC.replace("3.0", "3.5"))
    for call in (nu.load_run, lambda *both: nu.train(tiny_scene, tiny.config(steps=9), *both)):
        with pytest.raises(nu.NerfError, match="MyField has changed, or something that it imports"):
            call(out, model)
    assert tiny.contents(out) == before
    (tmp_path / "enc.py").write_text(f"# A remark.{ENC}")
    assert nu.load_run(out, model).step == 6

    # Another start is another job, though what has been trained can still be opened.
    name = course.run_folder(tiny_scene, tiny.config(), model)
    (tmp_path / "enc.py").write_text(ENC.replace("normal(1.0)", "normal(0.1)"))
    assert course.run_folder(tiny_scene, tiny.config(), model) != name
    with pytest.raises(nu.NerfError, match="MyField has changed"):
        nu.train(tiny_scene, tiny.config(steps=9), out, model)
    assert nu.load_run(out, model).step == 6
