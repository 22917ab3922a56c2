"""A study's brain: cut out of its files, checked, and brought to the 1 mm grid that the networks know."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from brats_bundles.brats import SEQUENCES, SUFFIXES, Convention, decode_labels
from brats_bundles.cases.nifti import MAX_VOXELS, Grid, read_volume
from brats_bundles.errors import StudyError

_ADD_OR_ALLOW = "supply the scan, or pass --allow_missing to do without it"
_LARGEST_BRAIN_ML = 2200
_DARK_SHARE = 0.03
"""Of voxels that are dark in all four sequences. Bone and air are; hardly any brain tissue is."""


@dataclass(frozen=True)
class Placement:
    """Where the networks' view lies on the study's own grid: the brain's box, and the brain's mask inside it."""

    grid: Grid
    box: tuple[slice, ...]
    mask: np.ndarray

    @property
    def view_shape(self) -> tuple[int, ...]:
        """The size of the box at 1 mm."""
        if np.allclose(self.grid.spacing, 1, atol=0.02):
            return self.mask.shape
        return tuple(max(1, round(extent)) for extent in self.grid.spacing * self.mask.shape)

    def paste(self, classes: np.ndarray) -> np.ndarray:
        """Classes in the box, onto the whole grid. Nothing outside the brain is tumour."""
        whole = np.zeros(self.grid.shape, np.uint8, order="F")
        whole[self.box] = classes * self.mask
        return whole


def resize(values: np.ndarray, shape: Sequence[int], mode: str = "trilinear") -> np.ndarray:
    """(C, X, Y, Z) values over the same extent, in `shape` voxels."""
    if values.shape[1:] == tuple(shape):
        return values
    return F.interpolate(torch.from_numpy(np.ascontiguousarray(values))[None], tuple(shape), mode=mode)[0].numpy()


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty."""
    plane = np.asarray(mask.any(axis=2))
    spans = (np.flatnonzero(line) for line in (plane.any(axis=1), plane.any(axis=0), mask.any(axis=(0, 1))))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def read_brain(
    image: str | Path | Sequence[str | Path], *, allow_missing: bool = False
) -> tuple[np.ndarray, Placement]:
    """Four files, or one 4D file, as a (4, X, Y, Z) float32 view that is zero outside the brain.

    With `allow_missing`, a sequence that is blank, or whose path is "", is zero throughout.
    """
    if not isinstance(image, str | Path) and not all(image) and not allow_missing:
        missing = [name for name, path in zip(SEQUENCES, image, strict=True) if not path]
        endings = "; ".join(f"{name} ends in {' or '.join(SUFFIXES[name][:2])}" for name in missing)
        raise StudyError(f"missing {', '.join(missing)} (the name of {endings}); {_ADD_OR_ALLOW}")
    volumes, grid = _read_sequences(image)
    backgrounds = [_background(volume) for volume in volumes]
    mask = np.zeros_like(volumes[0], dtype=bool)
    for name, volume, background in zip(SEQUENCES, volumes, backgrounds, strict=True):
        inside = volume != background
        if volume.dtype.kind == "f":
            inside &= np.isfinite(volume)
        if not inside.any() and not allow_missing:
            raise StudyError(f"its {name} is blank; {_ADD_OR_ALLOW}")
        mask |= inside
    if not mask.any():
        raise StudyError("all its scans are blank")
    box = bounding_box(mask)
    placement = Placement(grid, box, np.ascontiguousarray(mask[box]))
    if np.prod(placement.view_shape, dtype=float) > MAX_VOXELS:
        raise StudyError(f"its header gives {grid}, which at 1 mm is past the limit of {MAX_VOXELS:,} voxels")
    brain = np.empty((len(volumes), *placement.mask.shape), np.float32)
    for target, volume, background in zip(brain, volumes, backgrounds, strict=True):
        target[:] = volume[box]
        if background:
            target[volume[box] == background] = 0
        if volume.dtype.kind == "f":
            target[~np.isfinite(target)] = 0
    _check(brain, placement)
    return _to_view(brain, placement), placement


def read_classes(
    path: str | Path, grid: Grid, named: Convention, forced: Convention | None
) -> tuple[np.ndarray, Convention]:
    """A label file as classes on `grid`, and its convention."""
    name = Path(path).name
    values, own_grid = read_volume(path)
    if not own_grid.matches(grid):
        raise StudyError(f"{name} has {own_grid}, but the scans have {grid}")
    try:
        return decode_labels(values[..., 0], named, forced)
    except StudyError as error:
        raise StudyError(f"{name}: {error}") from None


def _read_sequences(image: str | Path | Sequence[str | Path]) -> tuple[list[np.ndarray], Grid]:
    if isinstance(image, str | Path):
        values, grid = read_volume(image, len(SEQUENCES))
        return list(np.moveaxis(values, -1, 0)), grid
    paths = {name: path for name, path in zip(SEQUENCES, image, strict=True) if path}
    with ThreadPoolExecutor(min(len(paths), torch.get_num_threads())) as pool:
        read = dict(zip(paths, pool.map(read_volume, paths.values()), strict=True))
    first, (_, shared) = next(iter(read.items()))
    for name, (_, grid) in read.items():
        if not grid.matches(shared):
            raise StudyError(f"its {name} has {grid}, but its {first} has {shared}; co-register the sequences first")
    blank = np.zeros(shared.shape, np.uint8, order="F")
    return [read[name][0][..., 0] if name in read else blank for name in SEQUENCES], shared


def _background(volume: np.ndarray) -> float:
    """The value around the brain: zero, unless rescaling or a scaled integer type has moved it."""
    values, counts = np.unique(volume[np.ix_(*[[0, -1]] * 3)], return_counts=True)
    return values[counts.argmax()] if counts.max() > 4 and np.isfinite(values[counts.argmax()]) else 0


def _check(brain: np.ndarray, placement: Placement) -> None:
    sample = brain[:, ::3, ::3, ::3][:, placement.mask[::3, ::3, ::3]]
    for first, second in combinations(np.flatnonzero(sample.any(axis=1)), 2):
        if np.array_equal(sample[first], sample[second]) and np.array_equal(brain[first], brain[second]):
            raise StudyError(f"its {SEQUENCES[first]} and {SEQUENCES[second]} are the same image")
    volume_ml = np.count_nonzero(placement.mask) * placement.grid.voxel_ml
    if volume_ml > _LARGEST_BRAIN_ML and sample.size:
        sample = sample[sample.any(axis=1)]
        low, high = np.percentile(sample, [0.5, 99], axis=1, keepdims=True)
        if (sample < low + 0.15 * (high - low)).all(axis=0).mean() > _DARK_SHARE:
            raise StudyError(
                f"its scans cover {volume_ml:.0f} mL, with bone or air; strip the skull and set all else to zero"
            )


def _to_view(brain: np.ndarray, placement: Placement) -> np.ndarray:
    if placement.view_shape == placement.mask.shape:
        return brain
    # Dividing by the resized mask keeps the background from darkening the brain's edge.
    cover = resize(placement.mask[None].astype(np.float32), placement.view_shape)
    return resize(brain, placement.view_shape) * ((cover >= 0.5) / np.maximum(cover, 0.5))
