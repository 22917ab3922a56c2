import numpy as np
import pytest
import surface_distance
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from brats_bundles.metrics import hd95, score_regions
from brats_bundles.metrics.lesions import lesion_scores
from brats_bundles.metrics.surfaces import hausdorff
from helpers import voxels

MM = (1.0, 1.0, 1.0)


def cube(start, value, side=10):
    classes = np.zeros((80, 20, 40), np.uint8)
    classes[start : start + side, 10 : 10 + side, 10 : 10 + side] = value
    return classes


def reference(first, second, spacing, percent):
    distances = surface_distance.compute_surface_distances(first, second, spacing)
    return surface_distance.compute_robust_hausdorff(distances, percent)


def test_a_shifted_cube():
    scores = score_regions(cube(13, 3), cube(10, 3), (2.0, 1.0, 1.0))["ET"]
    overlap = {"dice": 0.7, "lesion_dice": 0.7, "sensitivity": 0.7, "specificity": 1 - 300 / 63000}
    distances = {"hd95": 6, "lesion_hd95": 6, "hausdorff": 6}
    assert scores == pytest.approx({**overlap, **distances, "pred_ml": 2, "truth_ml": 2})


def test_one_stray_voxel_moves_only_the_full_distance_and_the_lesion_scores():
    scores = score_regions(cube(10, 2) + cube(49, 2, side=1), cube(10, 2), MM)["WT"]
    assert [scores[name] for name in ("hd95", "hausdorff", "lesion_dice", "lesion_hd95")] == [0, 30, 0.5, 187]


@pytest.mark.parametrize(
    ("pred", "truth", "expected"),
    [(2, 2, [1, 0, 1, 0]), (3, 2, [0, 373.128664, 0, 374]), (2, 3, [0, 373.128664, 0, 374]), (0, 0, [1, 0, 1, 0])],
)
def test_official_rules_for_an_empty_region(pred, truth, expected):
    scores = score_regions(cube(10, pred), cube(10, truth), MM)
    assert [scores["ET"][name] for name in ("dice", "hd95", "lesion_dice", "lesion_hd95")] == expected
    assert (scores["WT"]["dice"], scores["WT"]["hd95"]) == (1, 0)


@pytest.mark.parametrize(
    ("pred", "truth", "spacing", "expected"),
    [
        ([(0, 10)], [(0, 10), (17, 10)], MM, 0.5),  # Seven voxels apart: two lesions, one of them missed.
        ([(0, 10)], [(0, 10), (16, 10)], MM, 2 / 3),  # Six apart, their dilations touch: one lesion, half found.
        ([(0, 10)], [(0, 10), (40, 3)], MM, 1),  # 27 mm³ is ignored,
        ([(0, 10), (40, 3)], [(0, 10), (40, 3)], MM, 1),  # and finding it is no false positive,
        ([(0, 10)], [(0, 10), (40, 3)], (2.0, 1.0, 1.0), 0.5),  # but 54 mm³ counts.
        ([(0, 10), (12, 1)], [(0, 10)], MM, 2000 / 2001),  # Within the dilation, a part joins the lesion;
        ([(0, 10), (13, 1)], [(0, 10)], MM, 0.5),  # beyond it, it is a false positive.
    ],
)
def test_lesion_dice_by_hand(pred, truth, spacing, expected):
    masks = [sum(cube(start, 1, side) for start, side in parts) > 0 for parts in (pred, truth)]
    assert lesion_scores(*masks, spacing)[0] == pytest.approx(expected)


@given(st.tuples(*[st.integers(2, 24)] * 3), st.tuples(*[st.floats(0.4, 6)] * 3), st.integers(0, 999))
def test_distances_equal_surface_distances_on_random_shapes(shape, spacing, seed):
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, *shape)), (0, 1, 1, 1))
    first, second = (field >= np.percentile(field, 85) for field in fields)
    expected = [reference(first, second, spacing, percent) for percent in (95, 100)]
    assert hausdorff(np.asfortranarray(first), second, spacing) == pytest.approx(expected, abs=1e-6)


def test_hd95_equals_surface_distances_on_real_masks(shared):
    labels = [voxels(path) for path in sorted(shared.glob("originals/*/*seg*"))]
    assert len(labels) == 4
    for first, second in (
        (labels[0] > 0, labels[1] > 0),
        (labels[2] > 0, labels[2] == 2),
        (labels[3] == 4, labels[3] == 1),
    ):
        for spacing in (MM, (0.9, 1.1, 3.0)):
            assert hd95(first, second, spacing) == pytest.approx(reference(first, second, spacing, 95), abs=1e-6)
