"""Cutting a skull-stripped brain out of whatever surrounds it: zero, NaN, another value, or an interpolation's haze."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_HAZE = 0.01
"""The brightness of a volume's outermost voxels, against its 99th percentile. BraTS's softest edges have 0.03."""
_IN_PLANE = ndimage.generate_binary_structure(2, 1)[..., None]
"""Holes are filled slice by slice, since ventricles and bone are open below."""


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty."""
    plane = np.asarray(mask.any(axis=2))
    spans = (np.flatnonzero(line) for line in (plane.any(axis=1), plane.any(axis=0), mask.any(axis=(0, 1))))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def cut_out(volumes: Sequence[np.ndarray | None]) -> tuple[np.ndarray, tuple[slice, ...], np.ndarray] | None:
    """The brain in volumes of one grid: (C, X, Y, Z) float32 that is zero outside it, its box, and its mask there.

    A volume that is None stays zero. Returns None if all are blank.
    """
    present = {index: (volume, _background(volume)) for index, volume in enumerate(volumes) if volume is not None}
    mask = np.zeros_like(next(iter(present.values()))[0], dtype=bool)
    hazy = []
    for index, (volume, background) in present.items():
        if level := _level_under_haze(volume, background):
            hazy.append(index)
            mask |= volume > background + 0.4 * level
        else:
            mask |= (volume != background) & np.isfinite(volume) if volume.dtype.kind == "f" else volume != background
    if not mask.any():
        return None
    box = bounding_box(mask)
    mask = ndimage.binary_fill_holes(mask[box], _IN_PLANE) if hazy else np.ascontiguousarray(mask[box])
    brain = np.zeros((len(volumes), *mask.shape), np.float32)
    for index, (volume, background) in present.items():
        target = brain[index]
        target[:] = volume[box]
        if background:
            target[volume[box] == background] = 0
        if volume.dtype.kind == "f":
            target[~np.isfinite(target)] = 0
        if index in hazy:
            target *= mask
    return brain, box, mask


def _background(volume: np.ndarray) -> float:
    """The value around the brain: zero, unless rescaling or a scaled integer type has moved it."""
    values, counts = np.unique(volume[np.ix_(*[[0, -1]] * 3)], return_counts=True)
    return values[counts.argmax()] if counts.max() > 4 and np.isfinite(values[counts.argmax()]) else 0


def _level_under_haze(volume: np.ndarray, background: float) -> float | None:
    """The tissue's brightness, if the brain fades out into tiny values, as spline resampling leaves it."""
    lines = np.nan_to_num(np.abs(volume[:, ::6, ::6] - np.float64(background)), posinf=0)
    inside = lines != 0
    if not inside.any():
        return None
    outermost = np.take_along_axis(lines, inside.argmax(axis=0)[None], 0)[0][inside.any(axis=0)]
    bright = np.percentile(lines[inside], 99)
    return float(np.median(lines[lines > 0.1 * bright])) if np.median(outermost) < _HAZE * bright else None


def trim_blurred_rim(brain: np.ndarray) -> None:
    """Zero the rim of (C, X, Y, Z) scans where an earlier resampling has left it more background than tissue.

    Those dark voxels would widen each sequence's spread by a sixth, and so change its normalisation.
    """
    inside = (brain != 0).any(axis=0)
    inner = ndimage.binary_erosion(inside)
    rim = inside & ~inner
    weight = ndimage.uniform_filter(inner.astype(np.float32), 5)[rim]
    share = np.zeros(len(weight), np.float32)
    for volume in brain:
        if np.count_nonzero(volume < 0) > 0.1 * np.count_nonzero(volume):
            return  # Zero is then no darker than tissue.
        around = ndimage.uniform_filter(volume * inner, 5)[rim]
        share = np.maximum(share, volume[rim] * weight / np.where(around > 0, around, np.inf))
    if np.count_nonzero(share < 0.3) > 0.15 * len(share):
        rim[rim] = share < 0.5
        brain[:, rim] = 0
