from dataclasses import asdict

import numpy as np
import pytest

import nerf_utils as nu
from nerf_utils.settings.presets import PRESETS
from nerf_utils.settings.values import as_bytes


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("holdout", "false", False),
        ("holdout", "No", False),
        ("holdout", "TRUE", True),
        ("steps", 1e3, 1000),
        ("steps", "1e3", 1000),
        ("steps", np.int64(7), 7),
        ("learning_rate", "5e-4", 5e-4),
        ("seconds", 2, 2.0),
        ("chunk", "None", None),
        ("optimizer", "AdamW", "adamw"),
        ("no_decay", "bias", ("bias",)),
        ("no_decay", "bias, scale", ("bias", "scale")),
        ("no_decay", "[]", ()),
        ("groups", "[{match: Dense_0, eps: 1e-3}]", (nu.Group("Dense_0", eps=0.001),)),
        ("groups", {"match": "bias"}, (nu.Group("bias"),)),
    ],
)
def test_a_value_whose_meaning_is_certain_is_converted(name, given, meant):
    value = getattr(nu.Config.preset("mlp", **{name: given}), name)
    assert (value, type(value)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stpes": 5}, "Unknown setting: 'stpes'. Did you mean 'steps'"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"steps": True}, "steps must be a finite number"),
        ({"steps": "1,000"}, "steps must be a finite number"),
        ({"steps": 5, "seconds": 5}, "steps or seconds, not both"),
        ({"seconds": "inf"}, "seconds must be a finite number"),
        ({"learning_rate": float("nan")}, "learning_rate must be a finite number"),
        ({"learning_rate": -1}, "learning_rate must be at least 0"),
        ({"beta1": 1}, "beta1 must be below 1"),
        ({"holdout": "maybe"}, "holdout must be true or false"),
        ({"optimizer": "adom"}, "optimizer must be one of sgd"),
        ({"memory": "lots"}, "memory must be a size such as 2GB"),
        ({"groups": "[{match: a"}, "groups is not valid YAML"),
        ({"groups": ["Dense_0"]}, "each of groups must be a mapping"),
        ({"groups": [{"lr": 1}]}, "Unknown setting in groups: 'lr'"),
        ({"groups": "{eps: 1, eps: 2}"}, "'eps' is given twice"),
    ],
)
def test_any_other_is_refused_by_name(changes, message):
    with pytest.raises(nu.NerfError, match=message):
        nu.Config.preset("mlp", **changes)


def test_an_unknown_preset_gets_a_guess():
    with pytest.raises(nu.NerfError, match=r"Unknown preset: 'quik'\. Did you mean 'quick'"):
        nu.Config.preset("quik")


@pytest.mark.parametrize("name", PRESETS)
def test_a_budget_replaces_the_presets_and_settings_survive_as_plain_data(name):
    config = nu.Config.preset(name, steps=5, groups=[nu.Group("bias", "sgd")])
    assert (config.steps, config.seconds) == (5, None)
    assert nu.Config.preset(name, seconds=5).steps is None
    assert nu.Config(**asdict(config)) == config


def test_sizes():
    sizes = [as_bytes("memory", text) for text in ("2GB", "1.5 gb", "512MiB", "64k")]
    assert sizes == [2 * 10**9, 15 * 10**8, 2**29, 64_000]
