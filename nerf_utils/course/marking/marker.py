"""Runs a submission for its marks, and if need be once more for what its student may be shown."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...errors import os_errors
from ...files.ownership import digest
from ..capstone import packed, views_of
from .containers import Container
from .results import Result, Results, result_of
from .schemes import Scheme
from .submissions import Submission
from .supervising import Limits, run_submission


def digest_of(*things: object) -> str:
    return hashlib.sha256(ascii(things).encode()).hexdigest()


def work_digest(submission: Submission) -> str:
    """A hash of the student's code and files. Saved outputs are not part of that."""
    with os_errors(f"Can't read the files of {submission.name}"):
        helpers = {place: digest(path) for place, path in submission.helpers.items()}
    return digest_of(submission.cells, helpers, submission.path is None)


def as_text(content: bytes) -> str:
    return base64.b64encode(content).decode()


@dataclass
class Marker:
    container: Container
    limits: Limits
    scene: str | None

    @cached_property
    def views(self) -> dict[str, str]:
        """The capstone's views that a student has, and those that they are marked on."""
        train, val, test = views_of(self.scene or "toy")
        return {"given": as_text(packed(train, val)), "marked": as_text(packed(train, test))}

    def digests(self, submission: Submission, scheme: Scheme | None) -> tuple[str, str]:
        """Hashes of all that decides its marks: without the limits, and with them."""
        whole = digest_of(work_digest(submission), scheme, self.scene)
        return whole, digest_of(whole, self.limits)

    def job(self, submission: Submission, scheme: Scheme) -> dict[str, Any]:
        with os_errors(f"Can't read the files of {submission.name}"):
            helpers = {place: as_text(p.read_bytes()) for place, p in submission.helpers.items()}
        return {
            "cells": list(submission.cells.items()),
            "helpers": helpers,
            "views": self.views if scheme.has_entry or self.scene else {},
            "answers": scheme.answers,
            "tests": scheme.tests,
            "imports": scheme.imports,
            "definitions": scheme.definitions,
        }

    def mark(self, submission: Submission, scheme: Scheme | None) -> Results:
        whole, with_limits = self.digests(submission, scheme)
        if scheme is None or submission.path is None:
            return Results(whole, Result(), Result())
        job = self.job(submission, scheme)
        marked = result_of(run_submission(job, self.container, self.limits, skipped={}))
        has_secrets = scheme.tests != scheme.visible_tests or self.scene is not None
        is_all_right = all(map(marked.is_right, scheme.points))
        has_more = marked.errors or marked.stops or marked.figures or marked.replaced
        shown = None if has_secrets and (has_more or not is_all_right) else marked
        # One that was stopped is marked again under other limits.
        return Results(with_limits if marked.met_a_limit else whole, marked, shown)

    def rerun_without_secrets(
        self, submission: Submission, scheme: Scheme, marked: Result
    ) -> Result:
        """An answer can remember what a hidden test gave it, and tell in any error or figure.

        So the student's page has only what came from this process, which never had such a test.
        """
        job = self.job(submission, scheme) | {"tests": scheme.visible_tests}
        if job["views"]:
            job["views"] = dict.fromkeys(self.views, self.views["given"])
        return result_of(run_submission(job, self.container, self.limits, marked.stops))
