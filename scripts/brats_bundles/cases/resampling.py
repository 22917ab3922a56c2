"""Moving volumes between grids. Each grid is an affine from its indices to mm."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage


def resample_classes(values: np.ndarray, source: np.ndarray, target: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The nearest voxel of `values` for each of the target's `shape` voxels; zero beyond the source."""
    matrix = np.linalg.inv(source) @ target
    return ndimage.affine_transform(values, matrix, output_shape=shape, order=0, mode="grid-constant")


def resample_brain(brain: np.ndarray, source: np.ndarray, target: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(C, X, Y, Z) scans that are zero outside the brain, and stay so, at the target's `shape` voxels."""
    matrix = np.linalg.inv(source) @ target
    cover = _interpolate((brain != 0).any(axis=0).astype(np.float32), matrix, shape)
    # Dividing by the resampled mask keeps the background from darkening the brain's edge.
    weights = (cover >= 0.5) / np.maximum(cover, 0.5)
    result = np.zeros((len(brain), *shape), np.float32)
    for volume, resampled in zip(brain, result, strict=True):
        if volume.any():
            resampled[:] = _interpolate(volume, matrix, shape) * weights
    return result


def _interpolate(volume: np.ndarray, matrix: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Cubic, which keeps thin enhancing rims sharp; linear along an axis that is thinned out by half or more."""
    from scipy.interpolate import make_interp_spline

    steps = matrix.diagonal()[:3]
    if not np.allclose(matrix[:3, :3], np.diag(steps), atol=1e-5):
        return ndimage.affine_transform(volume, matrix, output_shape=shape, order=3, mode="grid-constant")
    for axis in np.argsort(-steps):  # Parallel grids go axis by axis, in a fraction of the time.
        size = volume.shape[axis]
        at = matrix[axis, 3] + steps[axis] * np.arange(shape[axis])
        degree = min(size - 1, 1 if steps[axis] > 1.9 else 3)
        spline = make_interp_spline(np.arange(size), volume, degree, axis=axis, check_finite=False)
        volume = spline(at.clip(0, size - 1)).astype(np.float32)
        np.moveaxis(volume, axis, 0)[(at < -0.5) | (at > size - 0.5)] = 0
    return volume
