"""Intensity normalisation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from monai.transforms import Transform

from brats_bundles.brats import SEQUENCES
from brats_bundles.errors import StudyError


class NormalizeBraind(Transform):
    """Z-score the non-zero voxels of each sequence in `image`. The background stays zero, as does a missing sequence.

    Args:
        clip_percentiles: clip to these percentiles of the non-zero voxels first.
    """

    def __init__(self, *, clip_percentiles: Sequence[float] | None = None) -> None:
        self.clip_percentiles = clip_percentiles

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        image = np.zeros(data["image"].shape, np.float32)
        for name, source, target in zip(SEQUENCES, data["image"], image, strict=True):
            inside = source != 0
            values = source[inside]
            if name in data.get("missing", ()):
                continue
            if self.clip_percentiles and values.size:
                values.clip(*np.percentile(values, self.clip_percentiles).astype(values.dtype), out=values)
            if not values.size or values.min() == values.max():
                raise StudyError(f"its {name} has one value throughout the brain")
            values -= values.mean()
            target[inside] = values / values.std()
        return {**data, "image": image}


class StackViewsd(Transform):
    """Run each of `transforms` on the same study, and stack their `image`s: four channels for each of an `Ensemble`."""

    def __init__(self, transforms: Sequence[Callable[[dict[str, Any]], dict[str, Any]]]) -> None:
        self.transforms = transforms

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "image": np.concatenate([transform(data)["image"] for transform in self.transforms])}
