"""The long forms of tests/training/test_interrupts.py and test_hosts.py."""

import signal
import sys

import crashing
import hosts
import pytest
import tiny

import nerf_utils as nu

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="CPU hosts are supported on Linux")


@pytest.mark.parametrize("preset", ["mlp-small", "quick", "splats"])
def test_twenty_kills_end_in_the_bits_of_an_uninterrupted_run(preset, tmp_path):
    crashing.assert_kills_change_nothing(tmp_path, preset, kills=20)


def test_a_grid_moves_between_one_device_and_eight(tmp_path):
    hosts.assert_a_run_moves_between_one_device_and_eight(tmp_path, "quick")


@on_linux
def test_two_processes_match_one_on_the_grid(tmp_path):
    hosts.assert_two_hosts_match_one(tmp_path, "quick")


@on_linux
def test_when_the_leader_is_killed_the_other_stops_and_the_run_resumes(tmp_path):
    hosts.assert_a_lost_host_stops_the_other_and_the_run_resumes(tmp_path, victim=0)


@on_linux
def test_sigterm_to_one_host_saves_and_stops_both(tmp_path):
    with hosts.two_hosts(tmp_path, steps=10**8, checkpoint_every=50) as processes:
        tiny.wait_until(lambda: tiny.saved_steps(tmp_path), processes[0])
        processes[1].send_signal(signal.SIGTERM)
        ends = [tiny.finish(process) for process in processes]
    for status, output in ends:
        assert status == 128 + signal.SIGTERM, output
        assert f"Stopped at step {nu.load_run(tmp_path).step}." in output
