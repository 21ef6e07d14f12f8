import gc
import weakref
from types import SimpleNamespace

import jax
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import nerf_utils as nu
from nerf_utils.training import compiling


@given(blocks=st.integers(1, 500), most=st.integers(1, 5000), block=st.sampled_from([1, 32]))
def test_a_chunk_is_whole_blocks_and_leaves_little_padding(blocks, most, block):
    chunk = compiling.even_chunk(blocks * block, most, block)
    assert chunk % block == 0
    assert block <= chunk <= max(most, block)
    chunks = -(-blocks * block // chunk)
    assert chunks * chunk - blocks * block < chunks * block


def chunk_for(monkeypatch, bytes_for, **settings):
    monkeypatch.setattr(compiling, "bytes_needed", bytes_for)
    config = nu.Config(**settings)
    method = SimpleNamespace(config=config, group=1, reads=(), chunk_within=lambda *_: 512)
    return compiling.compile_to_fit(int, method, 1024, jax.devices()[0])[1]


def test_the_chunk_is_the_largest_useful_one_that_fits(monkeypatch):
    def line(chunk):
        return 10**6 * (100 + chunk)

    assert chunk_for(monkeypatch, line, memory="1TB") == 512  # more would be slower
    assert chunk_for(monkeypatch, line, memory="400MB") == 256
    assert chunk_for(monkeypatch, line, memory="101MB") == 1
    assert chunk_for(monkeypatch, lambda chunk: 1e6 * chunk**0.5, memory="8MB") <= 64
    with pytest.raises(nu.NerfError, match=r"needs 101\.0 MB, and memory is 100MB\. Lower width"):
        chunk_for(monkeypatch, line, memory="100MB")
    with pytest.raises(nu.NerfError, match=r"A chunk of 512 needs 612\.0 MB.*Lower chunk"):
        chunk_for(monkeypatch, line, memory="400MB", chunk=512)


@pytest.mark.slow
def test_less_memory_gives_a_step_that_fits_and_the_same_result(tiny_scene, tmp_path, monkeypatch):
    found, compile_to_fit = [], compiling.compile_to_fit

    def spy(*arguments):
        step, chunk = compile_to_fit(*arguments)
        found.append((compiling.bytes_needed(step), chunk))
        return step, chunk

    monkeypatch.setattr(compiling, "compile_to_fit", spy)
    sizes = {"rays_per_step": 100, "samples": 16, "width": 32, "optimizer": "momentum"}
    nu.train(tiny_scene, tiny.config(**sizes), tmp_path / "free")
    limit = found[0][0] // 2
    nu.train(tiny_scene, tiny.config(**sizes, memory=f"{limit}B"), tmp_path / "tight")
    assert limit / 2 < found[1][0] <= limit
    assert found[1][1] < found[0][1]
    tiny.assert_same_state(tmp_path / "tight", tmp_path / "free", 1e-4)


@pytest.mark.slow
def test_a_run_leaves_nothing_behind_in_the_process(tiny_scene, tmp_path):
    """tests/full/test_leaks.py measures the megabytes, over many more runs."""
    methods, objects = [], []
    for index in range(3):
        run = nu.train(tiny_scene, tiny.config("quick"), tmp_path / str(index))
        run.render(tiny_scene.test[0].camera)
        methods.append(weakref.ref(run.model.method))
        del run
        gc.collect()
        objects.append(len(gc.get_objects()))
    assert [method() for method in methods] == [None] * 3
    assert objects[2] - objects[1] < 3000
