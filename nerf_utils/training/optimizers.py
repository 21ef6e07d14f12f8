"""Optimizers by name, one for each group of parameters, and the schedule that they share.

The rules and their defaults are those of the removed `flax.optim`, so that old settings carry over.
Optax's own defaults differ in places, which the comments point out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, PyTree

from ..errors import NerfError
from ..settings.config import Config, Group


def path_name(path: jax.tree_util.KeyPath) -> str:
    """Such as "Dense_0/kernel"."""
    return jax.tree_util.keystr(path, simple=True, separator="/")


def names_in(params: PyTree) -> list[str]:
    return [path_name(path) for path, _ in jax.tree.leaves_with_path(params)]


def matches(pattern: str, name: str) -> bool:
    """Whole parts are compared, so that "Dense_1" doesn't claim "Dense_10/kernel"."""
    return fnmatchcase(f"/{name}/", f"*/{pattern.strip('/')}/*")


def matches_any(patterns: Sequence[str], name: str) -> bool:
    return any(matches(pattern, name) for pattern in patterns)


def scale_by_adagrad(eps: float) -> optax.GradientTransformation:
    """g / (sqrt(sum of g^2) + eps). Optax starts the sum at 0.1, and has eps inside the root."""

    def update(gradient: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, Any]:
        sums = jax.tree.map(lambda sum_, g: sum_ + g * g, state.sum_of_squares, gradient)
        steps = jax.tree.map(lambda sum_, g: g / (jnp.sqrt(sum_) + eps), sums, gradient)
        return steps, optax.ScaleByRssState(sums)

    return optax.GradientTransformation(optax.scale_by_rss(0.0).init, update)


def scale_each(factors: Mapping[str, float]) -> optax.GradientTransformation:
    """Multiply each parameter's update by the factor of its name."""

    def scale(updates: PyTree, _: PyTree) -> PyTree:
        return jax.tree.map_with_path(lambda path, step: factors[path_name(path)] * step, updates)

    return optax.stateless(scale)


def update_rule(group: Group, no_decay: tuple[str, ...]) -> optax.GradientTransformation:
    """One group's optimizer, at its highest learning rate."""
    name = group.optimizer or ""
    rate = group.learning_rate
    beta1 = group.beta1 or 0.0
    if not rate:
        return optax.set_to_zero()
    is_rmsprop = name.startswith("rmsprop")
    beta2 = (0.9 if is_rmsprop else 0.999) if group.beta2 is None else group.beta2
    eps = group.eps or (1e-6 if name == "lamb" else 1e-8)
    strength = 1e-4 if group.weight_decay is None and name == "adamw" else group.weight_decay

    def decaying(params: PyTree) -> PyTree:
        return jax.tree.map_with_path(lambda k, _: not matches_any(no_decay, path_name(k)), params)

    decay = optax.add_decayed_weights(strength, decaying) if strength else optax.identity()

    # Adam and LAMB keep weight decay out of their moments. The others add it to the gradient.
    if name in ("adam", "adamw"):
        rule = [optax.scale_by_adam(beta1, beta2, eps), decay]
    elif name == "lamb":
        rule = [optax.scale_by_adam(beta1, beta2, eps), decay, optax.scale_by_trust_ratio()]
    elif is_rmsprop:
        scale = optax.scale_by_rms if name == "rmsprop" else optax.scale_by_stddev
        rule = [decay, scale(beta2, eps, eps_in_sqrt=False)]  # Optax's default is inside
    elif name == "adagrad":
        rule = [decay, scale_by_adagrad(eps)]
    elif name in ("momentum", "nesterov"):
        rule = [decay, optax.trace(beta1, nesterov=name == "nesterov")]
    else:
        rule = [decay]
    return optax.chain(*rule, optax.scale(-rate))


def label_of(name: str, groups: tuple[Group, ...]) -> str | None:
    """Which of the user's groups a parameter belongs to, if any."""
    claims = [index for index, group in enumerate(groups) if matches(group.match, name)]
    if len(claims) > 1:
        rivals = " and ".join(repr(groups[index].match) for index in claims)
        raise NerfError(f"The parameter {name} is claimed by more than one group: {rivals}")
    return f"group{claims[0]}" if claims else None


def grouped_optimizer(
    config: Config,
    params: PyTree,
    tables: Sequence[str] = ("grid",),
    rates: Mapping[str, float] = {},
) -> optax.GradientTransformation:
    """Each parameter's optimizer, with no schedule. `tables` get the grid's learning rate, and
    those named in `rates` a multiple of the usual one."""
    names = names_in(params)
    for group in config.groups:
        if not any(matches(group.match, name) for name in names):
            known = ", ".join(names)
            raise NerfError(f"The group {group.match!r} matches none of the parameters: {known}")

    shared = [spec.name for spec in fields(Group) if spec.name != "match"]
    rest = Group(**{key: getattr(config, key) for key in shared})
    grid = rest
    if config.grid_learning_rate is not None:
        grid = replace(rest, learning_rate=config.grid_learning_rate)
    groups = {"rest": rest, "grid": grid}
    for name, factor in rates.items():
        groups[name] = replace(rest, learning_rate=factor * config.learning_rate)
    usual = {n: n if n in rates else "grid" if matches_any(tables, n) else "rest" for n in names}
    usual_rates = {name: groups[usual[name]].learning_rate or 0.0 for name in names}

    factors = {}
    for index, group in enumerate(config.groups):
        own = {key: value for key, value in vars(group).items() if value is not None}
        members = {name: rate for name, rate in usual_rates.items() if matches(group.match, name)}
        highest = max(members.values())
        groups[f"group{index}"] = replace(replace(rest, learning_rate=highest), **own)
        # If it gives no rate, its members keep their own, which may differ from each other.
        if group.learning_rate is None and min(members.values()) < highest:
            factors[f"group{index}"] = {name: rate / highest for name, rate in members.items()}

    labels = [label_of(name, config.groups) or usual[name] for name in names]
    rules = {label: update_rule(groups[label], config.no_decay) for label in sorted(set(labels))}
    rules |= {label: optax.chain(rules[label], scale_each(factors[label])) for label in factors}
    return optax.partition(rules, jax.tree.unflatten(jax.tree.structure(params), labels))


def rate_factor(config: Config, step: ArrayLike, progress: ArrayLike) -> Float[Array, ""]:
    """What multiplies every learning rate. `progress` goes from 0 to 1 over the budget."""
    warmup = jnp.minimum((jnp.asarray(step) + 1) / max(config.warmup_steps, 1), 1)
    progress = jnp.clip(progress, 0, 1)
    if config.decay == "exponential":
        return warmup * config.final_rate**progress
    left = (1 + jnp.cos(jnp.pi * progress)) / 2 if config.decay == "cosine" else 1 - progress
    return warmup * (config.final_rate + (1 - config.final_rate) * left)


def make_optimizer(config: Config, params: PyTree) -> optax.GradientTransformation:
    """The optimizer that `train` would use, for a loop of your own.

    Only parameters named "grid" get `grid_learning_rate`. Give other tables a `Group`.
    The rate decays over `config.steps`. A budget in seconds has no steps to count, so no decay.
    """

    def schedule(step: Array) -> Array:
        return rate_factor(config, step, step / config.steps if config.steps else 0.0)

    return optax.chain(grouped_optimizer(config, params), optax.scale_by_schedule(schedule))
