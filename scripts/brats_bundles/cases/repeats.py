"""Recognising one scan under two names, as when BraTS editions are merged."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from brats_bundles.brats import SEQUENCES
from brats_bundles.cases.sample import Sample

_SIZE = 10
_SAME_CORRELATION = 0.8
"""Among 105 real subjects, no two that are known to differ reach 0.65."""
_BLOCK = 512


def signature(sample: Sample) -> np.ndarray:
    """(4, 1000) float16: each sequence's coarse pattern at unit length, whatever its grid and intensity scale."""
    patterns = np.zeros((len(SEQUENCES), _SIZE**3), np.float32)
    x, y, z = np.ix_(*(np.arange(length) * _SIZE // length for length in sample.values.shape[1:]))
    cells = (x * _SIZE + y) * _SIZE + z
    for channel, volume, levels in zip(sample.channels, sample.values, sample.levels, strict=True):
        inside = levels > 0
        counts, sums = (np.bincount(cells[inside], w, _SIZE**3) for w in (None, volume[inside].clip(0, 1)))
        total, weight = (
            ndimage.uniform_filter(v.reshape([_SIZE] * 3).astype(float), 3).ravel() for v in (sums, counts)
        )
        # Each cell against its surroundings: what all brains share is mostly smooth.
        patterns[channel] = sums - counts * total / np.maximum(weight, 1e-6)
    return (patterns / np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), 1e-9)).astype(np.float16)


def find_repeats(signatures: Sequence[np.ndarray | None]) -> Iterator[tuple[int, int]]:
    """For each study that shows the same scan as an earlier one: the index of the earliest, and its own."""
    known = [np.zeros((len(SEQUENCES), _SIZE**3)) if pattern is None else pattern for pattern in signatures]
    present = np.array([pattern.any(axis=1) for pattern in known], np.float32)
    flat = np.array([pattern.ravel() for pattern in known], np.float32)
    for start in range(0, len(flat), _BLOCK):
        block, earlier = slice(start, start + _BLOCK), slice(start + _BLOCK)
        same = flat[block] @ flat[earlier].T > _SAME_CORRELATION * np.maximum(present[block] @ present[earlier].T, 1)
        for index, first in enumerate(same.argmax(axis=1), start):
            if first < index and same[index - start, first]:
                yield int(first), index
