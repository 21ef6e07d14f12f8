"""Importing the package and asking for help load nothing heavy. That is what makes them instant."""

import subprocess
import sys

import pytest

import nerf_utils as nu
from nerf_utils.cli import COMMANDS, main
from nerf_utils.errors import import_extra


def output_of(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


def test_the_package_and_its_command_line_load_no_heavy_library():
    loaded = output_of(
        "import sys, nerf_utils, nerf_utils.course, nerf_utils.cli\n"
        "nerf_utils.cli.make_parser().format_help(), nerf_utils.Config.preset('quick')\n"
        "print(*sys.modules)"
    )
    assert b"nerf_utils.cli" in loaded.split()
    assert not {b"jax", b"numpy", b"flax", b"matplotlib", b"scipy"} & set(loaded.split())


@pytest.mark.slow
def test_no_public_name_starts_a_backend():
    devices = output_of(
        "import jax, nerf_utils, nerf_utils.course\n"
        "[getattr(m, name) for m in (nerf_utils, nerf_utils.course) for name in m.__all__]\n"
        "jax.config.update('jax_num_cpu_devices', 3)\n"  # an error once a backend has started
        "print(jax.device_count())"
    )
    assert int(devices) == 3


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert capsys.readouterr().out.startswith(" ".join(["usage: nerf-utils", *command]))


def test_a_missing_extra_comes_with_its_install_command():
    with pytest.raises(nu.NerfError, match="Juggling needs balls: python -m pip install balls"):
        import_extra("no_such_module", "balls", "Juggling")
