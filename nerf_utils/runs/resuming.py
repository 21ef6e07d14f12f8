"""Whether a job is the run that a folder holds. Resuming must never mix two experiments."""

from dataclasses import fields, replace
from pathlib import Path

from ..errors import NerfError, warn
from ..methods.custom.checking import edited_model
from ..settings.config import BUDGET, MACHINE, Config
from .programs import is_same
from .record import Record


def model_difference(stored: dict[str, str] | None, given: dict[str, str] | None) -> str | None:
    """All but an edit to its code."""
    if stored is None or given is None:
        was, now = (model["name"] if model else "the preset's own" for model in (stored, given))
        return None if stored is given else f"the model was {was}, and is now {now}"
    if stored["attributes"] != given["attributes"]:
        return f"the model was {stored['attributes']}, and is now {given['attributes']}"
    return None


def program_differences(stored: Record, asked: Record) -> list[str]:
    """How the user's own model and losses differ, in words."""
    differences = []
    if difference := model_difference(stored.model, asked.model):
        differences.append(difference)
    if stored.losses.keys() != asked.losses.keys():
        differences.append(f"the losses were {[*stored.losses]}, and are now {[*asked.losses]}")
    for name, program in asked.programs.items():
        if differences or name not in stored.programs or is_same(stored.programs[name], program):
            continue
        if name == "model" and asked.model:
            return [edited_model(asked.model["name"])]
        return [f"the loss {name.removeprefix('loss ')!r} has been edited"]
    return differences


def resumed_record(folder: Path, stored: Record, asked: Record) -> Record:
    """The record to go on with: the stored settings, with the budget and machine that are asked."""
    config, differences, kept = asked.config, [], []
    for key in (spec.name for spec in fields(Config) if spec.name not in BUDGET + MACHINE):
        was, now = getattr(stored.config, key), getattr(config, key)
        if was != now and (key in asked.given or (key in stored.given and now is not None)):
            differences.append(f"{key.removesuffix('_name')} was {was!r}, and is now {now!r}")
        elif was != now and now is not None:
            kept.append(f"{key}={was!r}, where the preset has {now!r}")
    if stored.config.preset_name != config.preset_name:
        differences = differences[:1]  # the others follow from it
    old, new = stored.scene, asked.scene
    if old.downscale == new.downscale and old.fingerprint != new.fingerprint:
        differences.append(f"the scene was {old.source}, and {new.source} has other training views")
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
