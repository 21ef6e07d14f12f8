#!/usr/bin/env bash
# Run the lessons' set-up cell in an environment that has Colab's versions, and train there.
# Then again with JAX 0.11 beside Colab's Flax, which fails under it unless the cell replaces it.
set -euo pipefail
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/python -m hatchling build -t wheel -d "$work"
cd "$work"

"$checkout/.venv/bin/uv" venv --quiet --seed --python 3.13 venv
install() { "$checkout/.venv/bin/uv" pip install --quiet --python venv "$@"; }
for jax in "jax==0.7.2" "jax==0.11.*"; do
    install --requirement "$checkout/.ci/colab.txt"
    install "$jax"
    venv/bin/python -m pip uninstall --quiet --yes nerf-utils
    venv/bin/python - "$checkout/notebooks/00_jax_primer.ipynb" <<'END'
import json, pathlib, sys, tempfile
from importlib.metadata import version

before = version("jax"), version("numpy")
cells = json.loads(pathlib.Path(sys.argv[1]).read_bytes())["cells"]
sys.modules["google.colab"] = sys
exec(next("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
del sys.modules["google.colab"]  # or JAX would expect the real one
assert (version("jax"), version("numpy")) == before

import nerf_utils as nu

config = nu.Config.preset("mlp-small", steps=20, downscale=8)
run = nu.train("toy", config, tempfile.mkdtemp(dir="."))
print(f"{run.step} steps, with jax {version('jax')} and flax {version('flax')}")
END
done
