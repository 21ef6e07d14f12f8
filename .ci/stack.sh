#!/usr/bin/env bash
# stack.sh NAME [FOLDER]: build .venv-NAME, or FOLDER, afresh. NAME is colab, python311 or newest.
# uv finds each Python on the PATH, or fetches it.
set -euo pipefail
venv="${2:-.venv-$1}"
everything=".[video,mesh,poses,lpips,course,dev]"

create() { .venv/bin/uv venv --clear --seed --python "$1" "$venv"; }
install() { .venv/bin/uv pip install --quiet --compile-bytecode --python "$venv" "$@"; }
versions() { "$venv/bin/python" -m pip list --format freeze | sort; }

case "$1" in
colab)
    create 3.13
    install --requirement .ci/colab.txt
    before=$(versions)
    # With pip, as on Colab. Only pillow-heif would upgrade anything, so the lessons hold Pillow.
    "$venv/bin/python" -m pip install --quiet --editable ".[video,mesh]" papermill
    "$venv/bin/python" -m pip install --quiet --editable ".[poses]" "$(grep ^pillow .ci/colab.txt)"
    changed=$(comm -23 <(echo "$before") <(versions))
    if [ -n "$changed" ]; then
        echo "Installing replaced what Colab ships:" $changed >&2
        exit 1
    fi
    install --constraint .ci/colab.txt --editable "$everything"
    ;;
python311)
    create 3.11
    install --requirement requirements.txt --editable .
    ;;
newest)
    create 3.13
    install --upgrade --editable "$everything"
    ;;
*)
    echo "Unknown stack: $1" >&2
    exit 1
    ;;
esac
versions | grep -E '^(jax|flax|optax|orbax.checkpoint)=='
