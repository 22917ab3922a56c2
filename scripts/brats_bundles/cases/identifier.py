"""Telling T1c, T1, T2 and FLAIR apart by their voxels.

A linear model sees each ordered pair of a study's volumes, and scores the 16 pairs of sequences that it could be. A
naming of the volumes scores the sum over all pairs, so the model serves any subset of the four.
"""

import json
from dataclasses import dataclass
from functools import cache
from itertools import permutations, product
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import log_softmax

from brats_bundles.brats import SEQUENCES
from brats_bundles.cases.sample import Sample

WEIGHTS = Path(__file__).with_name("identifier.json")

_QUANTILES = np.array([0.005, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.995])
_EDGES = np.array([-1.5, -0.5, 0, 0.5, 1.5])


def _quantiles(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[(_QUANTILES * len(values)).astype(int)]


def _standardised(values: np.ndarray) -> np.ndarray:
    """Values about their median, in units that are a normal distribution's standard deviation."""
    _, _, low, _, median, _, high, _, _ = _quantiles(values)
    return (values - median) / max((high - low) / 2.56, 1e-6)


def pair_features(sample: Sample) -> np.ndarray:
    """(N, N, F) descriptions of each ordered pair of volumes, whatever their scale and offset."""
    core = sample.core
    position = np.array(np.nonzero(core), np.float32)
    position -= position.mean(axis=1, keepdims=True)
    radius = np.sqrt(((position / np.maximum(position.std(axis=1, keepdims=True), 1)) ** 2).sum(axis=0))
    central, outer = radius <= np.quantile(radius, 0.1), radius >= np.quantile(radius, 0.7)
    singles, levels, details, bins = [], [], [], []
    for volume in sample.values:
        level = _standardised(volume[core])
        detail = _standardised((volume - ndimage.uniform_filter(volume, 3))[core])
        parts = (level, level[central], level[outer], detail, detail[central], detail[outer])
        singles.append(np.arcsinh(np.concatenate([_quantiles(part) for part in parts])))
        levels.append(level.clip(-6, 6))
        details.append(detail.clip(-6, 6))
        bins.append(np.searchsorted(_EDGES, level))
    count, size = len(singles), len(_EDGES) + 1
    rows = []
    for a, b in product(range(count), repeat=2):
        joint = np.bincount(bins[a] * size + bins[b], minlength=size**2) / len(radius)
        # Contrast shows as what is bright in one T1 and not in the other.
        differences = [np.arcsinh(_quantiles(values[a] - values[b])) for values in (levels, details)]
        rows.append(np.concatenate([singles[a], singles[b], np.sqrt(joint), *differences]))
    return np.array(rows, np.float32).reshape(count, count, -1)


@dataclass(frozen=True)
class Identifier:
    """The model: `weight` (F, 16) and `bias` (16) over `pair_features`."""

    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def load(cls, path: Path) -> "Identifier":
        """From the JSON that `brats_bundles.training.identifier` writes."""
        return cls(**{name: np.array(values) for name, values in json.loads(path.read_bytes()).items()})

    def rank(self, features: np.ndarray) -> dict[tuple[int, ...], float]:
        """Each naming of the volumes, as indices into `SEQUENCES`, with its log-probability a volume; best first."""
        count, kinds = len(features), len(SEQUENCES)
        logs = log_softmax(np.einsum("abf,fk->abk", features, self.weight) + self.bias, axis=-1)
        first, second = np.indices((count, count))
        scores = {
            naming: float(logs[first, second, np.take(naming, first) * kinds + np.take(naming, second)].sum()) / count
            for naming in permutations(range(kinds), count)
        }
        return dict(sorted(scores.items(), key=lambda item: -item[1]))


@cache
def shipped_identifier() -> Identifier:
    """The model that comes with the package."""
    return Identifier.load(WEIGHTS)
