"""Augmentations that imitate scanners and preprocessing, computed on the image's own device.

`image` is a z-scored (4, X, Y, Z) tensor whose background is zero, and stays zero.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, RandomizableTransform
from monai.utils import convert_to_tensor
from torch import Tensor
from torch.nn import functional as F

_BRAIN_MEAN = 3.0
"""A typical brain's mean intensity, in its standard deviations: where zero signal lies after z-scoring."""


def smooth_field(random: np.random.RandomState, like: Tensor, channels: int, spacing: int) -> Tensor:
    """Standard normal values about `spacing` voxels apart, interpolated to the grid of (C, X, Y, Z) `like`."""
    knots = random.standard_normal((1, channels, *(size // spacing + 2 for size in like.shape[1:])))
    return F.interpolate(like.new_tensor(knots), like.shape[1:], mode="trilinear", align_corners=True)[0]


class _ImageTransform(RandomizableTransform):
    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        self.randomize(None)
        return {**data, "image": self.change(convert_to_tensor(data["image"]))} if self._do_transform else data

    @abstractmethod
    def change(self, image: Tensor) -> Tensor:
        """The augmented image, as a new tensor."""


class RandNoised(_ImageTransform):
    """Add Gaussian noise of a random size up to `std`."""

    def __init__(self, *, prob: float, std: float) -> None:
        super().__init__(prob)
        self.std = std

    def change(self, image: Tensor) -> Tensor:
        generator = torch.Generator(image.device).manual_seed(int(self.R.randint(2**31)))
        noise = torch.empty_like(image).normal_(0, self.R.uniform(0, self.std), generator=generator)
        return image.addcmul(noise, image != 0)


class RandCoilBiasd(_ImageTransform):
    """Multiply each sequence's signal by its own smooth field, whose logarithm varies by about `std`."""

    def __init__(self, *, prob: float, std: float = 0.1) -> None:
        super().__init__(prob)
        self.std = std

    def change(self, image: Tensor) -> Tensor:
        gain = (smooth_field(self.R, image, len(image), 64) * self.std).exp()
        return ((image + _BRAIN_MEAN) * gain - _BRAIN_MEAN) * (image != 0)


class RandThickSlicesd(_ImageTransform):
    """Average about half of the sequences over slices of 2 to `max_mm`, each along a random axis."""

    def __init__(self, *, prob: float, max_mm: float = 6.0) -> None:
        super().__init__(prob)
        self.max_mm = max_mm

    def change(self, image: Tensor) -> Tensor:
        out = image.clone()
        for sequence in out:
            if self.R.rand() < 0.5:
                size, axis = list(sequence.shape), self.R.randint(3)
                size[axis] = max(1, round(size[axis] / self.R.uniform(2, self.max_mm)))
                thick = F.interpolate(sequence[None, None], size, mode="area")
                sequence.copy_(F.interpolate(thick, sequence.shape, mode="trilinear")[0, 0] * (sequence != 0))
        return out


class RandMisalignd(_ImageTransform):
    """Shift one sequence other than the T1c by up to `max_mm` along each axis."""

    def __init__(self, *, prob: float, max_mm: int = 1) -> None:
        super().__init__(prob)
        self.max_mm = max_mm

    def change(self, image: Tensor) -> Tensor:
        out, moved = image.clone(), self.R.randint(1, len(image))
        shifts = self.R.randint(-self.max_mm, self.max_mm + 1, 3).tolist()
        out[moved] = F.pad(image[moved], [side * shift for shift in shifts for side in (1, -1)]) * (image[moved] != 0)
        return out


class RandBrainRimd(_ImageTransform):
    """Imitate a poor brain mask: leave patches of bright or dark tissue around the brain, or shave some off."""

    def __init__(self, *, prob: float) -> None:
        super().__init__(prob)

    def change(self, image: Tensor) -> Tensor:
        brain = (image != 0).any(0, keepdim=True)
        nearness = F.interpolate(
            F.avg_pool3d(brain[None].float(), 6, ceil_mode=True), brain.shape[1:], mode="trilinear"
        )
        kept = nearness[0] > (0.35 + 0.2 * smooth_field(self.R, image, 1, 24)).clamp(0.05, 0.7)
        tissue = 1.5 * smooth_field(self.R, image, len(image), 6)
        return torch.where(brain, image, tissue) * kept


class RandDropSequencesd(_ImageTransform):
    """Zero some sequences, as a study that lacks them has them: mostly one, and never all.

    Args:
        odds: each sequence's relative chance to go. The FLAIR's is highest, as it is the hardest to do without.
    """

    def __init__(self, *, prob: float, odds: Sequence[float] = (1, 1, 1, 4)) -> None:
        super().__init__(prob)
        self.chances = np.divide(odds, sum(odds))

    def change(self, image: Tensor) -> Tensor:
        out = image.clone()
        count = min(self.R.geometric(0.8), len(image) - 1)
        for index in self.R.choice(len(image), count, replace=False, p=self.chances):
            out[index] = 0
        return out


class WithinBraind(Compose):
    """Run intensity `transforms` that know no background, such as MONAI's, and keep the background zero."""

    def __call__(self, data: dict[str, Any], *args: Any, **kwargs: Any) -> dict[str, Any]:  # type: ignore[override]
        brain = data["image"] != 0
        out = super().__call__(data)
        return {**out, "image": convert_to_tensor(out["image"]) * brain}
