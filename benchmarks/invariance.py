"""The same scene in other units and frames should train alike.

    python benchmarks/invariance.py [toy|room] [STEPS]

The cameras are moved in the files, so that the reader and the choice of bounds take part.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.files.bundled import bundled

TURN = Rotation.from_euler("xyz", [70, -25, 130], degrees=True).as_matrix()
CHANGES = {  # scale, rotation, shift
    "as it is": (1, np.eye(3), 0),
    "scaled by 0.01": (0.01, np.eye(3), 0),
    "scaled by 100": (100, np.eye(3), 0),
    "turned": (1, TURN, 0),
    "moved by 1,000": (1, np.eye(3), 1000),
}


def move_cameras(folder: Path, scale: float, rotation: np.ndarray, shift: float) -> None:
    for path in folder.glob("transforms*.json"):
        contents = json.loads(path.read_text())
        for frame in contents["frames"]:
            pose = np.array(frame["transform_matrix"], float)
            pose[:3] = rotation @ pose[:3]
            pose[:3, 3] = scale * pose[:3, 3] + shift
            frame["transform_matrix"] = pose.tolist()
        path.write_text(json.dumps(contents))


if __name__ == "__main__":
    name, steps = (*sys.argv[1:], *("toy", "300")[len(sys.argv) - 1 :])
    for label, change in CHANGES.items():
        with TemporaryDirectory() as temporary:
            folder = shutil.copytree(bundled("data") / name, Path(temporary, "scene"))
            move_cameras(folder, *change)
            scene = nu.load_scene(folder, downscale=2)
            run = nu.train(scene, nu.Config.preset("quick", steps=steps), Path(temporary, "run"))
            print(f"{label}: {nu.evaluate(run, scene).psnr:.2f} dB", flush=True)
