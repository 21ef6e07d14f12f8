"""How faithful and how large a run's exports are: python benchmarks/exports.py RUN

The page is compared with `run.render` in headless Chromium, and the mesh with the true depth
of the test views, if the scene has that.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh

import nerf_utils as nu

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from results.browsing import chromium, opened
from results.rasterizing import depth_errors


def main(path: str, folder: Path) -> None:
    run = nu.load_run(path)
    page = nu.export(run, "html", folder / "viewer.html")
    print(f"{run}\nPage: {page.stat().st_size / 1e6:.1f} MB")
    if run.config.field == "grid":
        with chromium() as browser, opened(browser, page, size=(200, 200)) as viewer:
            first = viewer.agreement(run)
            viewer.drag(60, 15)
            print(
                f"Against run.render: {first:.1f} dB, and {viewer.agreement(run):.1f} when turned"
            )

    mesh = trimesh.load(nu.export(run, "mesh", folder / "mesh.ply", resolution=160), process=False)
    print(f"Mesh: {len(mesh.faces):,} faces")
    views = nu.load_scene(run.scene.source, run.scene.downscale).test
    if views[0].depth is not None:
        errors, overlap = depth_errors(mesh, views)
        median, most = np.quantile(np.abs(errors), [0.5, 0.9])
        print(f"Against true depth: median error {median:.4f} units, 90% under {most:.4f}")
        print(f"Outlines: {overlap:.1%} intersection over union")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
