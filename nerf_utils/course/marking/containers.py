"""The command that runs a submission in bubblewrap, Docker or Podman.

It gets no network, none of the teacher's variables, and of their files only Python, its libraries
and the course, all read-only.
"""

import hashlib
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ...errors import NerfError
from ...files.bundled import bundled
from ...scenes.loading import BUNDLED
from ..lessons import lesson_files

PACKAGE = Path(__file__).resolve().parents[2]
VARIABLES = {"HOME": "/tmp", "USER": "student", "LANG": "C.UTF-8", "JAX_PLATFORMS": "cpu"}
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY")
SYSTEM = ("/usr/share", "/etc/alternatives", "/etc/ld.so.cache", "/sys/devices/system/cpu")
FOR_LESSONS = ("ipython", "ipykernel", "papermill", "imageio-ffmpeg", "scikit-image")
PROCESSES = 1024  # and threads
HOW_TO_GET_ONE = """\
Marking runs students' code, so it needs a tool to contain that, and none works here:
{problems}
On Linux, install bubblewrap (sudo apt install bubblewrap). Elsewhere, install Docker or Podman, and
start it. Or give --trust, to let the submissions do all that your account can"""


class Launch(NamedTuple):
    python: list[str]  # a command, to which Python's own arguments are added
    stop: list[str] | None = None  # one that stops it, if killing it wouldn't


def course_files() -> list[Path]:
    """The package, its scenes and its lessons. The rest of a checkout may hold a teacher's work."""
    files = [*(bundled("data") / name for name in BUNDLED), *lesson_files()]
    return [PACKAGE, *(file for file in files if not file.is_relative_to(PACKAGE))]


class Container:
    """This one contains nothing. It is what `--trust` asks for."""

    def launch(self, scratch: Path) -> Launch:
        return Launch([sys.executable])


class Bubblewrap(Container):
    """Linux's namespaces, around the teacher's own Python."""

    def __init__(self, private: Sequence[Path]) -> None:
        existing = (path.resolve() for path in private if path.exists())
        self.private = [path for path in existing if path not in course_files()]

    def launch(self, scratch: Path) -> Launch:
        libraries = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
        real_prefix = Path(sys.executable).resolve().parents[1]
        prefixes = "/", "/usr", "/usr/local", sys.base_prefix, real_prefix, sys.prefix
        parts = "bin", "lib", "lib64", "pyvenv.cfg"
        shown = [Path(prefix, part) for prefix in prefixes for part in parts]
        shown += [*map(Path, (*SYSTEM, *libraries)), *course_files()]

        command = [find_program("bwrap"), "--unshare-all", "--die-with-parent", "--new-session"]
        command += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        command += ["--bind", str(scratch), "/tmp", "--bind", str(scratch), "/dev/shm"]
        for path in dict.fromkeys(shown):
            command += ["--ro-bind-try", str(path), str(path)]
        for path in self.private:  # in case one lies among what is shown
            if any(path.is_relative_to(each) for each in shown):
                command += ["--tmpfs"] if path.is_dir() else ["--ro-bind", "/dev/null"]
                command.append(str(path))
        command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]

        variables = VARIABLES | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
        variables["PYTHONPATH"] = ":".join([str(PACKAGE.parent), *libraries])
        settings = [f"{name}={value}" for name, value in variables.items()]
        # `env -i` comes first, because bwrap's own process can be seen from inside.
        return Launch(["env", "-i", *settings, *command, sys.executable])


class Engine(Container):
    """Docker or Podman, with an image that has the versions of the teacher's libraries."""

    def __init__(self, name: str, memory: int) -> None:
        self.program = find_program(name)
        self.memory = memory
        recipe = dockerfile()
        self.image = f"nerf-utils-grade:{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
        output_of([self.program, "info"])
        if not output_of([self.program, "images", "--quiet", self.image]).strip():
            print(f"Building {self.image} with {name}. This downloads about 500 MB", flush=True)
            with TemporaryDirectory() as folder:
                Path(folder, "Dockerfile").write_text(recipe, encoding="utf-8")
                output_of([self.program, "build", "--tag", self.image, folder])

    def launch(self, scratch: Path) -> Launch:
        command = [self.program, "run", "--rm", "--interactive", "--name", scratch.name]
        command += ["--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        command += [f"--memory={self.memory}", f"--memory-swap={self.memory}"]
        command += [f"--pids-limit={PROCESSES}", "--read-only", "--tmpfs=/tmp", "--workdir=/tmp"]
        for path in course_files():
            inside = path.relative_to(PACKAGE.parent).as_posix()
            command.append(f"--volume={path}:/course/{inside}:ro")
        # Both engines pass on the teacher's proxies unasked, and those may hold a password.
        variables = dict.fromkeys([*PROXIES, *map(str.lower, PROXIES)], "")
        variables |= VARIABLES | {"PYTHONPATH": "/course"}
        command += [f"--env={name}={value}" for name, value in variables.items()]
        return Launch([*command, self.image, "python"], [self.program, "kill", scratch.name])


def dockerfile() -> str:
    always = [line for line in metadata.requires("nerf-utils") or [] if "extra" not in line]
    pins = []
    for name in ("jaxlib", *(re.split(r"[^\w-]", line)[0] for line in always), *FOR_LESSONS):
        with suppress(metadata.PackageNotFoundError):
            pins.append(f"{name}=={metadata.version(name)}")
    python = f"docker.io/library/python:3.{sys.version_info.minor}-slim"
    install = f"RUN python -m pip install --no-cache-dir {' '.join(pins)}"
    return f"FROM {python}\n{install}\n"


def find_program(program: str) -> str:
    if (path := shutil.which(program)) is None:
        raise OSError("it is not installed")
    return path


def output_of(command: list[str]) -> str:
    """What a command prints. If it fails, an OSError has the last line of its error."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    return done.stdout


def find_container(private: Sequence[Path], memory: int) -> Container:
    """The first tool in which Python is seen to start, and to find the course."""
    problems = []
    engines = ["docker", "podman"]
    for name in ["bubblewrap", *engines] if sys.platform == "linux" else engines:
        try:
            container = Bubblewrap(private) if name == "bubblewrap" else Engine(name, memory)
            with TemporaryDirectory(prefix="nerf-grade-") as scratch:
                python = container.launch(Path(scratch)).python
                output_of([*python, "-c", "import nerf_utils, IPython"])
            return container
        except OSError as error:
            problems.append(f"  {name}: {error}")
    raise NerfError(HOW_TO_GET_ONE.format(problems="\n".join(problems)))
