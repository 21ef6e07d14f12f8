"""The `mlp` preset's step, against this machine's rate for matrix products.

    python benchmarks/mlp_step.py [CHUNK]

The two are timed in turn, so that a busy machine slows both alike.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import jax
import jax.numpy as jnp

import nerf_utils as nu
from nerf_utils.methods.choice import make_method
from nerf_utils.runs.calibration import Calibration
from nerf_utils.scenes.scene import SceneRecord
from nerf_utils.training.batches import background_of, gather_pixels, tile_shape
from nerf_utils.training.compiling import compile_program, step_arguments
from nerf_utils.training.devices import make_mesh
from nerf_utils.training.step import Trainer

SIDE, ROUNDS = 2048, 7


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - began


def operations_per_sample(params: dict) -> int:
    """Three products a layer: forward, and back to its weights and to its input."""
    weights = {name: layer["kernel"].size for name, layer in params.items()}
    return 2 * (3 * sum(weights.values()) - weights["Dense_0"])  # the first input needs no gradient


if __name__ == "__main__":
    scene = nu.load_scene("toy", 4)
    config = nu.Config.preset("mlp", chunk=sys.argv[1] if sys.argv[1:] else None)
    method = make_method(config, SceneRecord.of(scene))
    pixels, mesh = gather_pixels(scene.train, scene.bounds), make_mesh(None)
    photos = Calibration(scene.bounds, method.scene.cameras)
    trainer = Trainer(method, background_of(scene), mesh, {}, method.weights([]), photos)
    begin = partial(trainer.start, tile_shape(scene.train, 0))
    program, state = compile_program(trainer, pixels, begin, None)

    def advance(step: int) -> object:
        global state
        state, figures = program.steps[1](state, program.pixels, *step_arguments(step, [0.0]))
        return figures

    samples = config.rays_per_step * config.samples
    in_step = samples * operations_per_sample(state.variables["params"])
    matrix, square = jax.random.normal(jax.random.key(0), (SIDE, SIDE)), jax.jit(jnp.matmul)

    rounds = [
        (
            4 * 2 * SIDE**3 / seconds(lambda: [square(matrix, matrix) for _ in range(4)]),
            in_step / seconds(lambda step=step: advance(step)),
        )
        for step in range(1 + ROUNDS)
    ][1:]
    peak, ours = (median(rates) / 1e9 for rates in zip(*rounds, strict=True))
    share = median(step / product for product, step in rounds)
    print(f"matrix products {peak:.0f} GFLOP/s, step {ours:.0f} GFLOP/s: {share:.0%}")
    print(f"in chunks of {program.chunk} rays")
