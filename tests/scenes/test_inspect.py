import numpy as np
import pytest
from PIL import Image
from scene_files import Capture, edit_json, write_ngp

from nerf_utils.cli import main


def test_inspect_says_what_was_read_and_each_warning_once(tmp_path, capsys):
    capture = Capture.make(10)
    capture.poses *= [1, -1, -1, 1]
    edit_json(write_ngp(capture, tmp_path), lambda top: top.update(k1=0.05))
    main(["inspect", str(tmp_path), "--downscale", "2"])
    text = "".join(capsys.readouterr())
    for part in ("instant-ngp", "8 train, 0 val, 2 test", "4 x 3", "k1=0.05", "surround", "flip y"):
        assert text.count(part) == 1
    assert all(f"\n{row}:" in text for row in ("Blur", "Exposure", "Coverage"))


@pytest.mark.parametrize("scene", ["toy", "room"])
def test_the_picture_shows_cameras_and_bounds(scene, tmp_path):
    main(["inspect", scene, "--downscale", "8", "--picture", str(tmp_path / "new" / "a.png")])
    with Image.open(tmp_path / "new" / "a.png") as image:
        pixels = np.asarray(image)[:-50, :, :3]  # above the legend
    for color in ([0x00, 0x72, 0xB2], [0xE6, 0x9F, 0x00], [0x00, 0x9E, 0x73]):
        assert np.all(pixels == color, axis=-1).sum() > 50
