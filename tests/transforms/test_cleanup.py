import numpy as np
import pytest

from brats_bundles.brats import ENHANCING, NECROSIS, OEDEMA
from brats_bundles.transforms import Cleanup

SURE, UNSURE = 5.0, 0.5


def cleaned(side, value, logit, main=OEDEMA, voxel_ml=0.001):
    """A 27 mL tumour, and far from it a cube. Returns both as they are after the clean-up."""
    classes, logits = np.zeros((70, 32, 32), np.uint8), np.full((3, 70, 32, 32), UNSURE, np.float32)
    classes[1:31, 1:31, 1:31] = main
    classes[40 : 40 + side, :side, :side] = value
    logits[:, 40:] = logit
    Cleanup()(classes, logits, voxel_ml)
    return classes[1:31, 1:31, 1:31], classes[40 : 40 + side, :side, :side]


@pytest.mark.parametrize(
    ("side", "value", "logit", "expected"),
    [
        (3, OEDEMA, SURE, 0),
        (9, OEDEMA, UNSURE, 0),
        (8, OEDEMA, SURE, OEDEMA),
        (11, OEDEMA, UNSURE, OEDEMA),
        (7, ENHANCING, UNSURE, ENHANCING),
        (5, ENHANCING, SURE, NECROSIS),
    ],
)
def test_a_second_lesion_stays_and_a_stray_part_goes(side, value, logit, expected):
    main, second = cleaned(side, value, logit)
    assert (main == OEDEMA).all()
    assert (second == expected).all()


def test_a_small_enhancing_lesion_stays_beside_an_enhancing_tumour():
    assert (cleaned(5, ENHANCING, SURE, main=ENHANCING)[1] == ENHANCING).all()


def test_thresholds_are_volumes_not_voxel_counts():
    assert (cleaned(3, OEDEMA, SURE, voxel_ml=0.02)[1] == OEDEMA).all()


def test_the_only_finding_is_never_erased():
    classes = np.zeros((5, 5, 5), np.uint8)
    classes[2, 2, 2] = OEDEMA
    Cleanup()(classes, np.zeros((4, 5, 5, 5), np.float32), 0.001)
    assert classes.sum() == OEDEMA
