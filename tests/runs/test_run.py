import json
from dataclasses import replace

import numpy as np
import pytest

import nerf_utils as nu
from nerf_utils.core.lenses import Lens
from nerf_utils.runs.record import read_record, write_record


def test_a_run_renders_from_its_folder_alone(tiny_run, tiny_folder):
    record = read_record(tiny_folder)
    write_record(tiny_folder, replace(record, scene=replace(record.scene, source="long gone")))
    run = nu.load_run(tiny_folder)
    camera = run.scene.cameras[0].resized(9, 7)
    opened, trained = run.render(camera), tiny_run.render(camera)
    assert [part.shape for part in opened] == [(7, 9, 3), (7, 9), (7, 9)]
    assert np.ptp(opened.rgb) > 0
    for ours, theirs in zip(opened, trained, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_cameras_and_their_lenses_are_stored_exactly(tiny_folder):
    record = read_record(tiny_folder)
    camera = replace(record.scene.cameras[0], lens=Lens(k1=0.1, p2=-0.02, fisheye=True))
    write_record(tiny_folder, replace(record, scene=replace(record.scene, cameras=(camera,))))
    [stored] = read_record(tiny_folder).scene.cameras
    np.testing.assert_equal(vars(stored), vars(camera))


def test_a_folder_that_is_no_run_is_named(tmp_path):
    with pytest.raises(nu.NerfError, match=r"nowhere is not a run folder: it has no run\.json"):
        nu.load_run(tmp_path / "nowhere")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content.pop("scene"),
        lambda content: content.update(format="one"),
        lambda content: content.update(model="MyField"),
        lambda content: content["config"].update(width="wide"),
        lambda content: content["config"].update(colour="red"),
        lambda content: content["scene"]["bounds"].update(center=[0, 0, float("nan")]),
        lambda content: content["scene"]["bounds"].update(radius=0),
        lambda content: content["scene"]["cameras"][0].update(lens=[0.1]),
        lambda content: content["scene"]["cameras"][0].update(width=float("inf")),
    ],
)
def test_a_damaged_record_is_named(spoil, tiny_folder):
    content = json.loads((tiny_folder / "run.json").read_bytes())
    spoil(content)
    (tiny_folder / "run.json").write_text(json.dumps(content))
    with pytest.raises(nu.NerfError, match=r"run\.json is damaged"):
        nu.load_run(tiny_folder)


def test_weights_from_other_settings_are_named(tiny_folder):
    record = read_record(tiny_folder)
    write_record(tiny_folder, replace(record, config=replace(record.config, width=9)))
    with pytest.raises(nu.NerfError, match="doesn't fit the model: no params/Dense_0/bias"):
        nu.load_run(tiny_folder)
