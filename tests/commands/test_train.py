from unittest.mock import Mock, create_autospec

import jax
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.cli import main, make_parser
from nerf_utils.commands import hosts, train


def parsed(*flags):
    return make_parser().parse_args(["train", "toy", "--out", "run", *map(str, flags)])


def test_it_trains_says_where_and_then_has_nothing_to_do(tiny_run, tmp_path, capsys):
    assert main(tiny.arguments(tmp_path / "a run")) == 0
    output = capsys.readouterr().out
    assert output.startswith("Compiling") and "Training on 1 CPU device" in output
    assert "Bounds: object, with everything in a box of " in output
    assert f"nerf-utils eval '{tmp_path / 'a run'}'" in output
    tiny.assert_same_state(tmp_path / "a run", tiny_run.path)
    assert main(tiny.arguments(tmp_path / "a run")) == 0
    assert capsys.readouterr().out.startswith("Nothing to do")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["nowhere"], "nowhere"),
        (["toy", "--steps", "0"], "steps must be at least 1"),
        (["toy", "--warmup-steps", "1e10"], "warmup_steps must be below"),
        (["toy", "--preset", "fast"], "Unknown preset: 'fast'"),
        (["toy", "--config", "no.yaml"], "Can't read no.yaml"),
        (["toy", "--model", "no.py:Field"], "Can't load the model in no.py"),
        (["toy", "--downscale", "16", "--device", "gpu"], "device is gpu"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(flags, message, tmp_path, capsys):
    assert main(["train", *flags, "--out", str(tmp_path / "run")]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ")
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_beat_the_file_which_beats_the_preset(encoding, tmp_path):
    text = "preset: mlp\nseconds: 9\nlearning_rate: 5e-4\nwidth: 010\ndepth: 3\nholdout: no\n"
    text += "groups:\n  - match: Dense_0  # gefroren ❄\n    learning_rate: 0\n"
    (tmp_path / "c.yaml").write_text(text, encoding, newline="\r\n")
    config = train.config_from(parsed("--config", tmp_path / "c.yaml", "--steps=1e3", "--depth=2"))
    groups = [nu.Group("Dense_0", learning_rate=0)]
    settings = {"steps": 1000, "learning_rate": 5e-4, "width": 10, "depth": 2, "groups": groups}
    assert config == nu.Config.preset("mlp", **settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: mine", r"Unknown setting in .*c\.yaml: 'name'"),
        ("learning-rate: 1", "Did you mean 'learning_rate'"),
        ("steps: 1\nsteps: 2", r"c\.yaml is not valid YAML: 'steps' is given twice"),
        ("groups:\n\t- match: bias", r"c\.yaml is not valid YAML: .*'\\t'.* at line 2"),
        ("steps = 5", r"c\.yaml must hold lines of the form `name: value`"),
        ("seconds: 1:30", "seconds must be a finite number, not '1:30'"),
    ],
)
def test_a_bad_file_is_named(text, message, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(nu.NerfError, match=message):
        train.config_from(parsed("--config", tmp_path / "c.yaml"))


@pytest.fixture
def initialize(monkeypatch):
    """In place of JAX's, so that nothing looks for a cluster or opens a port."""
    monkeypatch.setattr(jax.distributed, "initialize", create_autospec(jax.distributed.initialize))
    monkeypatch.setattr(jax.config, "update", Mock())
    return jax.distributed.initialize


def test_hosts_are_looked_for_only_when_asked(initialize):
    hosts.join_hosts(parsed())
    initialize.assert_not_called()
    hosts.join_hosts(parsed("--distributed"))
    assert initialize.call_args.args == (None, None, None)
    assert "cluster_detection_method" not in initialize.call_args.kwargs
    initialize.side_effect = ValueError("coordinator_address should be defined.")
    with pytest.raises(nu.NerfError, match="Can't join the other hosts"):
        hosts.join_hosts(parsed("--distributed"))


@pytest.mark.parametrize(
    ("name", "alone", "several"),
    [("SLURM_STEP_NUM_TASKS", "1", "4"), ("TPU_WORKER_HOSTNAMES", "a", "a,b")],
)
def test_srun_and_a_tpu_pod_need_no_flag(name, alone, several, initialize, monkeypatch):
    monkeypatch.setenv(name, alone)
    hosts.join_hosts(parsed())
    monkeypatch.setenv(name, several)
    hosts.join_hosts(parsed("--no-distributed"))
    initialize.assert_not_called()
    hosts.join_hosts(parsed())
    assert initialize.call_args.args == (None, None, None)


def test_a_cloud_tpu_machine_needs_no_flag_either(initialize, monkeypatch):
    monkeypatch.setattr(hosts, "has_tpu", lambda: True)
    hosts.join_hosts(parsed())  # with TPU_SKIP_MDS_QUERY set, so JAX would find nothing
    initialize.assert_not_called()
    monkeypatch.delenv("TPU_SKIP_MDS_QUERY")
    hosts.join_hosts(parsed())
    assert initialize.call_args.args == (None, None, None)


def test_a_coordinator_listens_only_where_it_is_told(initialize):
    hosts.join_hosts(parsed("--coordinator=127.0.0.1:9", "--processes=2", "--process-id=1"))
    assert initialize.call_args.args == ("127.0.0.1:9", 2, 1)
    assert initialize.call_args.kwargs["coordinator_bind_address"] == "127.0.0.1:9"
    assert initialize.call_args.kwargs["cluster_detection_method"] == "deactivate"


@pytest.mark.parametrize(
    "flags",
    [
        "--processes=2",
        "--coordinator=127.0.0.1:9 --processes=2 --process-id=2",
        "--coordinator=127.0.0.1 --processes=2 --process-id=0",
        "--coordinator=127.0.0.1:70000 --processes=2 --process-id=0",
    ],
)
def test_bad_host_flags_are_refused(flags, initialize):
    with pytest.raises(nu.NerfError, match="--coordinator"):
        hosts.join_hosts(parsed(*flags.split()))
    initialize.assert_not_called()
