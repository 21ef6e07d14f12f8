"""The code in docs/out-of-memory.md, run as a reader would: beside a copied file."""

import re
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/out-of-memory.md").read_text(encoding="utf-8")
BEFORE, AFTER, MEASURE, AVERAGED, PACKAGE = re.findall(r"```python\n(.*?)```", PAGE, re.S)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def copied_files(tmp_path, monkeypatch):
    for name in ("chunking", "gradients"):
        shutil.copy(ROOT / f"nerf_utils/core/{name}.py", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("chunking", "gradients"):
        sys.modules.pop(name, None)


def run(*blocks):
    namespace = {"__name__": __name__}
    exec("\n".join(blocks), namespace)
    return namespace


@pytest.fixture(scope="module")
def view():
    """77 rays, which leave a short last chunk, with directions that aren't of unit length."""
    random = np.random.default_rng(0)
    origins = np.broadcast_to(np.float32([0, 0, 4]), (7, 11, 3))
    directions = np.float32([0, 0, -1] + 0.2 * random.normal(size=(7, 11, 3)))
    return origins, directions, np.float32(random.uniform(0, 0.3, (7, 11, 3)))


@pytest.fixture(scope="module")
def params():
    return jax.jit(run(BEFORE)["network"].init)(jax.random.key(0), np.zeros((1, 3)))


def test_memory_grows_before_and_is_flat_after():
    before, after = (run(*code, MEASURE)["temporary_mib"] for code in ([BEFORE], [BEFORE, AFTER]))
    assert before(100, 100) > 5_000
    assert after(100, 100) < 100
    assert after(800, 800) < 128


def test_both_remedies_give_the_plain_loss_and_gradient(view, params):
    page, key = run(BEFORE, AFTER, AVERAGED), jax.random.key(1)
    origins, directions, image = view
    jitter = np.stack([jax.random.uniform(jax.random.fold_in(key, n), (64,)) for n in range(77)])

    def through(render, last):
        def loss(params):
            return ((render(params, origins, directions, last) - image) ** 2).mean()

        return jax.jit(jax.value_and_grad(loss))(params)

    loss, gradient = through(page["render"], jitter.reshape(7, 11, 64))
    wanted = ravel_pytree(gradient)[0]
    averaged = jax.jit(page["loss_and_gradient"])(params, *view, key)
    for its_loss, its_gradient in (through(page["render_image"], key), averaged):
        np.testing.assert_allclose(its_loss, loss, rtol=1e-4)
        error = np.linalg.norm(ravel_pytree(its_gradient)[0] - wanted)
        assert error < 2e-3 * np.linalg.norm(wanted)


@pytest.mark.long
def test_the_loop_learns_the_same_before_and_after(view):
    before, after = run(BEFORE)["train"], run(BEFORE, AFTER)["train"]
    first, last = (after([view], steps)[1] for steps in (1, 4))
    assert last < 0.9 * first
    np.testing.assert_allclose(before([view], 4)[1], last, rtol=0.05)


def test_the_packages_renderer_draws_the_same_picture(view, params):
    page = run(BEFORE, PACKAGE)
    ours = jax.jit(page["render_with_package"])(params, *view[:2])
    np.testing.assert_allclose(ours, jax.jit(page["render"])(params, *view[:2], 0.5), atol=1e-4)
