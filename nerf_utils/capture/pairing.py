"""Chooses which photos to compare. Comparing all of them would take time with the square."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, UInt8

FOLLOWING = 2  # photos taken one after another usually overlap
LOOKALIKES = 7  # these close a loop, and make the order of the names unimportant
WORDS = 64


def nearest_word(features: Float[np.ndarray, "n d"], words: Float[np.ndarray, "k d"]) -> np.ndarray:
    """One-hot rows."""
    distances = np.sum(words**2, axis=1) - 2 * features @ words.T
    return np.eye(len(words), dtype=np.float32)[distances.argmin(axis=1)]


def vocabulary(features: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "k d"]:
    """Typical features, by k-means."""
    words = features[:: -(-len(features) // WORDS)]
    for _ in range(8):
        members = nearest_word(features, words)
        words = members.T @ features / np.maximum(members.sum(axis=0), 1)[:, None]
    return words


def signature(features: Float[np.ndarray, "n d"], words: Float[np.ndarray, "k d"]) -> np.ndarray:
    """VLAD: for each word, the direction in which a photo's features differ from it."""
    members = nearest_word(features, words)
    offsets = members.T @ features - members.sum(axis=0)[:, None] * words
    return (offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-6)).ravel()


def likely_pairs(
    count: int, descriptors: Callable[[int], UInt8[np.ndarray, "n 128"]]
) -> list[tuple[int, int]]:
    """Pairs (i, j), with i < j, of photos that probably show the same thing."""
    pairs = {(i, j) for i in range(count) for j in range(i + 1, min(i + 1 + FOLLOWING, count))}
    sample = np.concatenate([descriptors(i)[:: 1 + count // 8] for i in range(count)])
    if len(sample):
        words = vocabulary(sample.astype(np.float32))
        features = (descriptors(i).astype(np.float32) for i in range(count))
        signatures = np.stack([signature(each, words) for each in features])
        alike = np.argsort(-signatures @ signatures.T, axis=1)[:, : LOOKALIKES + 1].tolist()
        pairs |= {(min(i, j), max(i, j)) for i in range(count) for j in alike[i] if i != j}
    return sorted(pairs)
