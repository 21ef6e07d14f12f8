"""The step on eight simulated devices, and lowered for accelerators that aren't here."""

import json
import re
import sys
from dataclasses import replace
from functools import partial

import hosts
import jax
import numpy as np
import pytest
import tiny
from jax import export
from jax.sharding import Mesh

import nerf_utils as nu
from nerf_utils.methods.windows import window_of
from nerf_utils.runs.calibration import Calibration
from nerf_utils.runs.renderer import Renderer
from nerf_utils.settings.presets import PRESETS
from nerf_utils.training.batches import DRAWS, background_of, draw_pixels, gather_pixels, tile_shape
from nerf_utils.training.compiling import several_steps, step_arguments
from nerf_utils.training.depth_prior import find_depth_prior
from nerf_utils.training.window_step import trainer_class

pytestmark = pytest.mark.slow


def trainer_for(config, losses, speed=1.0):
    """On one device, with its training pixels and a function that gives its first state."""
    scene = tiny.scene()
    method = tiny.method(config, speed=speed)
    mesh = Mesh(np.array(jax.devices()[:1]), ("rays",))
    photos = Calibration(scene.bounds, method.scene.cameras)
    trainer = trainer_class(method)(
        method, background_of(scene), mesh, losses, method.weights(losses), photos
    )
    tiles = tile_shape(scene.train, config.focus)
    has_prior = "point_depth" in trainer.loss_weights
    known = find_depth_prior(tiny.with_points(scene), scene.train) if has_prior else None
    start = partial(trainer.start, tiles, method.seeds(scene))
    return trainer, gather_pixels(scene.train, scene.bounds, known), start


def own_losses(preset):
    return {"spread": tiny.depth if preset == "splats" else tiny.spread}


def compare_one_device_with_eight(preset, rays):
    """Runs in a process of its own. Adam would hide a wrong factor, so these are raw gradients.

    The one device takes all rays at once, and each of the eight takes its share in chunks.
    """
    config = tiny.config(preset, rays_per_step=rays, **tiny.CORRECTIONS)
    one, pixels, start = trainer_for(config, own_losses(preset))
    mesh = Mesh(np.array(jax.devices()), ("rays",))
    eight = replace(one, mesh=mesh, chunk=one.method.group * (50 if one.method.group == 1 else 1))
    inputs = jax.device_get(jax.jit(start)()), pixels, np.int32(3), np.float32(0.2)
    if preset == "splats":  # they start as balls, whose rotations have no gradient
        params = inputs[0].variables["params"]
        params["scales"] = params["scales"] + np.float32([[0.5], [0], [-0.5]])
    compiled = [jax.jit(trainer.gradient).lower(*inputs).compile() for trainer in (one, eight)]
    (loss, gradient, _), (loss8, gradient8, found) = (step(*inputs) for step in compiled)
    pairs = zip(*map(jax.tree.leaves, jax.device_get((gradient, gradient8))), strict=True)
    text = compiled[1].as_text()
    return {
        "losses": [float(loss), float(loss8)],
        "spread": float(np.mean(found.losses["spread"])),
        "gradients": [[float(np.abs(x).max()) for x in (a, a - b)] for a, b in pairs],
        "rays": [len(shard.data) for shard in found.tile.addressable_shards],
        "block": one.method.block,
        "strips": preset == "splats" and -(-one.shape[1] // 8),
        "collectives": re.findall(r" (all-[a-z-]+|collective-[a-z-]+|reduce-scatter)\(", text),
    }


@pytest.mark.parametrize(
    ("preset", "rays"), [("mlp", 1001), ("nerf", 8), ("quick", 4500), ("splats", 5000)]
)
def test_eight_devices_give_the_gradient_of_one_from_their_own_rays(preset, rays):
    found = tiny.run_script(__file__, preset, str(rays), JAX_NUM_CPU_DEVICES="8")
    assert found["losses"][1] == pytest.approx(found["losses"][0], rel=1e-5)
    assert found["spread"] > 0.05 * found["losses"][0]  # so the user's loss counts in what follows
    sizes, differences = np.array(found["gradients"]).T
    assert sizes.max() > 0
    assert (differences <= 1e-4 * sizes).all()
    rows, block = (found["strips"], 1) if found["strips"] else (rays, found["block"])
    assert found["rays"] == [-(-rows // (8 * block)) * block] * 8
    assert set(found["collectives"]) == {"all-reduce"}  # sums cross between devices, and no rays


@pytest.mark.long
def test_a_run_moves_between_one_device_and_eight(tmp_path):
    hosts.assert_a_run_moves_between_one_device_and_eight(tmp_path, "mlp-small")


@pytest.mark.parametrize(
    ("preset", "precision"),
    [(preset, "float32") for preset in PRESETS]
    + [(preset, "bfloat16") for preset in ("mlp", "nerf", "quick")],
)
def test_training_and_rendering_lower_for_cuda_and_tpu(preset, precision, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    config = nu.Config.preset(preset, precision=precision, **tiny.CORRECTIONS)
    trainer, pixels, start = trainer_for(config, own_losses(preset), 40.0)
    state, chunk = jax.eval_shape(start), 4 * trainer.method.group
    renderer = Renderer(trainer.method, chunk)
    baked = jax.eval_shape(renderer.bake, state.variables)
    rays = nu.Rays(*np.zeros((2, renderer.call_sizes[0], 3), np.float32))

    def lowered(function, *inputs):
        return export.export(function, platforms=["cuda", "tpu"])(*inputs).mlir_module()

    steps = jax.jit(partial(several_steps, replace(trainer, chunk=chunk)))
    training = lowered(steps, state, pixels, *step_arguments(0, []))
    if trainer.method.rasterizes:
        patch = window_of(trainer.method.scene.cameras[0], (0, 0), (64, 64))
        rendering = lowered(renderer.draw, baked, {}, np.ones(3, np.float32), patch)
    else:
        rendering = lowered(renderer.trace, baked, {}, rays)
    lowered(renderer.bake, state.variables)
    lowered(renderer.may_hit, baked, rays)
    lowered(jax.jit(trainer.grow), state, np.int32(1))
    for text in (training, rendering):
        assert "callback" not in text  # no round trip to the host
        assert ("bf16" in text) == (precision == "bfloat16")


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_geometry_has_no_matrix_product_for_an_accelerator_to_round(platform):
    _, pixels, start = trainer_for(tiny.config(), {})

    def encoded_rays(pixels, errors, noise):
        rays = draw_pixels(pixels, errors, 0.5, noise).rays

        def field(points, _):
            return nu.positional_encoding(points, 10).sum(axis=-1), points

        return nu.render_rays(field, rays, 2.0, 6.0)

    inputs = pixels, jax.eval_shape(start).errors, np.zeros((5, DRAWS), np.float32)
    text = export.export(jax.jit(encoded_rays), platforms=[platform])(*inputs).mlir_module()
    assert "stablehlo.sine" in text
    assert "dot_general" not in text


if __name__ == "__main__":
    print(json.dumps(compare_one_device_with_eight(sys.argv[1], int(sys.argv[2]))))
