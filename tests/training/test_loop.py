"""Whatever stops the loop, the steps that were good are kept."""

import errno
import signal
import threading
from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.errors import NerfWarning
from nerf_utils.runs import checkpoints
from nerf_utils.training.interrupts import deferred_signals
from nerf_utils.training.loop import Loop


@pytest.mark.parametrize(
    ("number", "raised", "step"),
    [
        (signal.SIGTERM, SystemExit, 1),
        (signal.SIGHUP, SystemExit, 1),
        (signal.SIGINT, KeyboardInterrupt, 6),
    ],
)
def test_a_signal_saves_and_then_stops_the_caller(number, raised, step, tiny_scene, tmp_path):
    """Also one that comes with the last step: a sweep must not go on to its next run."""
    if (handler := signal.getsignal(number)) == signal.SIG_IGN:
        pytest.skip("The tests were started with this signal ignored, as by nohup")

    def callback(progress):
        if progress.step == step:
            signal.raise_signal(number)

    with pytest.raises(raised):
        nu.train(tiny_scene, tiny.config(), tmp_path, callback=callback)
    assert nu.load_run(tmp_path).step == step
    assert signal.getsignal(number) is handler


def test_a_second_ctrl_c_does_not_wait():
    reached = []
    with pytest.raises(KeyboardInterrupt), deferred_signals():
        for count in range(3):
            signal.raise_signal(signal.SIGINT)
            reached.append(count)
    assert reached == [0]


def test_a_thread_can_train(tiny_scene, tmp_path):
    thread = threading.Thread(target=nu.train, args=(tiny_scene, tiny.config(), tmp_path))
    thread.start()
    thread.join()
    assert nu.load_run(tmp_path).step == 6


def test_a_callback_sees_the_run_as_it_stands_and_its_error_loses_nothing(tiny_scene, tmp_path):
    camera, pictures = tiny_scene.test[0].camera, []

    def callback(progress):
        if progress.step == 1:
            pictures.append(progress.render(camera).rgb)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        nu.train(tiny_scene, tiny.config(), tmp_path, callback=callback)
    np.testing.assert_allclose(nu.load_run(tmp_path).render(camera).rgb, pictures[0], atol=1e-6)


@pytest.mark.parametrize(
    ("spoiled", "message"),
    [(4, "The loss is NaN or infinite at step 5"), (6, "parameters are NaN or infinite at step 6")],
)
def test_a_nan_names_its_step_and_is_never_saved(
    spoiled, message, tiny_scene, tiny_run, tmp_path, monkeypatch
):
    advance = Loop.advance

    def spoil(loop, progress):
        found = advance(loop, progress)
        if loop.position.step + 1 == spoiled:
            loop.state.variables["params"]["Dense_2"]["bias"] *= np.nan
        return found

    with monkeypatch.context() as patch, pytest.raises(nu.NerfError, match=f"{message}.*step 3"):
        patch.setattr(Loop, "advance", spoil)
        patch.setattr("nerf_utils.training.loop.MOST_STEPS", 1)
        nu.train(tiny_scene, tiny.config(), tmp_path)
    assert nu.load_run(tmp_path).step == 3
    nu.train(tiny_scene, tiny.config(), tmp_path)
    tiny.assert_same_state(tmp_path, tiny_run.path)


def test_a_full_disk_names_the_step_and_keeps_the_last_checkpoint(
    tiny_scene, tiny_folder, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = tiny.contents(tiny_folder / "checkpoints")
    monkeypatch.setattr(checkpoints, "write_atomically", full)
    with pytest.raises(nu.NerfError, match=r"Can't save step 9: No space left.*holds step 6"):
        nu.train(tiny_scene, tiny.config(steps=12), tiny_folder)
    assert tiny.contents(tiny_folder / "checkpoints") == before
    assert nu.load_run(tiny_folder).history["step"][-1] == 6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in its threads
def test_so_does_a_write_that_the_system_refuses_inside_orbax(tiny_scene, tiny_folder, caplog):
    resource = pytest.importorskip("resource")  # not on Windows
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def leave_room_for_the_history_only(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))

    before, config = tiny.contents(tiny_folder / "checkpoints"), tiny.config(steps=12)
    try:
        with pytest.raises(nu.NerfError, match=r"save step 9: File too large\. .*holds step 6"):
            nu.train(tiny_scene, config, tiny_folder, callback=leave_room_for_the_history_only)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Traceback" not in caplog.text
    # Writes that were under way may still land in the unfinished checkpoint, which nothing reads.
    assert tiny.contents(tiny_folder / "checkpoints").items() >= before.items()
    assert tiny.saved_steps(tiny_folder) == [3, 6]
    assert nu.train(tiny_scene, config, tiny_folder).history["step"].tolist() == list(range(1, 13))


@pytest.mark.filterwarnings("ignore:The run has collapsed")
def test_a_fully_masked_batch_has_a_finite_loss(tiny_scene, tmp_path):
    views = [replace(v, mask=np.zeros(v.image.shape[:2], bool)) for v in tiny_scene.train]
    run = nu.train(replace(tiny_scene, train=views), tiny.config(steps=2), tmp_path)
    assert run.history["loss"].tolist() == [0, 0]


class Dead(nn.Module):
    @nn.compact
    def __call__(self, points, directions):
        return nn.relu(self.param("density", lambda _: -jnp.ones(())) + 0 * points[:, 0]), points


@pytest.mark.slow
def test_a_run_that_has_collapsed_says_so(tiny_scene, tmp_path):
    with pytest.warns(NerfWarning, match="collapsed to a blank image") as caught:
        nu.train(tiny_scene, tiny.config(steps=500, checkpoint_every=200), tmp_path, Dead())
    assert sum("collapsed" in str(warning.message) for warning in caught) == 1
