import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from brats_bundles.preparation.registration import _optimise, displacement
from brats_bundles.preparation.volume import Volume


@pytest.mark.parametrize("axis", "xyz")
def test_steps_are_in_mm_also_where_only_a_turn_is_left(axis):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random((32, 32, 32)), 2)
    scan = Volume(texture + texture[::-1, ::-1, ::-1], np.diag([4, 4, 4, 1.0]))  # By symmetry, no shift helps.
    region = Volume(np.pad(np.ones((20, 20, 20), bool), 6), scan.affine)
    turn = Rotation.from_euler(axis, 8, degrees=True).as_matrix()
    start = nib.affines.from_matvec(turn, region.centre - turn @ region.centre)
    crept = _optimise(scan, scan, region, start, 4000, (0.002, 0.001)).motion
    assert 0 < displacement(crept @ np.linalg.inv(start), region) < 100 * 0.002
    assert displacement(_optimise(scan, scan, region, start, 4000, (4, 0.1)).motion, region) < 0.5
