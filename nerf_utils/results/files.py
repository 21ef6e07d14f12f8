"""Results are made in a scratch folder and moved into place, so a failure spoils no older one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import NerfError
from ..runs.files import UNFINISHED

OnFrame = Callable[[int, int], None]  # is told how many pictures are done, and of how many


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A folder on the same disk as `target`. Making it first finds a bad path before the work."""
    missing = [folder for folder in target.absolute().parents if not folder.exists()]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(UNFINISHED, ".", target.parent) as scratch:
            yield Path(scratch).absolute()
    except OSError as error:
        raise NerfError(f"Can't write {target}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):  # they go only if nothing was put in them
            for folder in missing:
                folder.rmdir()
