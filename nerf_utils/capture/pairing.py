"""Chooses which photos to compare. Comparing all pairs would take quadratic time."""

import warnings
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, UInt8
from scipy.cluster.vq import kmeans2, vq

from ..scenes.geometry.poses import at_most

FOLLOWING = 2  # photos taken one after another usually overlap
WORDS = 64  # typical features, which k-means finds


def signature(features: Float[np.ndarray, "n d"], words: Float[np.ndarray, "k d"]) -> np.ndarray:
    """VLAD: for each word, the direction in which a photo's features differ from it."""
    members = np.eye(len(words), dtype=np.float32)[vq(features, words)[0]]  # one-hot rows
    offsets = members.T @ features - members.sum(axis=0)[:, None] * words
    return (offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-6)).ravel()


def likely_pairs(
    lookalikes: list[int], descriptors: Callable[[int], UInt8[np.ndarray, "n 128"]]
) -> list[tuple[int, int]]:
    """Pairs (i, j), with i < j, of photos that probably show the same thing.

    Each photo is paired with so many of those that look most like it. They close a loop, and make
    the order of the names unimportant.
    """
    count = len(lookalikes)
    pairs = {(i, j) for i in range(count) for j in range(i + 1, min(i + 1 + FOLLOWING, count))}
    sample = np.concatenate([descriptors(i)[:: 1 + count // 8] for i in range(count)])
    if len(sample):
        start = np.array(at_most(WORDS, list(sample)), np.float32)
        with warnings.catch_warnings(action="ignore"):  # a word without features does no harm
            words, _ = kmeans2(sample.astype(np.float32), start, iter=8, minit="matrix")
        features = (descriptors(i).astype(np.float32) for i in range(count))
        signatures = np.stack([signature(each, words) for each in features])
        for i, ranked in enumerate(np.argsort(-signatures @ signatures.T, axis=1).tolist()):
            pairs |= {(min(i, j), max(i, j)) for j in ranked[: lookalikes[i] + 1] if i != j}
    return sorted(pairs)
