"""Whatever stops the loop, the steps that were good are kept."""

import errno
import re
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
        *[(getattr(signal, "SIGHUP", None), SystemExit, 1)] * hasattr(signal, "SIGHUP"),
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


WITH_LITTLE_ROOM = """
import resource, sys
from nerf_utils.cli import main

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), resource.RLIM_INFINITY))
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.slow
def test_a_write_that_the_system_refuses_gets_the_message_alone(tiny_scene, tmp_path):
    pytest.importorskip("resource")  # not on Windows
    nu.train(tiny_scene, tiny.config(width=256), tmp_path)
    before, room = tiny.contents(tmp_path / "checkpoints"), 150_000  # for all but the arrays
    launcher, command = ["-c", WITH_LITTLE_ROOM, str(room)], tiny.arguments(tmp_path, width=256)
    status, output = tiny.finish(tiny.start([*command, "--steps=12"], launcher))
    *_, resuming, error = output.splitlines()
    assert status == 1 and resuming.startswith("Resuming") and "Traceback" not in output, output
    assert re.match(r"Error: Can't save step 9: File too large\. .*holds step 6", error)
    assert tiny.contents(tmp_path / "checkpoints") == before


def test_a_callback_hears_of_the_early_steps_on_the_fastest_device(
    tiny_scene, tmp_path, monkeypatch
):
    monkeypatch.setattr("nerf_utils.training.loop.CALL_STEPS", 10**6)
    steps, config = [], tiny.config(steps=500, checkpoint_every=None)
    nu.train(tiny_scene, config, tmp_path, callback=lambda progress: steps.append(progress.step))
    assert max(np.divide(steps[2:], steps[1:-1])) <= 2


def test_a_run_on_drive_says_how_to_wait_for_the_upload(tiny_scene, tiny_folder, monkeypatch):
    monkeypatch.setattr("nerf_utils.training.start.DRIVE", tiny_folder.parent)
    with pytest.warns(NerfWarning, match="flush_and_unmount"):
        nu.train(tiny_scene, tiny.config(steps=7), tiny_folder)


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
