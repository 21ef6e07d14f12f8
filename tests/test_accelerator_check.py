"""The logic of tools/accelerator_check.py, with a CPU standing in for the device."""

import json
import runpy
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

check = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "tools/accelerator_check.py"))


@pytest.mark.parametrize("spoiled", check.TOLERANCES)
def test_a_result_that_differs_from_the_cpus_fails(spoiled):
    wanted = {name: np.linspace(1, 2, 9) for name in check.TOLERANCES}
    for factor, outcome in [(0.5, "passed"), (2, "FAILED"), (np.nan, "FAILED")]:
        found = wanted | {spoiled: wanted[spoiled] * (1 + factor * check.TOLERANCES[spoiled])}
        assert check.verdict(check.disagreements(found, wanted)) == outcome


@pytest.mark.parametrize(
    ("cells", "outcome", "words"),
    [
        (["import inspect\ndef f(): pass", "assert 'pass' in inspect.getsource(f)"], "passed", "2"),
        (["x = 1", "assert x == 2, 'on | this'"], "FAILED", "Code cell 2: AssertionError"),
        (["import no_such_extra as e", "e.go()", "x = 1"], "in part", "2 of 3 cells left out"),
        (["import no_such_extra", "1 / 0"], "FAILED", "ZeroDivisionError"),
        (["undefined"], "FAILED", "NameError"),
        (["import os; print('bye', flush=True); os._exit(3)"], "FAILED", "bye"),
        (["while True: pass"], "no time", "Stopped"),
    ],
)
def test_each_way_for_a_lesson_to_end_has_its_row(tmp_path, cells, outcome, words):
    lesson, seconds = tmp_path / "a.ipynb", 1 if outcome == "no time" else 600
    lesson.write_text(json.dumps({"cells": [{"cell_type": "code", "source": c} for c in cells]}))
    found = check.in_a_process("lesson", str(lesson), time.monotonic() + seconds, str(tmp_path))
    assert found[0] == outcome and words in found[1]
    assert check.as_table([check.Row("a", found[0], 1, found[1])]).splitlines()[2].count("|") == 5


@pytest.mark.long
def test_a_preset_and_a_real_lesson_pass(capsys, monkeypatch):
    """With the compiler as users have it, and not as the Makefile sets it for speed."""
    for name in ("XLA_FLAGS", "JAX_DISABLE_MOST_OPTIMIZATIONS"):
        monkeypatch.delenv(name, raising=False)
    assert check.main(["mlp-small", "01_data_loading"]) == 0
    table = capsys.readouterr().out
    assert "x cpu" in table and table.count("| passed |") == 2 and "gradient 0e+00" in table
