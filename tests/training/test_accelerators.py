"""What only an accelerator or a cluster would meet, forced on a CPU."""

import os
import time
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from jax._src.compilation_cache import is_cache_used

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.course.exercises.checking import find_exercise
from nerf_utils.course.lessons import lesson_files, read_notebook, source, tags
from nerf_utils.runs.renderer import Renderer, in_calls
from nerf_utils.runs.schedule import next_save
from nerf_utils.training import compiling, devices, loop
from nerf_utils.training.hardware import relative_speed

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@given(count=st.integers(1, 700))
def test_only_the_smallest_window_is_padded(count):
    calls = []
    found = in_calls(lambda rows: calls.append(len(rows)) or -rows, np.arange(count), 4, 32, 256)
    assert found.tolist() == [-row for row in range(count)]
    assert set(calls) <= {4, 32, 256} and sum(calls) < count + 4 and len(calls) <= 17


@pytest.mark.slow
def test_an_accelerator_traces_no_more_rays_than_a_cpu(monkeypatch, tiny_scene):
    method, results = tiny.method(tiny.config("quick")), {}
    variables = jax.jit(method.init)(jax.random.key(0))
    for platform in ("cpu", "gpu"):
        monkeypatch.setattr(jax, "default_backend", lambda platform=platform: platform)
        renderer, calls = Renderer(method), []

        def counted(baked, inputs, rays, trace=renderer.trace, calls=calls):
            calls.append(len(rays.origins))
            return trace(baked, inputs, rays)

        renderer.trace = counted
        picture = renderer.render(variables, tiny_scene.train[0].camera.resized(170, 170))
        results[platform] = calls, picture.rgb
    (cpu, wanted), (gpu, found) = results.values()
    assert sum(gpu) == sum(cpu) and max(gpu) > max(cpu)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.slow
def test_a_run_renders_within_its_memory(tiny_scene, tmp_path, monkeypatch):
    config = tiny.config(width=64, samples=64, memory="3MB", steps=1)
    nu.train(tiny_scene, config, tmp_path)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")

    def needed(renderer, variables):
        rays = nu.Rays(*np.zeros((2, max(renderer.call_sizes), 3), np.float32))
        return compiling.bytes_needed(renderer.trace.lower(variables, {}, rays).compile())

    run, free = nu.load_run(tmp_path), tiny.method(tiny.config(width=64, samples=64))
    assert (
        needed(run.model.renderer, run.model.baked)
        < 1.5e6
        < 1e8
        < needed(Renderer(free), run.model.baked)
    )


def searched(monkeypatch, fits, error="RESOURCE_EXHAUSTED: in hbm", **settings):
    """The chunks that are compiled for the `nerf` preset, on a TPU of 4 GB."""
    tried = []

    def compile_step(chunk):
        tried.append(chunk)
        if chunk > fits:
            raise jax.errors.JaxRuntimeError(error)
        return chunk

    monkeypatch.setattr(compiling, "bytes_needed", lambda chunk: chunk)
    tpu = SimpleNamespace(platform="tpu", memory_stats=lambda: {"bytes_limit": 4e9})
    method = tiny.method(nu.Config.preset("nerf", **settings))
    return compiling.compile_to_fit(compile_step, method, 4096, tpu)[1], tried


def test_the_search_for_a_chunk_starts_at_a_likely_one_and_outlives_a_refusal(monkeypatch):
    chunk, tried = searched(monkeypatch, fits=4096)
    assert tried == [chunk] and 500 < chunk < 1000  # 256 samples of 8 x 256 floats are 2 MB a ray
    assert 25 < searched(monkeypatch, fits=100)[0] <= 100
    with pytest.raises(nu.NerfError, match="smallest chunk needs more memory than the device"):
        searched(monkeypatch, fits=0)
    with pytest.raises(nu.NerfError, match=r"A chunk of 512 needs more memory.*Lower chunk"):
        searched(monkeypatch, fits=100, chunk=512)
    with pytest.raises(jax.errors.JaxRuntimeError, match="INTERNAL"):
        searched(monkeypatch, fits=100, error="INTERNAL: a bug")


def test_sizes_follow_the_device_unless_the_budget_is_in_steps():
    kinds = [("cpu", "cpu"), ("gpu", "Tesla T4"), ("gpu", "NVIDIA A10G")]
    kinds += [("gpu", "NVIDIA GeForce RTX 3090"), ("gpu", "NVIDIA L40S")]
    kinds += [("gpu", "NVIDIA A100-SXM4-40GB"), ("gpu", "NVIDIA H100 80GB HBM3")]
    found = [SimpleNamespace(platform=p, device_kind=kind, core_count=82) for p, kind in kinds]
    speeds = list(map(relative_speed, found))
    assert speeds[0] == 1 and np.diff(speeds).min() > 0
    cameras = [view.camera.resized(800, 800) for view in tiny.scene().train]

    def sizes(preset, size, **budget):
        config = nu.Config.preset(preset, **budget)
        chosen = [tiny.method(config, speed=speed, cameras=cameras).config for speed in speeds]
        return [getattr(config, size) for config in chosen], chosen

    for preset, size in [("quick", "resolution"), ("splats", "splats")]:
        assert np.diff(sizes(preset, size, seconds=10)[0]).min() > 0
        first, *others = sizes(preset, size, steps=500)[1]
        assert all(config == first for config in others)


@pytest.mark.parametrize("kind", ["NVIDIA RTX A1000", "NVIDIA T400 4GB", "Quadro P1000"])
def test_a_small_card_is_not_taken_for_a_large_one_of_a_like_name(kind):
    def speed(kind, platform="gpu"):
        return relative_speed(SimpleNamespace(platform=platform, device_kind=kind, core_count=16))

    assert speed(kind) == speed("an unknown card") < speed("Tesla T4")
    assert speed("TPU v5 lite", "tpu") == 1


@pytest.mark.parametrize("number", ["3.2", "4.2"])
def test_a_right_answer_has_room_for_the_workspace_of_cublas(number, monkeypatch):
    analyse, asked = jax.stages.Compiled.memory_analysis, []

    def on_hopper(compiled):
        asked.append(compiled)
        return SimpleNamespace(temp_size_in_bytes=analyse(compiled).temp_size_in_bytes + 2 * 2**25)

    monkeypatch.setattr(jax.stages.Compiled, "memory_analysis", on_hopper)
    exercise = find_exercise(number)
    assert exercise.judge(exercise.right).outcome == "right" and asked


def test_lessons_commands_and_training_leave_a_gpu_to_be_shared(monkeypatch, tiny_run, tiny_scene):
    [setup] = [source(c) for c in read_notebook(lesson_files()[0])["cells"] if "setup" in tags(c)]
    starts = [lambda: exec(setup, {}), lambda: main(["eval", "no such run"])]
    for start in (*starts, lambda: nu.train(tiny_scene, tiny.config(), tiny_run.path)):
        monkeypatch.setenv(PREALLOCATE, "true")
        start()
        assert os.environ.pop(PREALLOCATE) == "true"  # the user's choice stands
        start()
        assert os.environ[PREALLOCATE] == "false"


def test_slurms_gpus_per_task_is_refused_where_it_would_hide_a_gpu(monkeypatch, capsys, tmp_path):
    def initialize(*_, **__):
        raise RuntimeError("joined")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setenv("SLURM_GPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    for nodes, words in [("1", "--gpus-per-node"), ("4", "joined")]:
        monkeypatch.setenv("SLURM_STEP_NUM_NODES", nodes)
        assert main(tiny.arguments(tmp_path)) == 1
        assert words in capsys.readouterr().err


def test_cpu_hosts_train_without_the_compilation_cache(monkeypatch):
    backend = jax.devices()[0].client
    with devices.uncached_on_cpu_hosts():
        assert is_cache_used(backend)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    with devices.uncached_on_cpu_hosts():
        assert not is_cache_used(backend)
    assert is_cache_used(backend)


def test_a_night_of_large_checkpoints_fits_in_a_free_drive():
    seconds, saves = 0, 0
    while (seconds := next_save(seconds, 1.0, 317e6)) < 12 * 3600:
        saves += 1
    assert 317e6 * saves < 15e9 and next_save(60, 0.1, 1e6) == 90


def test_a_slow_disk_gets_little_of_the_time(tiny_scene, tmp_path, monkeypatch):
    waited, saved_at, save = [0.0], [], loop.save_checkpoint

    def slow_save(folder, checkpoint):
        save(folder, checkpoint)
        saved_at.append(checkpoint.position.seconds)
        waited[0] += 4000

    def callback(_):
        waited[0] += 20_000

    monkeypatch.setattr(loop, "save_checkpoint", slow_save)
    monkeypatch.setattr(loop, "MOST_STEPS", 1)
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + waited[0])
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr("nerf_utils.training.clock.time", clock)
    nu.train(tiny_scene, tiny.config(steps=12, checkpoint_every=None), tmp_path, callback=callback)
    assert len(saved_at) >= 3 and np.diff(saved_at[:-1]).min() >= 21 * 4000
