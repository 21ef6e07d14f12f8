"""LPIPS (Zhang et al., 2018): how unlike two pictures look to VGG-16, an image classifier."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...errors import NerfError, import_extra
from ...files.storage import full_path
from ...settings.values import convert
from .metrics import Image, Mask, comparable

REPOSITORY = "timm/vgg16.tv_in1k"  # on the Hugging Face hub
FILE = "model.safetensors"
# The convolutions of each stage, by their numbers in that file. Each stage halves the picture.
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
CHANNELS = (64, 128, 256, 512, 512)
SMALLEST = 2 ** (len(STAGES) - 1)  # pixels along a side
# Of the colours of ImageNet, on which VGG was trained.
MEAN = np.array([0.485, 0.456, 0.406], "f4")
DEVIATION = np.array([0.229, 0.224, 0.225], "f4")

Layer = tuple[Float[Array, "outputs inputs 3 3"], Float[Array, "outputs"]]
Stage = tuple[list[Layer], Float[Array, "channels"]]  # and the weight of each of its channels
Features = Float[Array, "2 height width channels"]
Folder = str | os.PathLike[str]
Scorer = Callable[[Image, Image, Mask | None], float]


def lpips(
    image: Image, truth: Image, mask: Mask | None = None, weights: Folder | None = None
) -> float:
    """The perceptual distance between two pictures, which is 0 if they are the same.

    `weights` is a folder with VGG's model.safetensors. Without one, the first call downloads that
    file (553 MB) from the Hugging Face hub. Pixels where `mask` is false are grey in both
    pictures, and have no weight.
    """
    x, y, used = comparable(image, truth, mask)
    if x.shape[-1] not in (1, 3) or min(used.shape) < SMALLEST:
        raise NerfError(
            f"LPIPS needs grey or RGB pictures of at least {SMALLEST} x {SMALLEST} pixels, and "
            f"these have the shape {x.shape}"
        )
    pair = np.where(used[..., None], [x, y], 0.5).astype(np.float32)
    return float(distance(load_network(weights), pair, used.astype(np.float32)))


@jax.jit
def distance(
    stages: list[Stage], pair: Features, used: Float[Array, "height width"]
) -> Float[Array, ""]:
    """Equation 1 of the paper, whose weights are stored already squared."""
    features = jnp.asarray(pair - MEAN) / DEVIATION
    total = jnp.zeros(())
    for number, (layers, channel_weights) in enumerate(stages):
        if number > 0:
            features = nn.max_pool(features, (2, 2), strides=(2, 2))
            used = nn.avg_pool(used[..., None], (2, 2), strides=(2, 2))[..., 0]
        for layer in layers:
            features = nn.relu(convolve(layer, features))
        a, b = features / (jnp.linalg.norm(features, axis=-1, keepdims=True) + 1e-10)
        differences = jnp.sum(channel_weights * (a - b) ** 2, axis=-1)
        total += jnp.sum(used * differences) / jnp.maximum(used.sum(), 1e-10)
    return total


def convolve(layer: Layer, features: Features) -> Features:
    kernel, bias = layer
    return bias + jax.lax.conv_general_dilated(
        features,
        kernel,
        window_strides=(1, 1),
        padding="SAME",
        dimension_numbers=("NHWC", "OIHW", "NHWC"),
        precision="highest",  # a score must not depend on an accelerator's rounding
    )


def scorer(given: bool | Folder | None) -> Scorer | None:
    """From an option that is false, true, or the folder of the weights. It fails now, if at all."""
    if given is None or str(given).lower() in ("false", "no", "off", "0", "none", "null"):
        return None
    weights = (
        None if str(given).lower() in ("true", "yes", "on", "1") else convert("lpips", given, str)
    )
    load_network(weights)
    return partial(lpips, weights=weights)


def load_network(weights: Folder | None) -> list[Stage]:
    if weights is None:
        return read_network(download())
    path = full_path("The folder of LPIPS's weights", weights)
    return read_network(path if path.is_file() else path / FILE)


@cache
def download() -> Path:
    """The hub's client keeps the file, and finds it again without a network."""
    hub = import_extra("huggingface_hub", "huggingface-hub safetensors", "LPIPS")
    try:
        return Path(hub.hf_hub_download(REPOSITORY, FILE))
    except Exception as error:  # the types differ with the version of its HTTP library
        raise NerfError(
            f"LPIPS needs {FILE} of {REPOSITORY}, and the Hugging Face hub didn't supply it "
            f"({type(error).__name__}). Connect to the network, or name a folder that has it"
        ) from error


@cache
def read_network(file: Path) -> list[Stage]:
    safetensors = import_extra("safetensors", "safetensors", "LPIPS")
    published = np.loadtxt(Path(__file__).parent / "lpips_weights/vgg.txt", np.float32).ravel()
    channel_weights = np.split(published, np.cumsum(CHANNELS)[:-1])
    try:
        with safetensors.safe_open(file, "numpy") as arrays:

            def layer(number: int) -> Layer:
                name = f"features.{number}"
                return arrays.get_tensor(f"{name}.weight"), arrays.get_tensor(f"{name}.bias")

            layers = [[layer(number) for number in stage] for stage in STAGES]
    except (OSError, safetensors.SafetensorError) as error:
        raise NerfError(f"Can't read {file} as the {FILE} of {REPOSITORY}: {error}") from error
    return jax.device_put(list(zip(layers, channel_weights, strict=True)))
