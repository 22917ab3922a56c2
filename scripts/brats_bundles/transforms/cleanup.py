"""Removing what a network's mask holds by accident."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from brats_bundles.brats import ENHANCING, NECROSIS, REGION_CHANNELS
from brats_bundles.cases.brain import bounding_box
from brats_bundles.logits import region_logits


@dataclass(frozen=True, kw_only=True)
class Cleanup:
    """Drops stray parts of the whole tumour, and a trace of enhancement. The largest part always stays.

    Args:
        min_lesion_ml: a smaller part is dropped.
        min_confidence: so is one whose mean whole-tumour probability is lower, unless it measures `sure_ml`
            or enhances by `min_enhancing_ml`.
        min_enhancing_ml: a smaller total of enhancing tumour becomes necrosis, and so stays in the core.
    """

    min_lesion_ml: float = 0.1
    min_confidence: float = 0.7
    sure_ml: float = 1.0
    min_enhancing_ml: float = 0.2

    def __call__(self, classes: np.ndarray, logits: np.ndarray, voxel_ml: float) -> None:
        """Change (X, Y, Z) `classes` in place. `logits` are the (C, X, Y, Z) that they came from."""
        if not classes.any():
            return
        box = bounding_box(classes > 0)
        tumour = classes[box] > 0
        parts = ndimage.label(tumour, np.ones((3, 3, 3)))[0][tumour] - 1
        values = classes[box][tumour]
        whole = expit(region_logits(logits[:, *box][:, tumour], axis=0)[REGION_CHANNELS.index("WT")])
        voxels = np.bincount(parts)
        ml, enhancing_ml = voxels * voxel_ml, np.bincount(parts, values == ENHANCING) * voxel_ml
        credible = np.bincount(parts, whole) / voxels >= self.min_confidence
        kept = (ml >= self.min_lesion_ml) & (credible | (ml >= self.sure_ml) | (enhancing_ml >= self.min_enhancing_ml))
        kept[voxels.argmax()] = True
        if enhancing_ml[kept].sum() < self.min_enhancing_ml:
            values[values == ENHANCING] = NECROSIS
        classes[box][tumour] = values * kept[parts]
