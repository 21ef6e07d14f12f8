"""What the user's field, losses and regularizers are given, against closed forms."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from jax.sharding import Mesh
from scene_files import Capture, edit_json, load, write_blender

import nerf_utils as nu
from nerf_utils.errors import NerfWarning
from nerf_utils.methods.splats import densification
from nerf_utils.runs.calibration import Calibration
from nerf_utils.runs.programs import is_same
from nerf_utils.scenes.scene import Points
from nerf_utils.training.batches import background_of, gather_pixels, tile_shape
from nerf_utils.training.job import Job
from nerf_utils.training.views import training_part
from nerf_utils.training.window_step import trainer_class


class Telling(nn.Module):
    """Fog, which returns all that it is given."""

    @nn.compact
    def __call__(self, points, directions, time, view):
        rgb = nn.sigmoid(nn.Dense(3)(points) + view[:, None] / 20 - time[:, None])
        return jnp.ones(len(points)), rgb, {"point": points, "view": view, "time": time}


def labelled():
    """Each pixel's colour says its column, its row and its view."""
    scene = tiny.scene()
    y, x = np.indices(scene.train[0].image.shape[:2])
    views = [
        replace(view, image=np.uint8(np.dstack([x, y, 0 * x + at, 0 * x + 255])), time=at / 50)
        for at, view in enumerate(scene.train[:40])
    ]
    return replace(scene, train=views, val=())


def trainer_of(config, model, losses, devices=1, chunk=None):
    job = Job(labelled(), config, model)
    record, method = job.new_run()
    scene = training_part(job.scene, record)
    mesh = Mesh(np.array(jax.devices()[:devices]), ("rays",))
    photos = Calibration(scene.bounds, [view.camera for view in scene.train])
    weights = method.weights(losses)
    trainer = trainer_class(method)(
        method, background_of(scene), mesh, losses, weights, photos, chunk
    )
    state = jax.jit(lambda: trainer.start(tile_shape(scene.train, 0), method.seeds(scene)))()
    return trainer, state, gather_pixels(scene.train, scene.bounds, None, record.trained)


def first_batch(config, model=None):
    seen = []
    losses = {
        "spy": lambda batch: seen.append(batch) or batch.opacity.reshape(len(batch.rgb), -1)[:, 0]
    }
    trainer, state, pixels = trainer_of(config, model, losses)

    @jax.jit
    def run(pixels):
        ids = jnp.arange(trainer.batch(devices=1)[0])
        trainer.ray_losses(state, pixels, jnp.int32(0), jnp.float32(0.5), ids)
        return seen[0]

    return jax.device_get(run(pixels))


@pytest.mark.parametrize("preset", ["mlp-small", "quick"])
def test_each_sample_has_its_own_extras_and_its_photos_view_and_time(preset):
    scene = labelled()
    batch = first_batch(tiny.config(preset, holdout=True, train_views=5, focus=0), Telling())
    ray, sample = np.nonzero(batch.weights[:, :-1] > 0)
    view = np.rint(255 * batch.target[ray, 2]).astype(int)

    assert set(view) == {0, 9, 19, 30, 39}  # evenly among those that holdout leaves
    np.testing.assert_array_equal(batch.extras["view"][ray, sample], view)
    np.testing.assert_allclose(batch.extras["time"][ray, sample], view / 50, atol=1e-6)
    points = scene.bounds.from_unit(batch.extras["point"][ray, sample])
    away = np.linalg.norm(points - [scene.train[at].camera.position for at in view], axis=-1)
    np.testing.assert_allclose(away, batch.distances[ray, sample], rtol=1e-4)


@pytest.mark.parametrize(("preset", "side"), [("mlp-small", 3), ("quick", 5), ("splats", 4)])
def test_a_patch_is_a_square_of_one_photo_with_rows_first(preset, side):
    batch = first_batch(tiny.config(preset, patch=side, rays_per_step=70, focus=0))
    patches = np.rint(255 * batch.target)
    if preset == "splats":  # those that only fill up its rows may reach past the photo's edge
        patches = patches[patches[:, 0, 0, :2].max(axis=1) + side <= 12]
    x, y, view = np.moveaxis(patches, -1, 0)
    assert batch.depth.shape[1:] == (side, side) and x.size >= 70
    assert (x - x[:, :1, :1] == np.arange(side)).all()
    assert (y - y[:, :1, :1] == np.arange(side)[:, None]).all()
    assert (view == view[:, :1, :1]).all()


def rough(batch):
    points = (batch.weights[..., None] * batch.extras["point"]).sum(axis=-2)
    return (jnp.diff(points * batch.rgb, axis=1) ** 2).mean(axis=(1, 2, 3))


def gradients_on_one_device_and_three(preset):
    config = tiny.config(preset, patch=3, rays_per_step=1100 if preset == "quick" else 70, focus=0)
    found = []
    for devices, chunk in ((1, None), (3, 512 if preset == "quick" else 18)):
        trainer, state, pixels = trainer_of(config, Telling(), {"rough": rough}, devices, chunk)
        inputs = jax.device_get(state), pixels, np.int32(3), np.float32(0.5)
        _, (gradient, _), rays = jax.jit(trainer.gradient)(*inputs)
        assert np.asarray(rays.losses["rough"]).max() > 0
        found.append(np.ravel(gradient["Dense_0"]["kernel"]).tolist())
    return found


@pytest.mark.slow
def test_chunks_and_devices_never_split_a_patch():
    for one, three in tiny.run_script(__file__, JAX_NUM_CPU_DEVICES="3"):
        np.testing.assert_allclose(three, one, rtol=1e-3, atol=1e-7)


def pull(field, params, key):
    *_, extras = field(jnp.zeros((2, 3)), jnp.ones((2, 3)), view=20, time=1.0)
    return jnp.sum(params["Dense_0"]["bias"]) + 0 * extras["time"].sum() + jax.random.uniform(key)


@pytest.mark.slow
def test_a_regularizer_counts_once_a_step_by_its_weight_and_all_resumes_to_the_bit(tmp_path):
    settings = {"optimizer": "sgd", "learning_rate": 0.1, "final_rate": 1, "warmup_steps": 0}
    weights = {"color": 0, "rough": 0, "pull": 0.5}
    config = tiny.config(patch=2, train_views=4, chunk=8, loss_weights=weights, **settings)
    own = {"model": Telling(), "losses": rough, "regularizers": pull}
    scene = labelled()
    run = nu.train(scene, config, tmp_path / "whole", **own)

    np.testing.assert_allclose(run.params["Dense_0"]["bias"], -6 * 0.1 * 0.5, rtol=1e-5)
    draws = run.history["pull"] + 3 * 0.05 * np.arange(6)
    assert len(set(draws.round(4))) == 6 and (draws > 0).all() and (draws < 1).all()

    with pytest.raises(KeyboardInterrupt):
        nu.train(scene, config, tmp_path / "parts", callback=tiny.stop_at(3), **own)
    with pytest.raises(nu.NerfError, match="the regularizer 'pull' has been edited"):
        edited = {"regularizers": {"pull": lambda *given: 2 * pull(*given)}}
        nu.train(scene, config, tmp_path / "parts", **own | edited)
    with pytest.raises(nu.NerfError, match="have other times"):
        later = [replace(view, time=view.time + 1) for view in scene.train]
        nu.train(replace(scene, train=later), config, tmp_path / "parts", **own)
    nu.train(scene, config, tmp_path / "parts", **own)
    tiny.assert_same_state(tmp_path / "whole", tmp_path / "parts")

    # Photo 13 was trained on, and photo 14 was not.
    for index, view in ((13, 13), (14, -1)):
        photo = scene.train[index]
        same = replace(photo.camera, time=photo.time - (view + 1) / 20)  # a camera's view is -1
        np.testing.assert_allclose(run.render(photo).rgb, run.render(same).rgb, atol=1e-5)
    _, rgb = run.at_time(2).field(scene.bounds.center, [0, 0, 1])
    np.testing.assert_allclose(rgb, nn.sigmoid(-0.3 - 1 / 20 - 2), rtol=1e-4)


class Faulty(nn.Module):
    sows: str = ""
    more: tuple = ()

    @nn.compact
    def __call__(self, points, directions):
        raw = nn.Dense(4)(points)
        if self.sows:
            self.sow(self.sows, "size", jnp.mean(raw**2))
        return nn.softplus(raw[:, 3]), nn.sigmoid(raw[:, :3]), *(make(raw) for make in self.more)


class Unweighted(nu.SplatMethod):
    def parameter_losses(self, params):
        return super().parameter_losses(params) | {"size": params["scales"].mean()}


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"model": Faulty(sows="losses")}, "sows into 'losses'.*extras"),
        ({"model": Faulty(more=(jnp.abs,))}, "into one dict"),
        (
            {"model": Faulty(more=(lambda raw: {"a": raw.sum()},))},
            "'a' must be an array with a row",
        ),
        ({"model": Telling()}, "takes `time`, but toy is a still scene"),
        ({"losses": {"a": lambda batch: batch.extras["slope"]}}, "'a'.*KeyError"),
        ({"regularizers": {"a": lambda field, params, key: jnp.ones(2)}}, "'a'.*one number"),
        ({"regularizers": {"a": lambda batch: 0}}, "regularizer 'a'.*TypeError"),
        ({"regularizers": {"spread": pull}, "losses": tiny.spread}, "'spread' is taken"),
        ({"method": nu.Method}, "must define field and init"),
        ({"method": Telling}, "subclass of nu.Method"),
        ({"method": Unweighted}, "needs the preset splats"),
        ({"method": Unweighted, "config": tiny.config("splats")}, r"return \['size', 'splat_op"),
        ({"config": tiny.config(patch=4), "losses": tiny.spread}, "'spread'.*under jit"),
        ({"config": tiny.config(patch=4), "losses": tiny.depth}, "one number for each patch"),
        ({"config": tiny.config(patch=13)}, "only 12 pixels across"),
        ({"config": tiny.config(train_views=101)}, "has 100 to train on"),
    ],
)
def test_what_could_not_count_is_refused_before_training(own, message, tiny_scene, tmp_path):
    with pytest.raises(nu.NerfError, match=message):
        nu.train(tiny_scene, out=tmp_path / "run", **{"config": tiny.config()} | own)
    assert not list(tmp_path.iterdir())


def test_rules_for_splats_are_told_apart_even_under_other_libraries(tiny_scene):
    def program(power=1, **attributes):
        def densify(self, variables, wanted, key):
            priority = variables["accumulated_gradient"] ** power
            return densification.relocate(variables, priority, wanted, self.tuning)

        method = type("Mine", (nu.SplatMethod,), {"densify": densify, **attributes})
        return Job(tiny_scene, tiny.config("splats"), method=method).record.programs["method"]

    stored = program()._replace(traced="other", traced_with="other")
    others = program(power=3), program(power=-1), program(keeps_optimizer=False)
    assert [is_same(stored, other) for other in others] == [True, False, False]


def test_photos_from_a_tripod_each_keep_their_own_view(tmp_path):
    scene = labelled()
    views = [*scene.train[:3], replace(scene.train[0], name="again")]
    run = nu.train(replace(scene, train=views), tiny.config(steps=1), tmp_path, Telling())
    assert [run.model.photo_of(view) for view in views] == [0, 1, 2, 3]


def test_what_nothing_reads_gets_a_warning(tiny_scene, tmp_path):
    model = Faulty("intermediates", (lambda raw: {"read": raw, "unread": raw},))
    losses = {"mine": lambda batch: batch.extras["read"].mean(axis=(1, 2))}
    with pytest.warns(NerfWarning) as caught:
        nu.train(tiny_scene, tiny.config(steps=1), tmp_path, model, losses=losses)
    said = " ".join(str(warning.message) for warning in caught)
    assert "'intermediates'" in said and "'unread'" in said and "'read'" not in said


def test_nothing_of_the_other_photos_reaches_a_run_on_few(tiny_scene, tmp_path):
    scene = replace(tiny_scene, train=tiny_scene.train[:9])
    cameras = [view.camera for view in scene.train]
    positions = tiny.with_points(scene).points.positions
    # The first 100 points were seen by photos 0 and 4, and the rest by photos 1 and 4.
    seen = np.array([(at, view) for at in range(500) for view in (at >= 100, 4)])

    def trained(name, others, points):
        views = [
            v if i % 4 == 0 else replace(v, image=others(v.image))
            for i, v in enumerate(scene.train)
        ]
        given = Points(points, np.zeros((500, 3), np.uint8), seen, cameras)
        job = replace(scene, train=views, points=given)
        return nu.train(job, tiny.config(train_views=3, point_depth=1), tmp_path / name)

    run = trained("a", np.copy, positions)
    trained("b", np.flipud, np.vstack([positions[:100], 2 * positions[100:]]))
    tiny.assert_same_state(tmp_path / "a", tmp_path / "b")
    assert run.history["point_depth"][0] > 0
    unsourced = Job(tiny.with_points(scene), tiny.config(train_views=3))
    assert training_part(unsourced.scene, unsourced.record).points is None


def test_a_still_model_refuses_a_moving_scene_unless_told_to_ignore_the_time(tiny_scene, tmp_path):
    views = [replace(view, time=index / 50) for index, view in enumerate(tiny_scene.train)]
    moving = replace(tiny_scene, train=views)
    for preset in ("mlp-small", "quick", "splats"):
        with pytest.raises(nu.NerfError, match=r"have times.*ignore_time"):
            nu.train(moving, tiny.config(preset), tmp_path / preset)
    assert nu.train(moving, tiny.config(ignore_time=True), tmp_path / "still").step == 6


@pytest.mark.parametrize(("time", "read"), [(0.25, 0.25), ("0.5", 0.5), ("noon", None)])
def test_a_frames_time_is_read_and_changes_no_fingerprint(time, read, tmp_path):
    write_blender(Capture.make(), tmp_path)
    still = load(tmp_path)
    edit_json(tmp_path / "transforms_train.json", lambda top: top["frames"][1].update(time=time))
    scene = load(tmp_path)
    assert [view.time for view in scene.train[:2]] == [None, read]
    assert scene.fingerprint == still.fingerprint


if __name__ == "__main__":
    print([gradients_on_one_device_and_three(preset) for preset in ("mlp-small", "quick")])
