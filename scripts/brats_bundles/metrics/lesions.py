"""The lesion-wise scores of BraTS 2023, by its rules for gliomas."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from brats_bundles.metrics.overlap import dice, share
from brats_bundles.metrics.surfaces import hausdorff

MISSED_LESION_HD95 = 374.0
_IGNORED_MM3 = 50
_DILATIONS = 3
_CONNECTED = np.ones((3, 3, 3))


def lesion_scores(pred: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> tuple[float, float]:
    """Dice and HD95 of two boolean masks, averaged over the true lesions and the false positives.

    True parts whose dilations touch are one lesion, and it is matched with every predicted part that its dilation
    meets. A lesion of 50 mm³ or less counts neither way. A miss or a false positive scores 0 and 374 mm.
    """
    parts, part_count = ndimage.label(pred, _CONNECTED)
    zones = ndimage.label(_dilate(truth), _CONNECTED)[0]
    part_boxes = ndimage.find_objects(parts)
    unmatched = set(range(1, part_count + 1))
    scores = []
    for number, box in enumerate(ndimage.find_objects(zones), 1):
        zone = zones[box] == number
        matched = np.flatnonzero(np.bincount(parts[box][zone])[1:]) + 1
        unmatched.difference_update(matched.tolist())
        if np.count_nonzero(zone & truth[box]) * np.prod(spacing) <= _IGNORED_MM3:
            continue
        if not len(matched):
            scores.append((0.0, MISSED_LESION_HD95))
            continue
        axes = zip(box, *(part_boxes[part - 1] for part in matched), strict=True)
        both = tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in axes)
        ours, theirs = np.isin(np.arange(part_count + 1), matched)[parts[both]], (zones[both] == number) & truth[both]
        scores.append((dice(ours, theirs), hausdorff(ours, theirs, spacing)[0]))
    scores += [(0.0, MISSED_LESION_HD95)] * len(unmatched)
    return share(sum(d for d, _ in scores), len(scores), 1.0), share(sum(h for _, h in scores), len(scores), 0.0)


def _dilate(mask: np.ndarray) -> np.ndarray:
    return ndimage.binary_dilation(mask, ndimage.generate_binary_structure(3, 2), _DILATIONS)
