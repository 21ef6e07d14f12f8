"""Run lesson 7 for each choice of settings in a YAML file, and rank them on validation views."""

import argparse
from pathlib import Path

from ..errors import NerfError, import_extra, os_errors
from ..files.ownership import is_listed, refuse_to_replace, writing
from ..files.storage import full_path, write_table
from . import FORCE

TABLES = ("runs.csv", "ranking.csv", "ranking.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the settings, in YAML")
    parser.add_argument("--out", required=True, metavar="DIR", help="finished runs are skipped")
    parser.add_argument("--force", action="store_true", help=FORCE)


def run(args: argparse.Namespace) -> None:
    import jax

    from ..course.sweeps import paper_table
    from ..course.sweeps.planning import plan
    from ..course.sweeps.ranking import run_rows, save_ranking, scores_by_setting
    from ..course.sweeps.running import run_trials

    for package in ("papermill", "ipykernel"):
        import_extra(package, package, "A sweep")
    jax.config.update("jax_platforms", "cpu")  # leave an accelerator to the runs
    out = full_path("--out", args.out)
    trials = plan(args.file, out)
    has_test_scores = trials[0].on_test_views
    tables = (*TABLES, *paper_table.FILES) if has_test_scores else TABLES

    # Sweeps of formats 1 and 2 kept no ledger, so their tables are moved aside and not refused.
    is_unlisted = not is_listed(out, TABLES[0]) and any(trial.folder.exists() for trial in trials)
    if not (args.force or is_unlisted):
        refuse_to_replace(out, tables)  # now, and not after hours of training
    with os_errors(f"Can't write the sweep into {out}"):
        out.mkdir(parents=True, exist_ok=True)
        results = list(run_trials(trials))

    print(f"\nPSNR on the validation views, after {trials[0].config.steps} steps")
    with writing(out, tables, args.force, keeps_older=True) as drafts:
        write_table(drafts / "runs.csv", run_rows(results))
        save_ranking(scores_by_setting(results), drafts)
        if has_test_scores:
            paper_table.save_paper_table(results, drafts)
    print(f"Wrote {', '.join(tables[:-1])} and {tables[-1]} in {out}")
    if failures := sum(outcome.state == "failed" for _, outcome in results):
        raise NerfError(f"{failures} of {len(trials)} runs failed. Run this again to retry them")
