"""Memory stays flat. Each case is measured in a process of its own, which this file also is."""

import gc
import json
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import tiny

import nerf_utils as nu


def megabytes():
    return psutil.Process().memory_info().rss / 1e6


def long_run(preset, out):
    """As many steps and checkpoints as ten usual runs, with small batches and with previews."""
    config, found = tiny.config(preset, steps=30_000, checkpoint_every=1500), []

    def callback(progress):
        progress.render(tiny.scene().test[0].camera)
        if progress.step % 1500 == 0:
            found.append(megabytes())

    nu.train(tiny.scene(), config, out, callback=callback)
    return found[1:]


def many_runs(preset, out):
    found = []
    for index in range(20):
        run = nu.train(tiny.scene(), tiny.config(preset), Path(out, str(index)))
        run.render(tiny.scene().test[0].camera)
        gc.collect()
        found.append(megabytes())
    return found


@pytest.mark.parametrize("preset", ["mlp-small", "quick"])
@pytest.mark.parametrize("case", ["long_run", "many_runs"])
def test_memory_stays_flat(case, preset, tmp_path):
    found = tiny.run_script(__file__, case, preset, str(tmp_path))
    print("MB:", np.round(found))
    assert len(found) == 20
    assert np.median(found[-5:]) < 1.05 * np.median(found[5:10])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
