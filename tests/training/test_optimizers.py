import json

import jax
import numpy as np
import optax
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.runs.checkpoints import array_name
from nerf_utils.training.optimizers import grouped_optimizer, matches, rate_factor

# Computed by the real flax.optim, in the last release that had it.
REFERENCE = json.loads((tiny.TESTS / "fixtures/flax_optim.json").read_bytes())
DECAY_ALL = {"weight_decay": 0.1, "no_decay": ()}
PORTED = {
    "GradientDescent(0.01)": {"optimizer": "sgd"},
    "Momentum(0.01, beta=0.9)": {"optimizer": "momentum"},
    "Momentum(0.01, beta=0.9, nesterov=True)": {"optimizer": "nesterov"},
    "Momentum(0.01, beta=0.9, weight_decay=0.1)": {"optimizer": "momentum", **DECAY_ALL},
    "RMSProp(0.01)": {"optimizer": "rmsprop"},
    "RMSProp(0.01, centered=True)": {"optimizer": "rmsprop-centered"},
    "Adam(0.01)": {"optimizer": "adam"},
    "Adam(0.01, weight_decay=0.1)": {"optimizer": "adam", **DECAY_ALL},
    "Adam(0.01, beta1=0.9, beta2=0.98, eps=1e-9, weight_decay=0.1)": {
        "optimizer": "adamw",
        "beta2": 0.98,
        "eps": 1e-9,
        **DECAY_ALL,
    },
    "Adagrad(0.01)": {"optimizer": "adagrad"},
    "LAMB(0.01)": {"optimizer": "lamb"},
    "LAMB(0.01, weight_decay=0.1)": {"optimizer": "lamb", **DECAY_ALL},
    "MultiOptimizer: Adam(0.01, eps=1e-6), weight_decay=0.1 except on paths holding 'bias' or "
    "'layer_norm'": {"eps": 1e-6, "weight_decay": 0.1},
    "MultiOptimizer: Dense_0 by Adam(0.1), Dense_1 by Momentum(0.001, beta=0.9), layer_norm "
    "unmatched (frozen)": {
        "groups": [
            nu.Group("Dense_0", learning_rate=0.1),
            nu.Group("Dense_1", "momentum", learning_rate=0.001),
            nu.Group("layer_norm", learning_rate=0),
        ]
    },
}


def as_arrays(tree):
    return jax.tree.map(np.float32, tree, is_leaf=lambda node: isinstance(node, list))


def after(config, params, gradients):
    optimizer = nu.make_optimizer(config, params)
    state = optimizer.init(params)
    for gradient in gradients:
        updates, state = optimizer.update(jax.tree.map(np.float32, gradient), state, params)
        params = optax.apply_updates(params, updates)
    return params


PARAMS = as_arrays(REFERENCE["params"])


@pytest.mark.parametrize("name", REFERENCE["final_params"])
def test_eight_steps_match_flax_optim(name):
    config = nu.Config(learning_rate=0.01, **PORTED[name])
    ours = after(config, PARAMS, map(as_arrays, REFERENCE["gradients"]))
    theirs = as_arrays(REFERENCE["final_params"][name])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=1e-5), ours, theirs)


@pytest.mark.parametrize("name", PORTED)
def test_all_that_an_optimizer_remembers_has_a_name_of_its_own(name):
    optimizer = grouped_optimizer(nu.Config(**PORTED[name]), PARAMS)
    leaves = jax.tree.leaves_with_path({"optimizer": jax.eval_shape(optimizer.init, PARAMS)})
    assert len({array_name(path) for path, _ in leaves}) == len(leaves)


def test_adam_goes_on_from_a_stored_state_to_a_known_value():
    params, config = {"w": 1.0}, nu.Config(learning_rate=0.1, beta1=0.2, beta2=0.9, eps=0.01)
    optimizer, stored = grouped_optimizer(config, params), {"mean": 0.1, "mean_square": 0.9}
    state = jax.tree.map_with_path(
        lambda path, _: stored.get(array_name(path).split("/")[2], np.int32(1)),
        {"optimizer": optimizer.init(params)},
    )
    updates, state = optimizer.update({"w": 4.0}, state["optimizer"], params)
    np.testing.assert_allclose(jax.tree.leaves(state), [2, 3.22, 2.41], rtol=1e-6)
    np.testing.assert_allclose(1 + updates["w"], 0.906085, atol=1e-6)


def test_a_pattern_matches_whole_parts_of_a_path():
    assert matches("Dense_1", "fine/Dense_1/kernel")
    assert matches("/Dense_[0-3]/kernel", "Dense_2/kernel")
    assert not matches("Dense_1", "Dense_10/kernel")


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["Dense_7"], "'Dense_7' matches none of the parameters: Dense_0/bias"),
        (["Dense_1", "kernel"], "Dense_1/kernel is claimed by .* 'Dense_1' and 'kernel'"),
    ],
)
def test_a_group_with_no_parameter_and_a_parameter_in_two_groups_are_named(patterns, message):
    with pytest.raises(nu.NerfError, match=message):
        nu.make_optimizer(nu.Config(groups=[nu.Group(match) for match in patterns]), PARAMS)


def test_grids_have_their_own_rate_also_inside_a_group():
    params = {"grid": {"a": 0.0, "b": 0.0}, "w": 0.0}
    groups = [nu.Group("grid/b", "momentum")]
    config = nu.Config(optimizer="sgd", learning_rate=1, grid_learning_rate=4, groups=groups)
    ones = jax.tree.map(lambda _: 1.0, params)
    np.testing.assert_allclose(jax.tree.leaves(after(config, params, [ones] * 2)), [-8, -11.6, -2])


@pytest.mark.parametrize(
    ("decay", "quarter"),
    [("exponential", 0.5), ("linear", 49 / 64), ("cosine", 1 / 16 + 15 / 32 * (1 + 0.5**0.5))],
)
def test_the_schedule_by_hand(decay, quarter):
    config = nu.Config(warmup_steps=4, decay=decay, final_rate=1 / 16)
    factors = rate_factor(config, np.array([0, 3, 50, 99, 99]), np.array([0, 0, 0.25, 1, 2]))
    np.testing.assert_allclose(factors, [0.25, 1, quarter, 1 / 16, 1 / 16], rtol=1e-5)


def test_a_loop_of_your_own_gets_the_schedule():
    config = nu.Config(optimizer="sgd", learning_rate=1, steps=3, final_rate=1 / 8)
    np.testing.assert_allclose(after(config, {"w": 0.0}, [{"w": 1.0}] * 3)["w"], -1.75, rtol=1e-6)
