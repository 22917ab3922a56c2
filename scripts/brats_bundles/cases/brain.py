"""A study's brain: cut out of its files, and brought to the 1 mm grid that the networks know."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from torch.nn import functional as F

from brats_bundles.brats import SEQUENCES, Convention, decode_labels
from brats_bundles.cases.background import bounding_box, cut_out, trim_blurred_rim
from brats_bundles.cases.nifti import Grid
from brats_bundles.cases.resampling import resample_brain, resample_classes
from brats_bundles.cases.volumes import MAX_VOXELS, read_volume
from brats_bundles.errors import StudyError

Scans = dict[str, tuple[np.ndarray, Grid]]
"""For each sequence that a study has, in the order of `SEQUENCES`: its (X, Y, Z) values in LPS, and their grid."""


class Apart(StudyError):
    """By their headers, a study's sequences lie in different places."""


@dataclass(frozen=True)
class Placement:
    """Where the networks' view lies on the study's own grid: the brain's box, and the brain's mask inside it.

    `other_grids` are those of sequences that are stored on another. If the study was registered, `motions` has for
    each of them the 4×4 matrix, in mm, that aligned it.
    """

    grid: Grid
    box: tuple[slice, ...]
    mask: np.ndarray
    other_grids: tuple[Grid, ...] = ()
    motions: tuple[np.ndarray, ...] = ()

    @property
    def view_shape(self) -> tuple[int, ...]:
        """The size of the box at 1 mm."""
        if np.allclose(self.grid.spacing, 1, atol=0.02):
            return self.mask.shape
        return tuple(max(1, round(extent)) for extent in self.grid.spacing * self.mask.shape)

    def check_size(self) -> None:
        """Refuse a view that is past the limit."""
        if np.prod(self.view_shape, dtype=float) > MAX_VOXELS:
            raise StudyError(f"its header gives {self.grid}, which at 1 mm is past the limit of {MAX_VOXELS:,} voxels")

    def affine(self, shape: Sequence[int]) -> np.ndarray:
        """From the indices of `shape` voxels that fill the box, to mm."""
        size = np.divide(self.mask.shape, shape)
        corner = [span.start for span in self.box] + (size - 1) / 2
        return self.grid.affine @ nib.affines.from_matvec(np.diag(size), corner)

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


def read_scans(files: Sequence[str], channels: Sequence[str] = SEQUENCES) -> Scans:
    """`channels` names each of `files`, or each volume of the only one. A path of "" is a missing sequence."""
    if len(files) == 1 < len(channels):
        values, grid = read_volume(files[0], len(channels))
        return {name: (values[..., channels.index(name)], grid) for name in SEQUENCES if name in channels}
    paths = {name: path for name in SEQUENCES if name in channels and (path := files[channels.index(name)])}
    with ThreadPoolExecutor(min(len(paths), torch.get_num_threads())) as pool:
        volumes = zip(paths, pool.map(read_volume, paths.values()), strict=True)
        return {name: (values[..., 0], grid) for name, (values, grid) in volumes}


def read_brain(files: Sequence[str], channels: Sequence[str] = SEQUENCES) -> tuple[np.ndarray, Placement]:
    """`cut_brain` of a prepared study's files."""
    return cut_brain(read_scans(files, channels))


def cut_brain(scans: Scans) -> tuple[np.ndarray, Placement]:
    """A (4, X, Y, Z) float32 view of T1c, T1, T2 and FLAIR that is zero outside the brain, and its placement.

    A missing sequence is zero throughout. The placement is on the grid of the first sequence that is there.
    """
    (brain, placement), *others = _cut_parts(scans)
    if others:
        brain, placement = _widen(brain, placement, [other for _, other in others])
    placement.check_size()
    view = placement.affine(placement.view_shape), placement.view_shape

    def to_view(values: np.ndarray, own: Placement) -> np.ndarray:
        trim_blurred_rim(values)
        return resample_brain(values, own.affine(own.mask.shape), *view)

    if placement.view_shape != placement.mask.shape:
        brain = to_view(brain, placement)
    for values, other in others:  # Straight to the view: a thick-sliced T1c must not blur the others.
        brain += to_view(values, other)
    return brain, placement


def read_classes(
    path: str | Path,
    grid: Grid,
    named: Convention | None,
    forced: Convention | None,
    other_grids: Sequence[Grid] = (),
    motions: Sequence[np.ndarray] = (),
) -> tuple[np.ndarray, Convention]:
    """A label file as classes on `grid`, and its convention. It may be stored on one of a placement's `other_grids`."""
    name = Path(path).name
    values, own_grid = read_volume(path)
    if not any(own_grid.matches(candidate) for candidate in (grid, *other_grids)):
        raise StudyError(f"{name} has {own_grid}, but the scans have {grid}; save it on the grid of one of them")
    try:
        classes, convention = decode_labels(values[..., 0], named, forced)
    except StudyError as error:
        raise StudyError(f"{name}: {error}") from None
    if not own_grid.matches(grid):
        moves = (motion for other, motion in zip(other_grids, motions, strict=False) if own_grid.matches(other))
        classes = resample_classes(classes, next(moves, np.eye(4)) @ own_grid.affine, grid.affine, grid.shape)
    return classes, convention


def _cut_parts(scans: Scans) -> list[tuple[np.ndarray, Placement]]:
    """For each grid that the study uses, the brain in the sequences that are stored on it."""
    read = dict(scans)
    parts = []
    while read:
        _, grid = next(iter(read.values()))
        names = [name for name, (_, own) in read.items() if own.matches(grid)]
        if cut := cut_out([read.pop(name)[0] if name in names else None for name in SEQUENCES]):
            parts.append((cut[0], Placement(grid, *cut[1:])))
    if not parts:
        raise StudyError("all its scans are blank; export them again")
    return parts


def _widen(brain: np.ndarray, placement: Placement, others: Sequence[Placement]) -> tuple[np.ndarray, Placement]:
    """The same brain in a box, and with a mask, that also cover what other grids show."""
    grid = placement.grid
    whole = placement.paste(placement.mask).view(bool)
    for other in others:
        covered = resample_classes(other.mask.view(np.uint8), other.affine(other.mask.shape), grid.affine, grid.shape)
        volumes = (np.count_nonzero(part.mask) * part.grid.voxel_ml for part in (placement, other))
        if np.count_nonzero(covered[placement.box] & placement.mask) * grid.voxel_ml < 0.5 * min(volumes):
            raise Apart(f"its sequences on {other.grid} lie apart from those on {grid}")
        whole |= covered.view(bool)
    box = bounding_box(whole)
    margins = [(old.start - new.start, new.stop - old.stop) for old, new in zip(placement.box, box, strict=True)]
    wider = Placement(grid, box, np.ascontiguousarray(whole[box]), tuple(other.grid for other in others))
    return np.pad(brain, [(0, 0), *margins]), wider
