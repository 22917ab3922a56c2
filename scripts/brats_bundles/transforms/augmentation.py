"""Training transforms that move or recode `image` and `label` together."""

from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, RandomizableTransform, Transform, create_rotate
from monai.utils import convert_to_tensor
from torch.nn import functional as F

from brats_bundles.brats import CLASS_COUNT, REGION_CHANNELS, SEQUENCES, region_mask
from brats_bundles.transforms.acquisition import smooth_field

_NORMAL_TISSUE = 0.3
"""The z-score under which a voxel is not bright."""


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


class RandWarpd(RandomizableTransform):
    """Rotate, scale and bend the tensors `image` and `label` in one resampling, on their own device.

    Args:
        degrees: the largest rotation about each axis.
        scale: the largest factor, up or down.
        elastic_mm: the largest standard deviation of the smooth displacement.
    """

    def __init__(self, *, prob: float, degrees: float = 25.0, scale: float = 1.25, elastic_mm: float = 2.0) -> None:
        super().__init__(prob)
        self.degrees = degrees
        self.scale = scale
        self.elastic_mm = elastic_mm

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        self.randomize(None)
        if not self._do_transform:
            return data
        image, label = (convert_to_tensor(data[key]) for key in ("image", "label"))
        rotation = create_rotate(3, np.radians(self.R.uniform(-self.degrees, self.degrees, 3)).tolist())[:3]
        theta = image.new_tensor(rotation * self.scale ** self.R.uniform(-1, 1))
        grid = F.affine_grid(theta[None], [1, *image.shape], align_corners=False)
        bend = smooth_field(self.R, image, 3, 24) * (self.R.uniform(0, self.elastic_mm) * 2 / image.shape[-1])
        grid += bend.permute(1, 2, 3, 0)
        # Classes are interpolated as shares: nearest neighbours would leave their borders jagged.
        shares = torch.cat([label == value for value in range(1, CLASS_COUNT)])
        brain = (image != 0).any(0, keepdim=True)
        warped = F.grid_sample(torch.cat([image, brain, shares])[None], grid, align_corners=False)[0]
        image, brain, shares = warped.split([len(image), 1, len(shares)])
        classes = torch.cat([1 - shares.sum(0, keepdim=True), shares]).max(0, keepdim=True).indices
        return {**data, "image": image * (brain > 0.5), "label": classes.to(label.dtype)}


class RandFadeTumourd(RandomizableTransform):
    """Make the tumour fainter in the T2 and the FLAIR, by taking up to `most` of its brightness above normal tissue.

    The fading reaches past the label and spares normal intensities, so that it draws no edge along the label.
    """

    def __init__(self, *, prob: float, most: float = 0.6) -> None:
        super().__init__(prob)
        self.most = most

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        self.randomize(None)
        if not self._do_transform:
            return data
        image, label = (convert_to_tensor(data[key]) for key in ("image", "label"))
        blocks = F.max_pool3d((label > 0)[None].float(), 8, ceil_mode=True)
        near = (2 * F.interpolate(blocks, label.shape[1:], mode="trilinear")[0]).clamp(max=1)
        shares = image.new_tensor([self.R.uniform(0, self.most) * (name in ("T2", "FLAIR")) for name in SEQUENCES])
        return {**data, "image": image - shares.view(-1, 1, 1, 1) * near * (image - _NORMAL_TISSUE).relu()}


class LabelsToRegionsd(Transform):
    """The tensor `label`, (1, X, Y, Z) classes, to (3, X, Y, Z) float masks of TC, WT and ET."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "label": torch.cat([region_mask(data["label"], name) for name in REGION_CHANNELS]).float()}
