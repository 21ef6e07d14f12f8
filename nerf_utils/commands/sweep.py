"""Run lesson 7 for each choice of settings in a YAML file, and rank them on validation views."""

import argparse
import csv
from pathlib import Path

from ..errors import NerfError, import_extra
from ..storage import full_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the settings, in YAML")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="runs finished here are skipped"
    )


def run(args: argparse.Namespace) -> None:
    import jax

    from ..course.sweeps import execute, outcome_of, plan

    for package in ("papermill", "ipykernel"):
        import_extra(package, package, "A sweep")
    jax.config.update("jax_platforms", "cpu")  # leave an accelerator to the runs
    out = full_path("--out", args.out)
    trials = plan(args.file, out)

    scores: dict[str, list[float]] = {}
    failures = 0
    try:
        out.mkdir(parents=True, exist_ok=True)
        for number, trial in enumerate(trials, start=1):
            name = f"[{number}/{len(trials)}] {trial.label}, seed {trial.config.seed}"
            print(f"{name}: ", end="", flush=True)
            outcome = outcome_of(trial)
            if outcome.state == "failed":  # or never tried
                outcome = execute(trial)
            else:
                print("already ", end="")
            print(f"{outcome.state}. {outcome.reason or f'{outcome.psnr:.2f} dB'}", flush=True)
            scores.setdefault(trial.label, []).append(outcome.psnr)
            failures += outcome.state == "failed"
        print(f"\nPSNR on the validation views, after {trials[0].config.steps} steps")
        report(scores, out)
    except OSError as error:
        raise NerfError(f"Can't write the sweep into {out}: {error}") from error
    if failures:
        raise NerfError(f"{failures} of {len(trials)} runs failed. Run this again to retry them")


def report(scores: dict[str, list[float]], out: Path) -> None:
    from matplotlib.figure import Figure

    from ..course.plots import as_text, use_style
    from ..course.ranking import HEADER, figure_size, plot_ranking, ranking_rows

    rows = [HEADER, *ranking_rows(scores)]
    print(as_text(rows))
    with open(out / "ranking.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    use_style()
    figure = Figure(figsize=figure_size(scores), layout="constrained")
    plot_ranking(scores, figure.subplots())
    figure.savefig(out / "ranking.png", dpi=150)
    print(f"Wrote {out / 'ranking.csv'} and {out / 'ranking.png'}")
