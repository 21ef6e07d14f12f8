"""All that decides a run's result: the scene, the settings, and the user's own code.

A `Job` checks what it is given, and describes it in a `Record`. The settings that are left at None
get their values in `Job.new_run`, and from then on the run's record has them.
"""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import NerfError
from ..methods.base import Method
from ..methods.choice import make_method
from ..methods.custom.checking import (
    Model,
    OwnMethod,
    checked_method,
    checked_model,
    describe_method,
    describe_model,
)
from ..methods.tracing import Trace
from ..runs.programs import Program
from ..runs.record import FILE, Record, read_record, write_record
from ..scenes.geometry.bounds import ENOUGH_POINTS
from ..scenes.loading import WHITE, load_as_trained, load_scene
from ..scenes.scene import Scene, SceneRecord
from ..settings.config import Config, given, job_settings
from . import trying
from .batches import background_of
from .losses import Functions, check_loss_names, named_functions
from .views import choose_views, training_part

Source = Scene | str | os.PathLike[str]
POINT_DEPTH = 0.05  # the usual weight of that loss


class Job:
    def __init__(
        self,
        scene: Source,
        config: Config,
        model: Model | None = None,
        losses: Functions | None = None,
        regularizers: Functions | None = None,
        method: OwnMethod | None = None,
        folder: Path | None = None,
    ) -> None:
        """If there is a run in `folder`, the scene is read as that run read it."""
        if not isinstance(config, Config):
            example = 'Config.preset("quick")'
            raise NerfError(f"config must be a Config, such as {example}, not {config!r}")
        self.module = None if model is None else checked_model(model)
        self.own_method = None if method is None else checked_method(method)
        named_losses = named_functions(losses, "loss")
        named_regularizers = named_functions(regularizers, "regularizer")
        self.names = [name for name, _ in named_losses + named_regularizers]
        check_loss_names(self.names)
        self.losses = dict(named_losses)
        self.regularizers = dict(named_regularizers)

        self.scene = scene_for(scene, config, folder)
        downscale = self.scene.downscale
        if config.downscale not in (None, downscale):
            raise NerfError(f"downscale is {config.downscale}, but the scene's is {downscale}")
        self.config = replace(config, downscale=downscale)
        self.given = given(config)
        self.record = Record(
            self.config,
            SceneRecord.of(self.scene),
            given=tuple(sorted(self.given | {"downscale", "preset_name"})),
            job=job_settings(config) | {"downscale": downscale},
            trained=choose_views(self.scene, config),
            model=describe_model(self.module),
            method=describe_method(self.own_method),
            losses=tuple(self.losses),
            regularizers=tuple(self.regularizers),
        )
        self.record = replace(self.record, programs=self.programs())

    def method(self, config: Config, scene: SceneRecord, speed: float = 1.0) -> Method:
        return make_method(config, scene, self.module, speed, self.own_method)

    def new_run(self, speed: float = 1.0) -> tuple[Record, Method]:
        """The record of a run that begins now, with every setting resolved, and its method."""
        photos = training_part(self.scene, self.record)
        scene = self.record.scene
        if scene.background == WHITE and not photos.has_alpha:
            # Among photos, the few rays that meet nothing would show as white specks.
            scene = replace(scene, background=background_of(photos).color)
        method = self.method(with_corrections(self.config, photos), scene, speed)
        return replace(self.record, config=method.config, scene=scene), method

    @cached_property
    def stand_in(self) -> Method:
        """The method at a fixed budget. The user's code is tried with this one, so that it is
        still recognised when the budget or the device has changed."""
        return self.method(
            replace(self.config, steps=1000, seconds=None, splats=1000), self.record.scene
        )

    @cached_property
    def trace_shapes(self) -> Trace:
        return trying.trace_shapes(self.stand_in)

    def programs(self) -> dict[str, Program]:
        programs = {}
        if self.module is not None:
            programs["model"] = trying.model_program(self.module)
        if self.own_method is not None:
            with trying.blamed(f"The method {self.own_method.__name__}"):
                programs["method"] = trying.method_program(self.stand_in, self.trace_shapes)
        for name, loss in self.losses.items():
            program = trying.loss_program(name, loss, self.trace_shapes, self.config.patch)
            programs[f"loss {name}"] = program
        for name, regularizer in self.regularizers.items():
            program = trying.regularizer_program(name, regularizer, self.stand_in)
            programs[f"regularizer {name}"] = program
        return programs

    def claim_programs(self, folder: Path) -> None:
        """Have a run of this job know its code as it is traced here and now.

        If that was known only by its results, the run will then notice any later edit.
        """
        if not self.record.programs:
            return
        stored = read_record(folder)
        if stored.programs != self.record.programs:
            with suppress(OSError):  # a finished run may be kept read-only
                write_record(folder, replace(stored, programs=self.record.programs))


def scene_for(source: Source, config: Config, folder: Path | None) -> Scene:
    if folder is not None and os.path.exists(folder / FILE):
        return load_as_trained(source, read_record(folder).scene, config.downscale)
    return source if isinstance(source, Scene) else load_scene(source, config.downscale)


def with_corrections(config: Config, scene: Scene) -> Config:
    """Photographs get the corrections for a hand-held capture, unless the user says otherwise."""
    are_photos = scene.bounds.has_surroundings
    has_points = scene.points is not None and len(scene.points.positions) >= ENOUGH_POINTS
    # Among cameras that all face one way, stereo finds no depth that training is slow to find.
    has_prior = are_photos and (has_points or scene.bounds.ahead is None)
    usual: dict[str, Any] = {
        "refine_poses": are_photos,
        "refine_exposure": are_photos,
        "point_depth": POINT_DEPTH if has_prior else 0.0,
    }
    unset = {name: value for name, value in usual.items() if getattr(config, name) is None}
    return replace(config, **unset)
