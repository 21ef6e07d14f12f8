"""What students write for lesson 7."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from course.answers.marking import earlier, right, wrong


@right("7.1")
def swaps_each_axis_to_the_front(grid):
    total = 0.0
    for axis in range(grid.ndim - 1):
        rows = jnp.swapaxes(grid, 0, axis)
        total += jnp.square(rows[:-1] - rows[1:]).mean()
    return total


@wrong("7.1", "wraps around")
def rolls_the_grid(grid):
    return sum(jnp.mean((jnp.roll(grid, 1, axis) - grid) ** 2) for axis in range(grid.ndim - 1))


@wrong("7.1", "A plane has only two")
def always_takes_three_axes(grid):
    return sum(jnp.mean(jnp.diff(grid, axis=axis) ** 2) for axis in (0, 1, 2))


@wrong("7.1", "under `jit`")
def takes_differences_in_numpy(grid):
    return sum(np.mean(np.diff(grid, axis=axis) ** 2) for axis in range(grid.ndim - 1))


def error_of(seen, batch):
    return jnp.square(seen["rgb"] - batch["color"]).mean(axis=-1)


def haze_of(seen):
    return seen["opacity"] - seen["opacity"] ** 2


def variations(params):
    return [earlier.total_variation(leaf) for leaf in jax.tree.leaves(params) if leaf.ndim > 2]


@right("7.2")
def maps_over_the_tree(render, params, batch, smooth=0.002, solid=0.02):
    seen = render(params, batch)
    each = jax.tree.map(lambda x: earlier.total_variation(x) if x.ndim >= 3 else 0.0, params)
    return error_of(seen, batch) + solid * haze_of(seen) + smooth * sum(jax.tree.leaves(each))


@right("7.2")
def adds_up_the_weights(render, params, batch, smooth=0.002, solid=0.02):
    seen = render(params, batch)
    opacity = seen["weights"].sum(axis=-1)
    prior = solid * opacity * (1 - opacity) + smooth * sum(variations(params))
    return error_of(seen, batch) + prior


@wrong("7.2", "defaults")
def has_no_defaults(render, params, batch, smooth, solid):
    return maps_over_the_tree(render, params, batch, smooth, solid)


@wrong("7.2", "names")
def renames_the_weights(render, params, batch, tv_weight=0.002, haze_weight=0.02):
    return maps_over_the_tree(render, params, batch, tv_weight, haze_weight)


@wrong("7.2", "once")
def renders_twice(render, params, batch, smooth=0.002, solid=0.02):
    error, haze = error_of(render(params, batch), batch), haze_of(render(params, batch))
    return error + solid * haze + smooth * sum(variations(params))


@wrong("7.2", "no grid")
def needs_a_grid(render, params, batch, smooth=0.002, solid=0.02):
    seen = render(params, batch)
    roughness = jnp.stack(variations(params)).sum()
    return error_of(seen, batch) + solid * haze_of(seen) + smooth * roughness


@wrong("7.2", "its own haze")
def averages_the_haze(render, params, batch, smooth=0.002, solid=0.02):
    seen = render(params, batch)
    return error_of(seen, batch) + solid * haze_of(seen).mean() + smooth * sum(variations(params))


@right("7.3")
def keeps_the_best_so_far(scores):
    best, highest = None, -math.inf
    for name, values in scores.items():
        mean = sum(values) / len(values)
        if mean > highest:  # never true of NaN
            best, highest = name, mean
    return best


@right("7.3")
def skips_means_that_are_nan(scores):
    return list(scores)[np.nanargmax([np.mean(values) for values in scores.values()])]


def best(scores, measure, diverged=lambda values: np.isnan(values).any()):
    names = [name for name in scores if not diverged(scores[name])]
    return max(names, key=lambda name: measure(scores[name]))


@wrong("7.3", "median")
def takes_the_median(scores):
    return best(scores, np.median)


@wrong("7.3", "lowest")
def takes_the_lowest(scores):
    return best(scores, min)


@wrong("7.3", "last seed")
def takes_the_last_seed(scores):
    return best(scores, lambda values: values[-1])


@wrong("7.3", "more seeds")
def takes_the_sum(scores):
    return best(scores, sum)


@wrong("7.3", "NaN")
def looks_for_nan_in_the_first_seed(scores):
    return best(scores, np.mean, lambda values: np.isnan(values[0]))


@wrong("7.3", "NaN")
def looks_for_nan_with_in(scores):
    return best(scores, np.mean, lambda values: np.nan in values)


@wrong("7.3", "diverging")
def counts_nan_as_zero(scores):
    return max(scores, key=lambda name: np.nan_to_num(scores[name]).mean())
