import os
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.errors import NerfWarning
from nerf_utils.runs.checkpoints import Checkpoint, latest_checkpoint, save_checkpoint
from nerf_utils.runs.schedule import Position

NEWEST = "checkpoints/000000006"


def array_files(checkpoint):
    return [checkpoint / "arrays.npz"]


def truncate(checkpoint):
    for path in array_files(checkpoint):
        os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(checkpoint):
    for path in array_files(checkpoint):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)


def swap_in_older_arrays(checkpoint):
    shutil.copy(checkpoint.with_name("000000003") / "arrays.npz", checkpoint)


DAMAGE = {
    "truncated": truncate,
    "a flipped bit": flip_a_bit,
    "other arrays": swap_in_older_arrays,
    "no arrays": lambda checkpoint: (checkpoint / "arrays.npz").unlink(),
    "an empty state": lambda checkpoint: (checkpoint / "state.json").write_text(""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, tiny_folder):
    DAMAGE[damage](tiny_folder / NEWEST)
    with pytest.warns(NerfWarning, match=r"000000006 is damaged.*checkpoint of step 3"):
        run = nu.load_run(tiny_folder)
    assert run.history["step"].tolist() == [1, 2, 3]


def test_training_goes_on_past_damage_and_the_leftovers_of_a_crash(
    tiny_scene, tiny_run, tiny_folder
):
    shutil.copytree(tiny_folder / NEWEST, tiny_folder / f"{NEWEST}.unfinished")
    (tiny_folder / "run.json.unfinished").write_text("{")
    with open(tiny_folder / "history.csv", "a") as history:
        history.write("7,1.2")
    truncate(tiny_folder / NEWEST)
    with pytest.warns(NerfWarning, match="damaged"):
        nu.train(tiny_scene, tiny.config(), tiny_folder)
    tiny.assert_same_state(tiny_folder, tiny_run.path)
    assert not list(tiny_folder.rglob("*.unfinished"))
    assert (tiny_folder / f"{NEWEST}.damaged").is_dir()


def test_with_no_good_checkpoint_there_are_no_random_weights(tiny_scene, tiny_folder):
    for checkpoint in (tiny_folder / "checkpoints").iterdir():
        truncate(checkpoint)
    before = tiny.contents(tiny_folder)
    with pytest.raises(nu.NerfError, match="No checkpoint can be read"):
        nu.train(tiny_scene, tiny.config(), tiny_folder)
    assert tiny.contents(tiny_folder) == before
    shutil.rmtree(tiny_folder / "checkpoints")
    with pytest.raises(nu.NerfError, match="has no checkpoint yet"):
        nu.load_run(tiny_folder)


def test_arrays_go_by_our_own_names(tiny_run):
    arrays = latest_checkpoint(tiny_run.path).arrays
    layers = [f"Dense_{index}/{part}" for index in range(3) for part in ("kernel", "bias")]
    kinds = ["params", "optimizer/rest/mean", "optimizer/rest/mean_square"]
    names = {f"{kind}/{layer}" for kind in kinds for layer in layers}
    assert arrays.keys() == names | {"optimizer/rest/count", "errors", "view_errors"}
    assert arrays["optimizer/rest/count"] == 6
    np.testing.assert_array_equal(arrays["params/Dense_0/bias"], tiny_run.params["Dense_0"]["bias"])


def test_a_checkpoint_names_none_of_this_machines_folders(tiny_run):
    files = [path for path in (tiny_run.path / "checkpoints").rglob("*") if path.is_file()]
    assert files
    assert not [path for path in files if str(tiny_run.path).encode() in path.read_bytes()]


def test_types_that_numpy_lacks_keep_their_values(tmp_path):
    arrays = {"params/a": np.array([1.5, -3e30], jnp.bfloat16), "b": np.array([True, False])}
    save_checkpoint(tmp_path, Checkpoint(arrays, Position(step=1)))
    found = latest_checkpoint(tmp_path).arrays
    np.testing.assert_equal(
        {name: found[name].astype(a.dtype) for name, a in arrays.items()}, arrays
    )
