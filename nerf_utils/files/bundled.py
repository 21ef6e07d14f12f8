"""Finds the scenes and lessons that come with the package."""

from pathlib import Path
from typing import Literal


def bundled(folder: Literal["data", "notebooks"]) -> Path:
    """A wheel carries these folders inside the package; a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
