"""The standard scenes, fetched into a cache when they are first asked for by name."""

import warnings
import zipfile
from pathlib import Path
from typing import NamedTuple

from ...errors import NerfError, NerfWarning
from .archives import ZIP_ERRORS, check_size


class Download(NamedTuple):
    url: str
    credit: str


AUTHORS = "https://cseweb.ucsd.edu/~viscomp/projects/LF/papers/ECCV20/nerf"
MIRROR = "https://huggingface.co/datasets/nerfbaselines/nerfbaselines-data/resolve/main"
NERF = "Mildenhall et al., NeRF, ECCV 2020"
BLENDER_MODELS = {
    "chair": "1DInc, CC0",
    "drums": "bryanajones, CC-BY",
    "ficus": "Herberhold, CC0",
    "hotdog": "erickfree, CC0",
    "lego": "Heinzelnisse, CC-BY-NC",
    "materials": "elbrujodelatribu, CC0",
    "mic": "up3d.de, CC0",
    "ship": "gregzaal, CC-BY-SA",
}
DOWNLOADS = {
    "tiny-lego": Download(
        f"{AUTHORS}/tiny_nerf_data.npz", f"{NERF}; model by {BLENDER_MODELS['lego']}"
    ),
    **{
        name: Download(f"{MIRROR}/blender/{name}.zip", f"{NERF}; model by {artist}")
        for name, artist in BLENDER_MODELS.items()
    },
    "fern": Download(
        f"{MIRROR}/llff/fern.zip", "Mildenhall et al., LLFF, SIGGRAPH 2019; no licence stated"
    ),
}


def check_whole(path: Path) -> None:
    """No checksums are published, but a zip (an .npz is one) has its own for every member."""
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            is_page = file.read(100).lstrip().startswith(b"<")
        raise ValueError("the server sent a web page" if is_page else "the file is incomplete")
    with zipfile.ZipFile(path) as archive:
        check_size(path, archive.infolist())
        if archive.testzip():
            raise ValueError("the file is damaged")


def download(name: str) -> Path:
    """The scene's file in the cache: the folder in NERF_UTILS_CACHE, or else the system's own."""
    import pooch  # slow to import, and seldom needed

    url, credit = DOWNLOADS[name]
    file = name + Path(url).suffix
    cache = pooch.create(
        pooch.os_cache("nerf-utils"),
        "",
        env="NERF_UTILS_CACHE",
        registry={file: None},
        urls={file: url},
    )

    def fetch(url: str, temporary: str, cache: pooch.Pooch) -> None:
        """pooch moves the file into the cache only if this returns."""
        warnings.warn(f"Downloading {name}. Credit: {credit}.", NerfWarning, stacklevel=2)
        pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16)(url, temporary, cache)
        check_whole(Path(temporary))

    try:
        return Path(cache.fetch(file, downloader=fetch))
    except ZIP_ERRORS as error:  # those of the network are among them
        raise NerfError(
            f"Can't download {name} from {url}: {error}. If you can get the file another way, "
            f"load it by its path, or save it as {cache.abspath / file}. "
            "The bundled scenes, toy and room, need no download."
        ) from error
