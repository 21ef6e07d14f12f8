"""Runs on several devices, and two trainers on loopback. As a script, this file is one of them."""

import socket
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import tiny

import nerf_utils as nu

# Adam would hide a gradient that is twice too large, and would magnify rounding.
SETTINGS = {"optimizer": "momentum", "rays_per_step": 301}


@contextmanager
def two_hosts(out, preset="mlp-small", **changes):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = tiny.arguments(out, preset, **SETTINGS | changes)
    command += [f"--coordinator=127.0.0.1:{port}", "--processes=2"]
    first, second = (tiny.started([*command, f"--process-id={i}"], [__file__]) for i in (0, 1))
    with first as leader, second as other:
        yield leader, other


def finish_both(processes):
    """What the leader said, having checked that both succeeded and only the leader reported."""
    (status, output), (other_status, other_output) = map(tiny.finish, processes)
    assert status == other_status == 0, output + other_output
    assert "step" not in other_output
    assert "on 2 CPU devices on 2 hosts" in output
    return output


def assert_two_hosts_match_one(folder, preset):
    with two_hosts(folder / "two", preset, steps=12) as processes:
        nu.train(tiny.scene(), tiny.config(preset, **SETTINGS, steps=12), folder / "one")
        finish_both(processes)
    tiny.assert_same_state(folder / "two", folder / "one", 1e-3)


def assert_a_run_moves_between_one_device_and_eight(folder, preset):
    moved, settings = folder / "moved", SETTINGS | {"steps": 12, "checkpoint_every": 1}
    whole = nu.train(tiny.scene(), tiny.config(preset, **settings), folder / "one")
    with pytest.raises(KeyboardInterrupt):
        nu.train(tiny.scene(), whole.config, moved, callback=tiny.stop_at(2))
    process = tiny.start(tiny.arguments(moved, preset, **settings), JAX_NUM_CPU_DEVICES="8")
    status, output = tiny.finish(process)
    assert status == 0, output
    assert "Resuming from step 2 on 8 CPU devices" in output
    tiny.assert_same_state(moved, whole.path, 1e-3)
    assert nu.train(tiny.scene(), replace(whole.config, steps=13), moved).device == "1 CPU device"


def assert_a_lost_host_stops_the_other_and_the_run_resumes(out, victim):
    with two_hosts(out, steps=10**8, checkpoint_every=50) as processes:
        tiny.wait_until(lambda: tiny.saved_steps(out), processes[0])
        processes[victim].kill()
        status, output = tiny.finish(processes[1 - victim])
    print(output)
    assert status != 0
    if victim != 0:  # without the leader, JAX may abort first
        assert status == 1
        assert "Lost touch with another host" in output
        assert f"holds step {tiny.saved_steps(out)[-1]}," in output

    # By the clock, which differs between hosts. One that took a step more would wait, and fail.
    before = nu.load_run(out)
    with two_hosts(out, seconds=before.seconds + 5, checkpoint_every=None) as processes:
        output = finish_both(processes)
    after = nu.load_run(out)
    assert f"Resuming from step {before.step} " in output
    assert after.step > before.step
    assert after.history["step"].tolist() == list(range(1, after.step + 1))


if __name__ == "__main__":
    from jaxlib import _jax

    from nerf_utils.cli import main

    # The hosts exchange gradients through Gloo, which would listen on the machine's own name.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    sys.exit(main())
