"""What all tests share: a compilation cache, seeded property tests, and one tiny run."""

import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Many tests and subprocesses compile the same tiny steps. The cache lasts for one test session.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    CACHE = tempfile.TemporaryDirectory(prefix="nerf-jax-cache-", ignore_cleanup_errors=True)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = CACHE.name
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_PLATFORMS", "cpu")  # exact repeatability is promised only there
for name in ("SLURM_STEP_NUM_TASKS", "TPU_WORKER_HOSTNAMES"):  # never look for a real cluster
    os.environ.pop(name, None)
os.environ["TPU_SKIP_MDS_QUERY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """What is imported stays to the end, so the garbage collector need not look through it.

    Tracing makes millions of small objects, and by default every 700 start a collection.
    """
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def optimized(monkeypatch):
    """For a test that trains for longer than it compiles. The Makefile turns the optimizer off."""
    import jax

    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS", raising=False)  # for its subprocesses
    was_off = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", was_off)
    jax.clear_caches()  # so that a later test rounds the same, whether or not this one ran


@pytest.fixture(scope="session")
def tiny_scene():
    """The bundled toy, at 12 x 12 pixels."""
    import tiny

    return tiny.scene()


@pytest.fixture(scope="session")
def tiny_run(tiny_scene, tmp_path_factory):
    """Six steps of a tiny MLP, with checkpoints at steps 3 and 6. Never write to its folder."""
    import tiny

    import nerf_utils as nu

    return nu.train(tiny_scene, tiny.config(), tmp_path_factory.mktemp("tiny") / "run")


@pytest.fixture
def tiny_folder(tiny_run, tmp_path):
    """A copy of `tiny_run`'s folder, to change at will."""
    return shutil.copytree(tiny_run.path, tmp_path / "run")
