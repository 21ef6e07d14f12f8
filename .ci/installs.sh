#!/usr/bin/env bash
# Install the last commit from a wheel and from a git URL, each into a clean environment outside the
# checkout, and use it there. The argument is a Python that has `build`.
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet . "$work/source"
cd "$work"
"$python" -m build --outdir dist source
wheel=$(echo "$work"/dist/*.whl)

# An older pip refuses a git URL that names no host.
for address in "file://$wheel" "git+file://localhost$work/source"; do (
    cd "$(mktemp -d "$work/try.XXXXXX")"
    "$python" -m venv venv
    PATH="$PWD/venv/bin:$PATH"

    # With no extras, to show that training and scoring need none.
    python -m pip install --quiet "nerf-utils @ $address"
    nerf-utils train toy --out run --downscale 8 --steps 100
    nerf-utils eval run
    test -s run/eval/metrics.json

    python -m pip install --quiet "nerf-utils[course] @ $address"
    nerf-utils course lessons
    diff <(ls lessons) <(ls "$work/source/notebooks")
    papermill lessons/07_training_run.ipynb executed.ipynb -p out job -p downscale 8 -p steps 100
    test -s job/run.json

    # A teacher's own exercise, from the manual: the master, the student's copy, and their marks.
    python - "$work/source/docs/teaching.md" <<'END'
import pathlib, sys, nbformat
section = pathlib.Path(sys.argv[1]).read_text("utf-8").split("# Exercises of your own")[1]
code = section.split("```python")[1].split("```")[0]
nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), "fog.ipynb")
END
    nerf-utils course handed --student --master fog.ipynb
    test "$(grep -c -e np.exp -e 0.63212 handed/fog.ipynb)" = 0
    sed 's/raise NotImplementedError/return -np.expm1(-density * length)/' handed/fog.ipynb >handed/right.ipynb
    sed 's/raise NotImplementedError/return 0/' handed/fog.ipynb >handed/wrong.ipynb
    nerf-utils grade handed --master fog.ipynb --out grades.csv
    diff <(tail -n +2 grades.csv | cut -d, -f1,3) <(printf '%s\n' fog.ipynb,0 right.ipynb,2 wrong.ipynb,0)
    echo "Works when installed from $address"
) done
