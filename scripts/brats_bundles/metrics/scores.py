"""Scores of one mask against another, with the challenge's rules for empty masks."""

from collections.abc import Sequence

import numpy as np

from brats_bundles.brats import REGIONS, region_mask
from brats_bundles.cases.brain import bounding_box
from brats_bundles.metrics.lesions import MISSED_LESION_HD95, lesion_scores
from brats_bundles.metrics.overlap import dice, share
from brats_bundles.metrics.surfaces import hausdorff

EMPTY_HD95 = 373.128664
"""BraTS 2021's distance, in mm, when just one mask is empty: the diagonal of its grid."""

MISS = {
    "dice": 0.0,
    "hd95": EMPTY_HD95,
    "sensitivity": 0.0,
    "specificity": 0.0,
    "lesion_dice": 0.0,
    "lesion_hd95": MISSED_LESION_HD95,
    "hausdorff": EMPTY_HD95,
}
"""The metrics in the order of the tables, each with its worst value: what a case without a mask scores."""

DISTANCES = ("hd95", "lesion_hd95", "hausdorff")
"""The metrics in mm, of which less is better."""

VOLUMES = ("pred_ml", "truth_ml")

Scores = dict[str, dict[str, float]]
"""By region, then by metric."""


def missed() -> Scores:
    """The scores of a case without a usable mask."""
    return {region: dict(MISS) for region in REGIONS}


def dice_metrics(rows: Sequence[Sequence[float]]) -> dict[str, float]:
    """An engine's metrics, from each case's Dice in the order of `REGIONS`."""
    means = zip(REGIONS, np.mean(rows, axis=0).tolist(), strict=True)
    return {"val_mean_dice": float(np.mean(rows)), **{f"val_dice_{region.lower()}": mean for region, mean in means}}


def _cropped(pred: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    either = np.logical_or(pred, truth)
    box = bounding_box(either) if either.any() else (slice(1),) * 3
    return np.ascontiguousarray(pred[box]), np.ascontiguousarray(truth[box])


def _distances(pred: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> tuple[float, float]:
    if pred.any() and truth.any():
        return hausdorff(pred, truth, spacing)
    return (EMPTY_HD95, EMPTY_HD95) if pred.any() or truth.any() else (0.0, 0.0)


def hd95(pred: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> float:
    """The larger of the two directed 95th-percentile surface distances, weighted by area, in mm."""
    return _distances(*_cropped(pred, truth), spacing)[0]


def score_regions(pred: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> Scores:
    """Every metric of `MISS`, and the `VOLUMES`, of two maps of classes."""
    scores, voxels, voxel_ml = {}, truth.size, float(np.prod(spacing)) / 1000
    pred, truth = _cropped(pred, truth)
    for region in REGIONS:
        ours, theirs = _cropped(region_mask(pred, region), region_mask(truth, region))
        found, positives, hits = (np.count_nonzero(mask) for mask in (ours, theirs, ours & theirs))
        robust, full = _distances(ours, theirs, spacing)
        lesion_dice, lesion_hd95 = lesion_scores(ours, theirs, spacing)
        scores[region] = {
            "dice": dice(ours, theirs),
            "hd95": robust,
            "sensitivity": share(hits, positives, float(not found)),
            "specificity": share(voxels - positives - found + hits, voxels - positives, 1.0),
            "lesion_dice": lesion_dice,
            "lesion_hd95": lesion_hd95,
            "hausdorff": full,
            "pred_ml": float(found * voxel_ml),
            "truth_ml": float(positives * voxel_ml),
        }
    return scores
