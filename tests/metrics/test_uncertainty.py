import numpy as np
import pytest
from scipy.special import logit

from brats_bundles.metrics.uncertainty import expected_dice, voxel_uncertainty


def test_expected_dice_by_hand():
    # In the mask, 1000 voxels at 0.9; outside it, 500 at 0.2. 2 · 900 / (1000 + 1000).
    classes = np.repeat(np.uint8([3, 0, 0]), [1000, 500, 9000]).reshape(-1, 1, 1)
    logits = np.repeat(logit([0.9, 0.2, 0.001]), [1000, 500, 9000]).reshape(1, -1, 1, 1).repeat(3, axis=0)
    assert expected_dice(classes, logits, voxel_ml=1) == pytest.approx(0.9, abs=1e-4)


def test_a_voxel_is_as_uncertain_as_its_most_doubtful_region():
    logits = np.array([[-30, 30, 30], [-30, 0, 30], [-30, -30, logit(0.11)]]).reshape(3, 3, 1, 1)
    assert voxel_uncertainty(logits).ravel() == pytest.approx([0, 1, 0.5], abs=1e-3)
