"""Scores of one mask against another, with the challenge's rules for empty masks."""

from collections.abc import Sequence

import numpy as np
import surface_distance

from brats_bundles.brats import REGIONS, region_mask

EMPTY_HD95 = 373.128664
"""BraTS 2021's distance, in mm, when just one mask is empty: the diagonal of its grid."""


def _share(part: int | np.integer, whole: int | np.integer, if_empty: float) -> float:
    return float(part / whole) if whole else if_empty


def dice(pred: np.ndarray, truth: np.ndarray) -> float:
    """Dice of two boolean masks: 1 when both are empty, 0 when one is."""
    return _share(2 * np.count_nonzero(pred & truth), np.count_nonzero(pred) + np.count_nonzero(truth), 1.0)


def hd95(pred: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> float:
    """The larger of the two directed 95th-percentile surface distances, weighted by area, in mm."""
    if not (pred.any() and truth.any()):
        return EMPTY_HD95 if pred.any() or truth.any() else 0.0
    distances = surface_distance.compute_surface_distances(truth, pred, spacing)
    return float(surface_distance.compute_robust_hausdorff(distances, 95))


def score_regions(pred: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> dict[str, dict[str, float]]:
    """Dice, HD95, sensitivity and specificity of two maps of classes, for each region."""
    scores = {}
    for region in REGIONS:
        ours, theirs = region_mask(pred, region), region_mask(truth, region)
        positives = np.count_nonzero(theirs)
        scores[region] = {
            "dice": dice(ours, theirs),
            "hd95": hd95(ours, theirs, spacing),
            "sensitivity": _share(np.count_nonzero(ours & theirs), positives, float(not ours.any())),
            "specificity": _share(np.count_nonzero(~(ours | theirs)), theirs.size - positives, 1.0),
        }
    return scores
