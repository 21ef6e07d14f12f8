"""What students write for lesson 15."""

import jax
from course.answers.marking import right, wrong


@right("15.1")
def collects_the_terms(rays, samples, depth, width):
    return float(4 * rays * samples * ((2 * depth + 3) * width + 84))


@wrong("15.1", "two arrays")
def counts_each_layer_once(rays, samples, depth, width):
    return 4 * rays * samples * ((depth + 2.5) * width + 84)


@right("15.2")
def writes_a_policy_of_its_own(layers, fn):
    names = {f"layer {number}" for number in layers}
    return jax.remat(fn, policy=lambda _, *arrays, name=None, **options: name in names)


@wrong("15.2", "Nothing is saved")
def gives_the_numbers_as_names(layers, fn):
    return jax.checkpoint(fn, policy=jax.checkpoint_policies.save_only_these_names(*layers))


@wrong("15.2", "Every layer")
def saves_every_product(layers, fn):
    return jax.checkpoint(fn, policy=jax.checkpoint_policies.dots_saveable)


@right("15.3")
def tries_each_count(budget, chunk_bytes, rays, samples, depth, width):
    return max(k for k in range(depth) if 4 * rays * samples * width * k + chunk_bytes <= budget)


@wrong("15.3", "only `depth - 1`")
def has_no_upper_limit(budget, chunk_bytes, rays, samples, depth, width):
    return (budget - chunk_bytes) // (4 * rays * samples * width)
