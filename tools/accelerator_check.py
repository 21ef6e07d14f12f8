"""Check the package and the lessons on the best device that JAX finds, and print a table to share.

It needs only the package's own dependencies. Each check has a process of its own, because only one
at a time can hold a TPU, and so that one that crashes or runs out of time costs only its own row.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that it needs no installing

import nerf_utils as nu
from nerf_utils.course.lessons import lesson_files, read_notebook, source
from nerf_utils.settings.presets import PRESETS

# Against the CPU's, as a share of its length. Networks may round their products, and rays may not.
TOLERANCES = {"rays": 1e-5, "encoding": 1e-3, "gradient": 0.1, "render": 0.02}
LACKS_AN_EXTRA = re.compile(r"No module named \S+|pip install .*")


class Row(NamedTuple):
    check: str
    outcome: str  # passed, FAILED, in part, or no time
    seconds: float
    details: str


def describe_device() -> dict[str, Any]:
    import jax

    first = jax.devices()[0]
    name = f"{jax.device_count()} x {first.device_kind}, jax {jax.__version__}"
    return {"platform": first.platform, "name": f"{name}, Python {sys.version.split()[0]}"}


def observe(preset: str, trained: Path, scratch: Path) -> dict[str, np.ndarray]:
    """What this process's device makes of the same inputs."""
    from nerf_utils.core.lenses import Lens
    from nerf_utils.runs.checkpoints import latest_checkpoint

    run, scene = nu.load_run(trained), nu.load_scene("toy", downscale=4)
    camera = scene.val[0].camera.resized(32, 32)
    # After one step, the momentum is the gradient.
    config = nu.Config.preset(preset, steps=1, optimizer="momentum", rays_per_step=128)
    arrays = latest_checkpoint(nu.train(scene, config, scratch).path).arrays
    gradient = [arrays[name].ravel() for name in sorted(arrays) if "/momentum/" in name]
    return {
        "rays": np.array(replace(camera, lens=Lens(k1=-0.1, p1=0.01)).rays()),
        "encoding": np.array(nu.positional_encoding(np.linspace(-1, 1, 300).reshape(-1, 3), 10)),
        "gradient": np.concatenate(gradient),
        "render": run.render(camera).rgb,
    }


def disagreements(found: dict[str, np.ndarray], wanted: dict[str, np.ndarray]) -> dict[str, float]:
    return {k: np.linalg.norm(found[k] - wanted[k]) / np.linalg.norm(wanted[k]) for k in TOLERANCES}


def verdict(errors: dict[str, float]) -> str:
    return "passed" if all(errors[name] <= most for name, most in TOLERANCES.items()) else "FAILED"


def check_preset(preset: str) -> tuple[str, str]:
    """Train, stop halfway, resume, and then compare with the CPU."""
    import jax

    scene, steps = nu.load_scene("toy", downscale=4), 200
    sizes: dict[str, Any] = {}
    if jax.default_backend() == "cpu" and PRESETS[preset].get("steps"):  # meant for accelerators
        steps, sizes = 10, {"rays_per_step": 64}
    config = nu.Config.preset(preset, steps=steps, checkpoint_every=steps // 2, **sizes)

    def stop_halfway(progress: nu.Progress) -> None:
        if progress.step >= steps // 2:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        nu.train(scene, config, "run", callback=stop_halfway)
    stopped_at, run = nu.load_run("run").step, nu.train(scene, config, "run")
    seconds, psnr = run.history["seconds"], nu.evaluate(run, scene, "val", at_most=1).psnr
    if (stopped_at, len(seconds)) != (steps // 2, steps):
        return "FAILED", f"It stopped at step {stopped_at}, and ended with {len(seconds)} steps"

    on_cpu = [sys.executable, __file__, "--job", "observe", preset]
    subprocess.run(on_cpu, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
    errors = disagreements(observe(preset, Path("run"), Path("here")), np.load("cpu.npz"))
    rate = run.config.rays_per_step / np.median(np.diff(seconds))
    figures = f"{seconds[0]:.0f} s to start, {rate:,.0f} rays/s, {psnr:.1f} dB in {steps} steps"
    apart = ", ".join(f"{name} {error:.0e}" for name, error in errors.items())
    return verdict(errors), f"{figures}. Off the CPU's by: {apart}"


def check_lesson(path: Path) -> tuple[str, str]:
    """Run its cells as plain Python. One that needs an extra that isn't installed is left out."""
    sys.modules["lesson"] = types.ModuleType("lesson")
    cells = [source(cell) for cell in read_notebook(path)["cells"] if cell["cell_type"] == "code"]
    left_out, reason = 0, ""
    for number, code in enumerate(cells, start=1):
        file = Path(f"cell_{number}.py").absolute()  # for `inspect.getsource`
        file.write_text(code, encoding="utf-8")
        try:
            exec(compile(code, file, "exec"), vars(sys.modules["lesson"]))
        except Exception as error:
            lacking = LACKS_AN_EXTRA.search(str(error))
            if not lacking and not (reason and isinstance(error, NameError)):
                return "FAILED", f"Code cell {number}: {error!r}"
            left_out, reason = left_out + 1, reason or lacking[0]
    if left_out:
        return "in part", f"{left_out} of {len(cells)} cells left out: {reason}"
    return "passed", f"{len(cells)} cells"


def do_job(kind: str, name: str) -> None:
    """In the job's own process and folder."""
    if kind == "observe":
        return np.savez("cpu.npz", **observe(name, Path("run"), Path("there")))
    jobs = {"device": lambda _: describe_device(), "preset": check_preset}
    result = check_lesson(Path(name)) if kind == "lesson" else jobs[kind](name)
    Path("result.json").write_text(json.dumps(result))


def in_a_process(kind: str, name: str, deadline: float, cache: str) -> Any:
    """What the job found, or else an outcome and a reason."""
    if (left := deadline - time.monotonic()) <= 0:
        return "no time", "Not started"
    settings = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "MPLBACKEND": "agg"}
    settings |= {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": os.pathsep.join(sys.path)}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log, result = Path(folder, "log"), Path(folder, "result.json")
        command = [sys.executable, os.path.abspath(__file__), "--job", kind, name]
        try:
            with log.open("wb") as file:
                streams: dict[str, Any] = {"stdout": file, "stderr": file}
                subprocess.run(
                    command, cwd=folder, env=os.environ | settings, timeout=left, **streams
                )
        except subprocess.TimeoutExpired:
            return "no time", "Stopped"
        if result.exists():
            return json.loads(result.read_text())
        return "FAILED", log.read_text("utf-8", "replace").strip().rpartition("\n")[2]


def as_table(rows: list[Row]) -> str:
    lines = [("Check", "Outcome", "Seconds", "Details"), ("---",) * 4]
    for check, outcome, seconds, details in rows:
        lines.append(
            (check, outcome, f"{seconds:.0f}", " ".join(details.replace("|", "/").split()))
        )
    return "\n".join(f"| {' | '.join(cell[:300] for cell in line)} |" for line in lines)


def main(arguments: list[str] | None = None) -> int:
    jobs = {name: ("preset", name) for name in PRESETS}
    jobs |= {path.stem: ("lesson", str(path)) for path in lesson_files()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="CHECK", help=f"any of {', '.join(jobs)}")
    parser.add_argument("--minutes", type=float, default=8, help="for everything; 8 by default")
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args(arguments)
    if args.job:
        do_job(*args.job)
        return 0
    if unknown := set(args.only) - jobs.keys():
        parser.error(f"there is no check called {min(unknown)}")

    deadline = time.monotonic() + 0.96 * 60 * args.minutes
    with TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        if not isinstance(device := in_a_process("device", "", deadline, cache), dict):
            sys.exit(f"JAX didn't start: {device[1]}")
        workers = 1 if device["platform"] == "tpu" else min(max((os.cpu_count() or 1) // 2, 2), 8)
        print(f"{device['name']}. Checks run {workers} at a time, and share the device.\n")

        def run(name: str) -> Row:
            began, (outcome, details) = time.monotonic(), in_a_process(*jobs[name], deadline, cache)
            print(f"{name}: {outcome}", file=sys.stderr, flush=True)
            return Row(name, outcome, time.monotonic() - began, details)

        with ThreadPoolExecutor(workers) as pool:
            rows = list(pool.map(run, args.only or jobs))
    print(as_table(rows))
    if late := [row.check for row in rows if row.outcome == "no time"]:
        print(f"\nFor the rest: python tools/accelerator_check.py --minutes 30 {' '.join(late)}")
    return int(any(row.outcome == "FAILED" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
