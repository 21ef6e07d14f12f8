"""Render a bundled scene: `python data/render.py toy` or `python data/render.py room`."""

import argparse
import json
from pathlib import Path

import mitsuba as mi
import numpy as np
import room
import toy
from PIL import Image
from studio import Lens, depth, direction, look_at, photograph, stage

DEPTH_STEPS_PER_UNIT = 10_000


def hemisphere(count: int, rng: np.random.Generator) -> np.ndarray:
    """Directions that cover the upper hemisphere evenly, like a sunflower's seeds, shuffled."""
    # Equal steps in height are equal steps in area.
    elevation = np.degrees(np.arcsin(np.linspace(0.03, 0.99, count)))
    return rng.permutation(direction(137.508 * np.arange(count), elevation))


def toy_directions() -> dict[str, np.ndarray]:
    turn = np.arange(16) / 16
    return {
        "train": hemisphere(100, np.random.default_rng(0)),
        "val": direction([-35, 55, 145, 235], [20, 35, 25, 45]),
        # One lap that rises and falls, starting from the toy's best side.
        "test": direction(-55 + 360 * turn, 32 - 18 * np.cos(2 * np.pi * turn + 1)),
    }


def write_json(path: Path, contents: dict) -> None:
    path.write_text(json.dumps(contents, indent=1) + "\n")


def render_toy(folder: Path, samples: int = 256) -> None:
    # The field of view of the NeRF paper's synthetic scenes.
    lens = Lens(200, 200, 0.6911112070083618)
    scene = stage(toy.build(), lens, bounces=4)
    for number, (split, directions) in enumerate(toy_directions().items()):
        (folder / split).mkdir(parents=True, exist_ok=True)
        frames = []
        for i, towards_camera in enumerate(directions):
            name, pose = f"{split}/r_{i}", look_at(4 * towards_camera)
            image = photograph(scene, pose, samples, seed=1000 * number + i)
            Image.fromarray(image).save(folder / f"{name}.png", optimize=True)
            frame = {"file_path": f"./{name}", "transform_matrix": pose.tolist()}
            if split == "test":
                frame["true_depth_path"] = f"./{name}_depth.png"
                steps = np.round(DEPTH_STEPS_PER_UNIT * depth(scene, pose, lens))
                Image.fromarray(steps.astype(np.uint16)).save(folder / f"{name}_depth.png")
            frames.append(frame)
            print(name, flush=True)
        contents = {"camera_angle_x": lens.angle_x, "frames": frames}
        write_json(folder / f"transforms_{split}.json", contents)


def walk(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """One lap around the table, with the sway and imperfect aim of a hand-held camera."""
    poses = []
    for turn in np.arange(count) / count:
        azimuth = -55 + 360 * turn + rng.normal(0, 0.8)
        elevation = 24 + 8 * np.sin(6 * np.pi * turn) + rng.normal(0, 1)
        distance = 4.1 + 0.25 * np.sin(4 * np.pi * turn) + rng.normal(0, 0.05)
        target, up = rng.normal([0, 0, 0.05], 0.05), rng.normal([0, 0, 1], 0.02)
        poses.append(look_at(distance * direction(azimuth, elevation), target, up))
    return poses


def render_room(folder: Path, samples: int = 64) -> None:
    lens = Lens(480, 360, np.radians(60))
    scene = stage(room.build(), lens, bounces=2, brightness=1.3)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    frames = []
    for i, pose in enumerate(walk(48, np.random.default_rng(0))):
        name = f"images/{i:03}.jpg"
        image = photograph(scene, pose, samples, seed=i)[..., :3]
        Image.fromarray(image).save(folder / name, quality=92, progressive=True)
        frames.append({"file_path": name, "transform_matrix": pose.tolist()})
        print(name, flush=True)
    size = {"w": lens.width, "h": lens.height, "cx": lens.width / 2, "cy": lens.height / 2}
    camera = {"camera_model": "PINHOLE", "fl_x": lens.focal, "fl_y": lens.focal, **size}
    write_json(folder / "transforms.json", {**camera, "frames": frames})


def main() -> None:
    scenes = {"toy": render_toy, "room": render_room}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", choices=scenes)
    parser.add_argument("--out", type=Path, help="default: the scene's folder beside this script")
    parser.add_argument("--samples", type=int, choices=[4, 16, 64, 256, 1024], help="per pixel")
    parser.add_argument("--variant", default="scalar_rgb", help="llvm_ad_rgb is faster")
    args = parser.parse_args()
    mi.set_variant(args.variant)
    options = {"samples": args.samples} if args.samples else {}
    scenes[args.scene](args.out or Path(__file__).parent / args.scene, **options)


if __name__ == "__main__":
    main()
