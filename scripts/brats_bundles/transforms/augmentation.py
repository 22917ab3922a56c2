"""Training transforms that MONAI lacks, or computes on the CPU alone."""

from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, RandomizableTransform, Transform

from brats_bundles.brats import REGION_CHANNELS, region_mask


class RandPatchd(Randomizable, Transform):
    """Cut a random cube from the arrays `image` and `label`, padding with zeros where the brain is smaller.

    Args:
        tumour_share: the share of patches with a random tumour voxel in their central half.
    """

    def __init__(self, size: int, *, tumour_share: float = 0.0) -> None:
        self.size = size
        self.tumour_share = tumour_share

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        shape = data["label"].shape[1:]
        slack = np.maximum(np.subtract(shape, self.size), 0)
        start = self.R.randint(slack + 1)
        if self.R.rand() < self.tumour_share and len(tumour := np.flatnonzero(data["label"] > 0)):
            voxel = np.array(np.unravel_index(self.R.choice(tumour), shape))
            start = np.clip(voxel - self.R.randint(self.size // 4, 3 * self.size // 4 + 1, 3), 0, slack)
        window = (slice(None), *(slice(first, first + self.size) for first in start))
        padding = [(0, 0), *((0, max(0, self.size - length)) for length in shape)]
        patches = {key: data[key][window] for key in ("image", "label")}
        return {key: np.pad(patch, padding) for key, patch in patches.items()} if np.any(padding) else patches


class RandNoised(RandomizableTransform):
    """Add Gaussian noise to the brain in `image`, drawn on the image's own device, of a random size up to `std`."""

    def __init__(self, *, prob: float, std: float) -> None:
        super().__init__(prob)
        self.std = std

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        self.randomize(None)
        if not self._do_transform:
            return data
        image = data["image"]
        generator = torch.Generator(image.device).manual_seed(int(self.R.randint(2**31)))
        noise = torch.empty_like(image).normal_(0, self.R.uniform(0, self.std), generator=generator)
        return {**data, "image": image.addcmul(noise, image != 0)}


class LabelsToRegionsd(Transform):
    """The tensor `label`, (1, X, Y, Z) classes, to (3, X, Y, Z) float masks of TC, WT and ET."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "label": torch.cat([region_mask(data["label"], name) for name in REGION_CHANNELS]).float()}
