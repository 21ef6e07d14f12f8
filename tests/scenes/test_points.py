"""Sparse points, from COLMAP's models and from PLY files."""

import shutil

import numpy as np
import pytest
from scene_files import (
    Capture,
    damaged_bytes,
    edit_json,
    load,
    write_colmap_text,
    write_images,
    write_nerfstudio,
)

from nerf_utils.scenes.readers import limits
from nerf_utils.scenes.readers.ply import read_ply

CAPTURE = Capture.make()
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
TYPES = {"float": "f4", "float64": "f8", "double": "f8", "uchar": "u1", "ushort": "u2"}


def write_ply(path, encoding, columns, newline="\n"):
    """`columns` maps "type name" to values. A table comes before the vertices, and one after."""
    count = len(next(iter(columns.values())))
    header = ["ply", f"format {encoding} 1.0", "comment element vertex 1 é"]
    header += ["element camera 1", "property uchar lens", f"element vertex {count}"]
    header += [f"property {column}" for column in columns]
    header += ["element face 0", "property list uchar int vertex_indices", "end_header", ""]
    order = ">" if "big" in encoding else "<"
    row = [(column.split()[1], order + TYPES[column.split()[0]]) for column in columns]
    table = np.rec.fromarrays(list(columns.values()), dtype=row)
    text = newline.join(["7", *(" ".join(map(str, values)) for values in table.tolist()), ""])
    body = text.encode() if encoding == "ascii" else b"\7" + table.tobytes()
    path.write_bytes(newline.join(header).encode("latin-1") + body)


def scene_with_ply(folder, encoding="ascii", name="cloud.ply", count=60):
    rng = np.random.default_rng(0)
    positions, colors = rng.normal(size=(count, 3)), rng.integers(256, size=(count, 3))
    edit_json(write_nerfstudio(CAPTURE, folder), lambda top: top.update(ply_file_path=name))
    names = ["double x", "double y", "double z", "uchar red", "uchar green", "uchar blue"]
    write_ply(
        folder / "cloud.ply", encoding, dict(zip(names, [*positions.T, *colors.T], strict=True))
    )
    return positions, colors


def synthetic_model(folder, binary):
    """Made and written by COLMAP itself."""
    pycolmap = pytest.importorskip("pycolmap")
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=1, num_frames_per_rig=10, num_points3D=80, track_length=3
    )
    model = pycolmap.synthesize_dataset(options)
    for number, point in model.points3D.items():
        point.color = [number, 2 * number, 3]
    (folder / "sparse").mkdir()
    (model.write_binary if binary else model.write_text)(folder / "sparse")
    capture = Capture.make(10)
    capture.names = [image.name for image in model.images.values()]
    write_images(capture, folder / "images")
    return model


@pytest.mark.parametrize("binary", [False, True])
def test_colmaps_points_are_those_that_two_training_views_saw(binary, tmp_path):
    model = synthetic_model(tmp_path, binary)
    (tmp_path / "images" / model.images[4].name).unlink()
    scene = load(tmp_path)
    names, expected = [view.name for view in scene.train], {}
    for point in model.points3D.values():
        saw = {model.images[entry.image_id].name for entry in point.track.elements} & set(names)
        if len(saw) >= 2:
            expected[(*point.xyz, *point.color)] = sorted(saw)
    points = scene.points
    found = {
        (*position, *color): sorted(names[view] for at, view in points.seen if at == i)
        for i, (position, color) in enumerate(zip(points.positions, points.colors, strict=True))
    }
    assert found == expected
    assert 20 < len(found) < 80
    assert (points.positions.dtype, points.colors.dtype) == (np.float64, np.uint8)


def test_a_model_without_tracks_keeps_its_points_and_an_empty_one_has_none(tmp_path):
    file = write_colmap_text(CAPTURE, tmp_path).with_name("points3D.txt")
    file.write_text("5 0.1 0.2 0.3 9 8 7 0.5\n6 nan 0 0 9 9 9 1\n7 1 2 3\n")
    scene = load(tmp_path)
    assert scene.points.positions.tolist() == [[0.1, 0.2, 0.3], [1, 2, 3]]
    assert (scene.points.colors[0].tolist(), scene.points.seen) == ([9, 8, 7], None)
    file.write_text("5 0.1 0.2 0.3 9 8 7 0.5 2 0 39 0\n")  # the test view saw it, and one other
    assert "points are not used" in load(tmp_path).notes[0]
    file.write_text("# no points\n")
    without = load(tmp_path)
    assert (without.points, without.notes, without.fingerprint) == (None, (), scene.fingerprint)
    file.unlink()
    write_ply(file.with_suffix(".ply"), "ascii", {f"float {axis}": [1.5] for axis in "xyz"})
    assert load(tmp_path).points.positions.tolist() == [[1.5] * 3]


def test_a_point_from_one_views_depth_is_kept_if_that_view_trains(tmp_path):
    file = write_colmap_text(CAPTURE, tmp_path).with_name("points3D.txt")
    file.write_text("5 0.1 0.2 0.3 9 8 7 0.5 2 0\n6 0.4 0.5 0.6 9 8 7 0.5 39 0\n")
    points = load(tmp_path).points
    assert len(points.positions) == len(points.seen) == 1


@pytest.mark.parametrize("seed", range(12))
def test_a_ply_of_any_layout_is_read_in_the_frame_of_the_poses(seed, tmp_path):
    rng = np.random.default_rng(seed)
    positions, colors = scene_with_ply(tmp_path, count=rng.choice([1, 60]))
    real = rng.choice(["float", "double", "float64"])
    kind, step = [("uchar", 1), ("ushort", 257), ("float", 1 / 255), ("float", 1)][seed % 4]
    names = [["red", "green", "blue"], ["r", "g", "b"]][rng.integers(2)]
    columns = [(f"{real} {axis}", values) for axis, values in zip("xyz", positions.T, strict=True)]
    columns += [(f"{kind} {name}", step * c) for name, c in zip(names, colors.T, strict=True)]
    columns += [("float nx", positions[:, 0] + 1)]
    columns = dict(columns[i] for i in rng.permutation(7))
    write_ply(tmp_path / "cloud.ply", ENCODINGS[seed % 3], columns, rng.choice(["\n", "\r\n"]))
    scene = load(tmp_path)
    np.testing.assert_array_equal(scene.points.positions, positions.astype(TYPES[real]))
    np.testing.assert_array_equal(scene.points.colors, colors)
    assert (scene.points.seen, scene.notes) == (None, ())


def test_a_surveys_text_keeps_the_digits_that_its_type_could_not(tmp_path):
    path = tmp_path / "cloud.ply"
    write_ply(path, "ascii", {f"double {axis}": [5_000_000.125] for axis in "xyz"})
    path.write_bytes(path.read_bytes().replace(b"double", b"float"))
    assert read_ply(path).positions.tolist() == [[5_000_000.125] * 3]


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_ply_that_another_library_wrote_is_found_in_a_zip(encoding, tmp_path):
    trimesh = pytest.importorskip("trimesh")
    positions, colors = scene_with_ply(tmp_path / "scene", name="C:\\scans\\Cloud.PLY")
    trimesh.PointCloud(positions, colors).export(tmp_path / "scene/cloud.ply", encoding=encoding)
    points = load(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "scene")).points
    np.testing.assert_allclose(points.positions, positions, atol=1e-6)
    np.testing.assert_array_equal(points.colors, colors)


@pytest.mark.parametrize("kind", [*ENCODINGS, "points3D.txt", "points3D.bin"])
def test_damaged_points_never_cost_the_scene(kind, tmp_path):
    if kind in ENCODINGS:
        scene_with_ply(tmp_path, kind, count=20)
    else:
        synthetic_model(tmp_path, binary=kind.endswith("bin"))
    file = tmp_path / ("cloud.ply" if kind in ENCODINGS else f"sparse/{kind}")
    whole, fingerprint = file.read_bytes(), load(tmp_path).fingerprint
    rng, noted = np.random.default_rng(0), 0
    for data in [b"", rng.bytes(500), *(damaged_bytes(whole, rng) for _ in range(15))]:
        file.write_bytes(data)
        scene = load(tmp_path)
        assert scene.fingerprint == fingerprint
        assert scene.points is None or np.isfinite(scene.points.positions).all()
        noted += any(file.name in note for note in scene.notes)
    assert noted >= 2


@pytest.mark.parametrize("limit", ["POINTS", "POINTS_BYTES"])
def test_points_over_a_limit_or_missing_are_noted(limit, tmp_path, monkeypatch):
    scene_with_ply(tmp_path)
    monkeypatch.setattr(limits, limit, 4)
    assert "the limit is 4" in load(tmp_path).notes[0]
    (tmp_path / "cloud.ply").unlink()
    assert "cloud.ply" in load(tmp_path).notes[0]
