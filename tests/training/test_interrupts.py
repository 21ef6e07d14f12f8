"""Real signals, sent to the real command. tests/full has the long form of the kills."""

import os
import signal

import crashing
import pytest
import tiny

import nerf_utils as nu

pytestmark = pytest.mark.slow


def test_a_run_that_is_killed_twice_ends_in_the_same_bits(tmp_path):
    crashing.assert_kills_change_nothing(tmp_path, "mlp-small", kills=2)


@pytest.mark.skipif(os.name == "nt", reason="Windows can't send these to one process")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_trainer_keeps_others_out_and_saves_when_told_to_stop(number, tiny_scene, tmp_path):
    endless = {"steps": 10**8, "checkpoint_every": 10**8}
    with tiny.started(tiny.arguments(tmp_path, **endless)) as process:
        for line in process.stdout:
            if "on the training rays" in line:
                break
        with pytest.raises(nu.NerfError, match="Another trainer is using"):
            nu.train(tiny_scene, tiny.config(**endless), tmp_path)
        process.send_signal(number)
        status, output = tiny.finish(process)
    assert status == 128 + number, output
    assert f"Stopped at step {nu.load_run(tmp_path).step}." in output
    assert "Traceback" not in output
