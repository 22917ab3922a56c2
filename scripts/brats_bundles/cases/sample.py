"""A brain thinned out to a lattice, on which every check of its content takes milliseconds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from brats_bundles.brats import SEQUENCES

LEVELS = 12

_POINTS = 125_000
"""In the brain's box: every third voxel of an adult's at 1 mm."""
_FEWEST_POINTS = 2000


def lattice_step(shape: tuple[int, ...]) -> int:
    """The step that thins a box of this size to the lattice."""
    return max(1, round((np.prod(shape, dtype=float) / _POINTS) ** (1 / 3)))


@dataclass(frozen=True)
class Sample:
    """The sequences that are not blank, at points `step` mm apart.

    `values` is (N, X, Y, Z), scaled so that each sequence's 1st and 99th percentiles are 0 and 1, and 0 where `inside`
    is false. `channels` gives their places in the brain.
    """

    channels: list[int]
    values: np.ndarray
    inside: np.ndarray
    step: int

    @classmethod
    def of(cls, brain: np.ndarray, voxel_mm: int = 1) -> "Sample":
        """From (C, X, Y, Z) values that are zero outside the brain."""
        step = lattice_step(brain.shape[1:])
        lattice = brain[:, ::step, ::step, ::step].copy()
        channels = [index for index, volume in enumerate(lattice) if volume.any()]
        values = lattice[channels]
        inside = values != 0
        for volume, where in zip(values, inside, strict=True):
            voxels = volume[where]
            low, high = np.percentile(voxels, [1, 99])
            volume[where] = (voxels - low) / (high - low or 1)
        return cls(channels, values, inside, step * voxel_mm)

    @property
    def is_complete(self) -> bool:
        """Whether all four sequences are there."""
        return len(self.channels) == len(SEQUENCES)

    @cached_property
    def core(self) -> np.ndarray:
        """Where all sequences have tissue, without the rim, which skull stripping leaves in many ways."""
        return np.all(self.levels, axis=0)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """Each volume's grey levels, from 1 to `LEVELS`, with 0 on its rim and outside it."""
        return [
            (np.clip(volume * LEVELS, 0, LEVELS - 1).astype(np.uint8) + 1) * ndimage.binary_erosion(inside)
            for volume, inside in zip(self.values, self.inside, strict=True)
        ]

    @cached_property
    def shows_anatomy(self) -> bool:
        """Whether there is anything to judge: enough points, and a sequence whose neighbouring points are related."""
        if np.count_nonzero(self.core) < _FEWEST_POINTS:
            return False
        pairs = ((volume[self.core], volume[1:][self.core[:-1]]) for volume in self.values)
        return any(np.var(here - beside) < 1.7 * np.var(here) for here, beside in pairs)
