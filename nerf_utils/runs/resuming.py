"""Whether a job is the run that a folder holds. Resuming must never mix two experiments."""

from dataclasses import fields, replace
from pathlib import Path

from ..errors import NerfError, warn
from ..settings.config import BUDGET, MACHINE, Config, unlike_preset
from .programs import is_same
from .record import Record


def edited_code(kind: str, name: str) -> str:
    return f"the source of the {kind} {name} has changed, or something that it imports"


def code_difference(kind: str, stored: dict | None, given: dict | None) -> str | None:
    """How a "model" or a "method" differs, apart from an edit to its code."""
    if stored is None or given is None:
        was, now = (own["name"] if own else "the preset's own" for own in (stored, given))
    else:
        was, now = (own.get("attributes", own["name"]) for own in (stored, given))
    return None if was == now else f"the {kind} was {was}, and is now {now}"


def program_differences(stored: Record, asked: Record) -> list[str]:
    """How the user's own model, method, losses and regularizers differ, in words."""
    differences = []
    for kind in ("model", "method"):
        if difference := code_difference(kind, getattr(stored, kind), getattr(asked, kind)):
            differences.append(difference)
    for kind in ("losses", "regularizers"):
        was, now = getattr(stored, kind), getattr(asked, kind)
        if set(was) != set(now):
            differences.append(f"the {kind} were {list(was)}, and are now {list(now)}")
    if differences:
        return differences

    for key, program in asked.programs.items():
        if key in stored.programs and not is_same(stored.programs[key], program):
            kind, _, name = key.partition(" ")
            if name:
                return [f"the {kind} {name!r} has been edited"]
            return [edited_code(kind, getattr(asked, kind)["name"])]
    return []


def have_same_times(stored: Record, asked: Record) -> bool:
    """A scene's fingerprint leaves the times out, because formats 1 and 2 never read them."""
    was, now = ([camera.time for camera in record.scene.cameras] for record in (stored, asked))
    return was == now or stored.scene.times is None


def is_same_job(stored: Record, asked: Record) -> bool:
    """Whether a run was begun with these settings and this code. The caller compares the views."""
    return (
        unlike_preset(stored.job) == unlike_preset(asked.job)
        and stored.started_from == asked.started_from
        and have_same_times(stored, asked)
        and not program_differences(stored, asked)
    )


def resumed_record(folder: Path, stored: Record, asked: Record) -> Record:
    """The record to go on with: the stored settings, with the budget and machine that are asked."""
    config = asked.config
    differences = []
    kept = []
    for key in (spec.name for spec in fields(Config) if spec.name not in BUDGET + MACHINE):
        was = getattr(stored.config, key)
        now = getattr(config, key)
        if was != now and (key in asked.given or (key in stored.given and now is not None)):
            differences.append(f"{key.removesuffix('_name')} was {was!r}, and is now {now!r}")
        elif was != now and now is not None:
            kept.append(f"{key}={was!r}, where the preset has {now!r}")
    if stored.config.preset_name != config.preset_name:
        differences = differences[:1]  # the others follow from it
    old = stored.scene
    new = asked.scene
    if old.downscale == new.downscale and old.fingerprint != new.fingerprint:
        differences.append(f"the scene was {old.source}, and {new.source} has other training views")
    elif not have_same_times(stored, asked):
        differences.append(f"the views of {new.source} have other times")
    differences += program_differences(stored, asked)
    if asked.started_from not in (None, stored.started_from):
        differences.append(f"it did not start from {asked.started_from}")
    if differences:
        raise NerfError(
            f"{folder} holds a different run: {'; '.join(differences)}. "
            "Change that back to resume it, or choose another folder"
        )
    if kept:
        warn(f"{folder} goes on as it began: {'; '.join(kept)}")
    config = replace(stored.config, **{key: getattr(config, key) for key in BUDGET + MACHINE})
    scene = replace(old, source=new.source)
    return replace(stored, config=config, scene=scene, programs=asked.programs)
