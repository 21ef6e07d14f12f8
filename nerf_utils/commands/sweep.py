"""Run lesson 7 for each choice of settings in a YAML file, and rank them on validation views."""

import argparse
from pathlib import Path
from statistics import fmean

from ..errors import NerfError, import_extra, os_errors
from ..ownership import is_listed, refuse_to_replace, writing
from ..storage import full_path, write_table
from . import FORCE

FIGURES = ("psnr", "ssim", "seconds", "parameters")
TABLES = ("runs.csv", "ranking.csv", "ranking.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the settings, in YAML")
    parser.add_argument("--out", required=True, metavar="DIR", help="finished runs are skipped")
    parser.add_argument("--force", action="store_true", help=FORCE)


def run(args: argparse.Namespace) -> None:
    import jax

    from ..course.ranking import save_ranking
    from ..course.sweeps import execute, in_words, outcome_of, plan

    for package in ("papermill", "ipykernel"):
        import_extra(package, package, "A sweep")
    jax.config.update("jax_platforms", "cpu")  # leave an accelerator to the runs
    out = full_path("--out", args.out)
    trials = plan(args.file, out)
    # Version 0.1 kept no ledger, so there is no telling whether its tables have been edited.
    is_unlisted = not is_listed(out, TABLES[0]) and any(trial.folder.exists() for trial in trials)
    if not (args.force or is_unlisted):
        refuse_to_replace(out, TABLES)  # now, and not after hours of training

    rows: list[dict[str, object]] = []
    scores: dict[str, dict[int, list[float]]] = {}
    with os_errors(f"Can't write the sweep into {out}"):
        out.mkdir(parents=True, exist_ok=True)
        for number, trial in enumerate(trials, start=1):
            choice, seed = trial.choice, trial.config.seed
            print(f"[{number}/{len(trials)}] {in_words(choice)}, seed {seed}: ", end="", flush=True)
            outcome = outcome_of(trial)
            if outcome.state == "failed":  # or never tried
                outcome = execute(trial)
            else:
                print("already ", end="")
                trial.job.claim_programs(trial.folder)
            state, figures, reason = outcome
            print(f"{state}.", reason or f"{figures['psnr']:.2f} dB", flush=True)
            columns = [*FIGURES, *["test_psnr", "test_ssim"] * trial.on_test_views]
            found = {} if reason else {name: round(value, 4) for name, value in figures.items()}
            row = {**choice, "seed": seed} | {name: found.get(name, "") for name in columns}
            rows.append(row | {"state": state, "folder": trial.folder.name})
            # Scenes aren't ranked against each other: a setting's score is its mean over them.
            label = in_words({name: value for name, value in choice.items() if name != "scene"})
            scores.setdefault(label, {}).setdefault(seed, []).append(figures["psnr"])
    print(f"\nPSNR on the validation views, after {trials[0].config.steps} steps")
    with writing(out, TABLES, args.force, keeps_older=True) as drafts:
        write_table(drafts / "runs.csv", [list(rows[0]), *(row.values() for row in rows)])
        save_ranking({k: [*map(fmean, seeds.values())] for k, seeds in scores.items()}, drafts)
    print(f"Wrote runs.csv, ranking.csv and ranking.png in {out}")
    if failures := sum(row["state"] == "failed" for row in rows):
        raise NerfError(f"{failures} of {len(trials)} runs failed. Run this again to retry them")
