"""Hausdorff distances between surfaces, as DeepMind's `surface-distance` defines them and with its table of areas.

That package takes a distance transform of the whole box. Here only the surface elements are visited.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree
from surface_distance.lookup_tables import create_table_neighbour_code_to_surface_area

_REACH = 2
"""Neighbours this near, in voxels, are looked up directly. Most elements of a good mask have their match there."""

_area_table = lru_cache(16)(create_table_neighbour_code_to_surface_area)


def hausdorff(first: np.ndarray, second: np.ndarray, spacing: Sequence[float]) -> tuple[float, float]:
    """HD95 and the full distance of two boolean masks, in mm. Neither may be empty.

    Each is the larger of the two directions. The percentile is weighted by area.
    """
    sizes = tuple(map(float, spacing))
    codes = [_cube_codes(mask) for mask in (first, second)]
    borders = [(code != 0) & (code != 255) for code in codes]
    elements = [np.flatnonzero(border) for border in borders]
    robust = full = 0.0
    for source, target in ((0, 1), (1, 0)):
        distances = _nearest(elements[source], elements[target], borders[target], np.array(sizes))
        order = distances.argsort()
        areas = _area_table(sizes)[codes[source].ravel()[elements[source][order]]]
        rank = min(int(np.searchsorted(areas.cumsum() / areas.sum(), 0.95)), len(order) - 1)
        robust, full = max(robust, distances[order[rank]]), max(full, distances[order[-1]])
    return float(robust), float(full)


def _cube_codes(mask: np.ndarray) -> np.ndarray:
    """For each voxel corner, a bit for each of its eight voxels. A margin of `_REACH` zeros surrounds them."""
    codes = np.pad(np.ascontiguousarray(mask), _REACH + 1).view(np.uint8)
    codes = codes[:-1] * np.uint8(16) + codes[1:]
    codes = codes[:, :-1] * np.uint8(4) + codes[:, 1:]
    return codes[:, :, :-1] * np.uint8(2) + codes[:, :, 1:]


def _nearest(sources: np.ndarray, targets: np.ndarray, is_target: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """From each flat index in `sources`, the distance to the nearest in `targets`."""
    offsets = np.array(list(np.ndindex((2 * _REACH + 1,) * 3))) - _REACH
    lengths = np.linalg.norm(offsets * spacing, axis=1)
    distances, left = np.empty(len(sources)), np.arange(len(sources))
    for length in np.unique(lengths[lengths <= _REACH * spacing.min()]):
        steps = offsets[lengths == length] @ is_target.strides
        found = is_target.ravel()[sources[left] + steps[:, None]].any(0)
        distances[left[found]], left = length, left[~found]
    if len(left):
        starts, ends = (np.stack(np.unravel_index(i, is_target.shape), 1) * spacing for i in (sources[left], targets))
        distances[left] = KDTree(ends, leafsize=32, balanced_tree=False).query(starts)[0]
    return distances
