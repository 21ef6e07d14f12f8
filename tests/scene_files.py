"""One small, asymmetric capture, and a writer for each format. No code is the readers'."""

import json
import struct
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image, ImageCms
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.errors import NerfWarning

TURN = Rotation.from_rotvec([0.7, -1.9, 0.4]).as_matrix()
MOVES = {  # a scale, a turn and a shift of the whole world
    "shrunk": (0.01, np.eye(3), 0),
    "enlarged": (100, np.eye(3), 0),
    "turned": (1, TURN, 0),
    "shifted": (1, np.eye(3), 1000),
    "all": (0.01, TURN, 1000),
}


def moved_pose(pose, move):
    (scale, turn, shift), pose = MOVES[move], pose.copy()
    pose[:3] = turn @ pose[:3]
    pose[:3, 3] = scale * pose[:3, 3] + shift
    return pose


def moved_views(views, move):
    poses = [moved_pose(view.camera.world_from_camera, move) for view in views]
    return [
        replace(view, camera=replace(view.camera, world_from_camera=pose))
        for view, pose in zip(views, poses, strict=True)
    ]


def unit_rays(views, bounds):
    """What training sees: every ray's origin and direction, in the unit frame."""
    return np.array([bounds.to_unit(view.camera.resized(4, 3)).rays() for view in views])


def look_at(eye, target=(0, 0, 0), up=(0, 0, 1)):
    back = np.subtract(eye, target) / np.linalg.norm(np.subtract(eye, target))
    right = np.cross(up, back) / np.linalg.norm(np.cross(up, back))
    pose = np.eye(4)
    pose[:3] = np.stack([right, np.cross(back, right), back, eye], axis=-1)
    return pose


def ring(count):
    rng = np.random.default_rng(0)
    angles = np.arange(count) * 2 * np.pi / count + 0.3
    eyes = np.stack([4 * np.cos(angles), 3 * np.sin(angles), rng.uniform(1, 2, count)], axis=-1)
    return np.stack([look_at(e, rng.normal(0, 0.1, 3), rng.normal([0, 0, 1], 0.05)) for e in eyes])


@dataclass
class Capture:
    names: list
    poses: np.ndarray
    images: np.ndarray
    focal: float

    @classmethod
    def make(cls, count=5, width=8, height=6):
        images = np.random.default_rng(1).integers(0, 256, (count, height, width, 3), np.uint8)
        return cls([f"v{i:02}.png" for i in range(count)], ring(count), images, 1.1 * width)

    @property
    def size(self):
        return self.images.shape[2], self.images.shape[1]

    def directions(self, i):
        """Worked out pixel by pixel."""
        (width, height), (right, up, back) = self.size, self.poses[i, :3, :3].T
        rays = np.array([
            [(x + 0.5 - width / 2) * right + (height / 2 - y - 0.5) * up - self.focal * back
             for x in range(width)] for y in range(height)
        ])  # fmt: skip
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def write_images(capture, folder):
    for name, image in zip(capture.names, capture.images, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)


def write_json(capture, path, top, path_of=lambda name: f"images/{name}", rows=slice(None)):
    write_images(capture, path.parent / "images")
    frames = [
        {"file_path": path_of(name), "transform_matrix": pose.tolist()}
        for name, pose in zip(capture.names, capture.poses, strict=True)
    ]
    path.write_text(json.dumps({**top, "frames": frames[rows]}, indent=1))
    return path


def intrinsics(capture):
    (w, h), f = capture.size, capture.focal
    return {"fl_x": f, "fl_y": f, "cx": w / 2, "cy": h / 2, "w": w, "h": h}


def write_blender(capture, folder):
    top = {"camera_angle_x": 2 * np.arctan(capture.size[0] / 2 / capture.focal)}
    for split, rows in (("test", slice(1)), ("train", slice(1, None))):
        path = folder / f"transforms_{split}.json"
        write_json(capture, path, top, lambda name: f"./images/{name[:-4]}", rows)
    return path


def write_ngp(capture, folder):
    return write_json(capture, folder / "transforms.json", {**intrinsics(capture), "aabb_scale": 4})


def write_nerfstudio(capture, folder):
    done = [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]  # a record, not to be applied again
    top = {**intrinsics(capture), "camera_model": "OPENCV", "applied_transform": done}
    return write_json(capture, folder / "transforms.json", top)


def write_llff(capture, folder):
    write_images(capture, folder / "images")
    rows = []
    for pose in capture.poses:
        right, up, back, position = pose[:3].T
        columns = [-up, right, back, position, [*capture.size[::-1], capture.focal]]
        rows.append([*np.transpose(columns).ravel(), 2, 6])
    np.save(folder / "poses_bounds.npy", rows)
    return folder / "poses_bounds.npy"


def write_npz(capture, folder):
    folder.mkdir(parents=True, exist_ok=True)
    images = (capture.images / 255).astype(np.float32)
    np.savez(folder / "tiny.npz", images=images, poses=capture.poses, focal=capture.focal)
    return folder / "tiny.npz"


def write_colmap_text(capture, folder, lens=None, model="sparse/0"):
    """With ids that are out of order and have gaps, and with empty keypoint lines."""
    write_images(capture, folder / "images")
    (w, h), model = capture.size, folder / model
    kind, parameters = lens or ("SIMPLE_PINHOLE", [capture.focal, w / 2, h / 2])
    lines = ["# IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME"]
    for i, (name, pose) in reversed(
        list(enumerate(zip(capture.names, capture.poses, strict=True)))
    ):
        inverse = np.linalg.inv(pose @ np.diag([1, -1, -1, 1]))
        x, y, z, real = Rotation.from_matrix(inverse[:3, :3]).as_quat()
        numbers = " ".join(str(number) for number in [real, x, y, z, *inverse[:3, 3]])
        lines += [f"{i * 37 % 101 + 2} {numbers} 3 {name}", "1.5 2.5 -1 " * (4 * (i % 2))]
    model.mkdir(parents=True, exist_ok=True)
    (model / "images.txt").write_text("\n".join(map(str.strip, lines)) + "\n", encoding="utf-8")
    (model / "cameras.txt").write_text(f"3 {kind} {w} {h} {' '.join(map(str, parameters))}\n")
    (model / "points3D.txt").write_text("5 0.1 0.2 0.3 9 9 9 0.5\n")
    return model / "images.txt"


def write_colmap_binary(capture, folder, lens=None):
    """Written by COLMAP itself."""
    pycolmap = pytest.importorskip("pycolmap")
    model = write_colmap_text(capture, folder, lens).parent
    reconstruction = pycolmap.Reconstruction(model)
    for image in reconstruction.images.values():  # its text reader cuts a name at a space
        image.name = next(name for name in capture.names if name.split()[0] == image.name)
    for file in model.iterdir():
        file.unlink()
    reconstruction.write_binary(model)
    return model / "images.bin"


WRITERS = [
    *(write_blender, write_ngp, write_nerfstudio, write_llff),
    *(write_npz, write_colmap_text, write_colmap_binary),
]


def display_p3():
    """An ICC profile: sRGB's curves, with the primaries of P3 as they look under D50."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.51512, 0.24120, -0.00105),
        b"gXYZ": (0.29198, 0.69225, 0.04189),
        b"bXYZ": (0.15710, 0.06657, 0.78407),
    }
    for tag, xyz in primaries.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


def resave(folder, **options):
    """The same pixels, with other tags."""
    for file in folder.rglob("*.png"):
        with Image.open(file) as image:
            pixels = np.array(image)
        Image.fromarray(pixels).save(file, **options)


def write_masks(capture, folder, pattern):
    """Each hides other pixels. `pattern` may have {name} and {stem} in it."""
    masks = capture.images[..., 0] > 60
    for name, mask in zip(capture.names, masks, strict=True):
        file = folder / pattern.format(name=name, stem=name.rpartition(".")[0])
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * mask)).save(file)
    return masks


def edit_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


def load(source, downscale=None):
    """Quietly: the tests read `scene.notes`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NerfWarning)
        return nu.load_scene(source, downscale)


def views_of(scene):
    return sorted([*scene.train, *scene.val, *scene.test], key=lambda view: view.name)


def assert_is(scene, capture, present=None):
    present = range(len(capture.names)) if present is None else present
    for i, view in zip(present, views_of(scene), strict=True):
        rays = view.camera.rays()
        np.testing.assert_allclose(rays.directions, capture.directions(i), atol=1e-5)
        np.testing.assert_allclose(rays.origins[-1, -1], capture.poses[i, :3, 3], atol=1e-5)
        np.testing.assert_array_equal(view.image[..., :3], capture.images[i])


def pose_errors(views, truth):
    """After the best turn, scale and shift: each camera's error in degrees, and in position, as a
    share of the cameras' mean distance from their middle."""
    found, true = (np.stack([v.camera.world_from_camera for v in vs]) for vs in (views, truth))
    turns = Rotation.from_matrix(true[:, :3, :3] @ found[:, :3, :3].transpose(0, 2, 1))
    ours, theirs = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (found, true))
    ours, theirs = (at / np.linalg.norm(at, axis=-1).mean() for at in (ours, theirs))
    degrees = np.degrees((turns * turns.mean().inv()).magnitude())
    return degrees, np.linalg.norm(turns.mean().apply(ours) - theirs, axis=-1)


def damaged_bytes(data, rng):
    data, at = bytearray(data), rng.integers(min(len(data), rng.choice([150, 10**6])))
    match rng.integers(4):
        case 0:
            del data[at:]
        case 1:
            data[at] = rng.integers(256)
        case 2:
            del data[at : at + rng.integers(1, 9)]
        case 3:
            data[at : at + 8] = [b"\xff" * 8, bytes(8), b" nan 1e9", b"99999999"][rng.integers(4)]
    return bytes(data)
