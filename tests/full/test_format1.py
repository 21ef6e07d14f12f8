"""The stored runs that tests/runs/test_format1.py opens, but doesn't resume."""

import pytest
from format1 import RUNS, SOME_RUNS, assert_it_resumes_as_if_it_had_never_stopped


@pytest.mark.parametrize(("field", "kind"), [run for run in RUNS if run not in SOME_RUNS])
def test_it_resumes_as_if_it_had_never_stopped(field, kind, tmp_path):
    assert_it_resumes_as_if_it_had_never_stopped(field, kind, tmp_path)
