import numpy as np
import pytest

from brats_bundles.metrics import score_regions


def cube(start, value):
    classes = np.zeros((40, 40, 40), np.uint8)
    classes[start : start + 10, 10:20, 10:20] = value
    return classes


def test_a_shifted_cube():
    scores = score_regions(cube(13, 3), cube(10, 3), (2.0, 1.0, 1.0))["ET"]
    assert scores == pytest.approx({"dice": 0.7, "hd95": 6.0, "sensitivity": 0.7, "specificity": 1 - 300 / 63000})


@pytest.mark.parametrize(
    ("pred", "truth", "dice", "hd95"), [(2, 2, 1, 0), (3, 2, 0, 373.128664), (2, 3, 0, 373.128664), (3, 3, 1, 0)]
)
def test_official_rules_for_an_empty_region(pred, truth, dice, hd95):
    scores = score_regions(cube(10, pred), cube(10, truth), (1.0, 1.0, 1.0))
    assert (scores["ET"]["dice"], scores["ET"]["hd95"]) == (dice, hd95)
    assert (scores["WT"]["dice"], scores["WT"]["hd95"]) == (1, 0)
