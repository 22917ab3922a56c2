"""How sure a network is of its own mask. No label is needed."""

import numpy as np
from scipy.special import entr, expit

from brats_bundles.brats import CLASS_COUNT, REGION_CHANNELS, region_mask
from brats_bundles.logits import region_logits

_NEGLIGIBLE = -3.0
"""A logit. Below it, the whole brain's faint probabilities would add up to more than a small tumour."""
_SMOOTH_ML = 0.05


def expected_dice(classes: np.ndarray, logits: np.ndarray, voxel_ml: float) -> float:
    """The regions' mean Dice that (X, Y, Z) `classes` would score if its (C, X, Y, Z) `logits` were calibrated."""
    leading = logits[1:].max(0) - logits[0] if len(logits) == CLASS_COUNT else logits.max(0)
    near = leading > _NEGLIGIBLE
    found, smooth, scores = classes[near], _SMOOTH_ML / voxel_ml, []
    for name, values in zip(REGION_CHANNELS, region_logits(logits[:, near], axis=0), strict=True):
        chances, mask = expit(values) * (values > _NEGLIGIBLE), region_mask(found, name)
        scores.append((2 * chances[mask].sum() + smooth) / (chances.sum() + mask.sum() + smooth))
    return float(np.mean(scores))


def voxel_uncertainty(logits: np.ndarray) -> np.ndarray:
    """(C, X, Y, Z) logits to (X, Y, Z): the largest of the three regions' entropies, in bits."""
    chance = expit(np.abs(region_logits(logits, axis=0)).min(0))
    return (entr(chance) + entr(1 - chance)) / np.log(2)
