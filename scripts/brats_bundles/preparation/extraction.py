"""Finding the brain in a head, with deepbet."""

import threading
from collections.abc import Mapping
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from brats_bundles.extras import require
from brats_bundles.metrics.overlap import dice
from brats_bundles.preparation.volume import Volume

_ORDER = ("T1c", "T1", "FLAIR", "T2")
"""deepbet was trained on T1-weighted scans, and does less well on the others."""
_GOOD_AGREEMENT = 0.93
"""In Dice. A T1 and its T1c reach 0.96 or more."""

_LOCK = threading.Lock()
"""The extractor keeps state between its two networks, and takes 1 GB while it runs."""


def extract_brains(heads: Mapping[str, Volume], motions: Mapping[str, np.ndarray]) -> tuple[dict[str, Volume], float]:
    """The brain's probability in the two sequences that agree best on it, each on its own grid; and their Dice.

    Sequences are tried until two agree well. `motions` align them.
    """
    found: dict[str, Volume] = {}
    agreements: dict[tuple[str, ...], float] = {}
    for name in (name for name in _ORDER if name in heads):
        found[name] = _probability(heads[name])
        moved = {key: mask.moved(motions[key]) for key, mask in found.items()}
        agreements = {pair: _dice(*(moved[key] for key in pair)) for pair in combinations(found, 2)}
        if max(agreements.values(), default=0) >= _GOOD_AGREEMENT:
            break
    best, agreement = max(agreements.items(), key=lambda item: item[1], default=(tuple(found), 1.0))
    return {name: found[name] for name in best}, agreement


def solid(mask: np.ndarray) -> np.ndarray:
    """The largest part of a mask that is not empty, without holes."""
    parts, _ = ndimage.label(mask)
    return ndimage.binary_fill_holes(parts == np.bincount(parts[mask]).argmax())


@cache
def _extractor() -> Any:
    return require("deepbet", "hospital").BrainExtraction(no_gpu=True)


def _probability(head: Volume) -> Volume:
    ras = np.ascontiguousarray(head.values[::-1, ::-1], np.float32)
    # TorchScript would optimise the networks after their first study, and so make a mask depend on its place in line.
    with _LOCK, torch.jit.optimized_execution(False):
        extractor = _extractor()
        try:
            return Volume(extractor.run_model(ras)[::-1, ::-1], head.affine)
        except (AssertionError, ValueError):  # How deepbet says that it sees no brain.
            return Volume(np.zeros_like(ras), head.affine)


def _dice(first: Volume, second: Volume) -> float:
    """Where both scans reach."""
    grid = first.shrunk(2)
    place = grid.affine, grid.values.shape
    reached = Volume(np.ones_like(second.values), second.affine).on(*place) > 0.5
    a, b = (grid.values > 0.5) & reached, second.on(*place) > 0.5
    return dice(a, b) if a.any() else 0
