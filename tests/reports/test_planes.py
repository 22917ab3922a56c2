import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from brats_bundles.reports.planes import PANEL, draw_planes
from brats_bundles.scoring.score import score_masks


@pytest.mark.parametrize("stored", ["RAS", "LPS", "PIL"])
def test_a_lesion_at_the_subjects_left_front_top_is_drawn_there(stored, tmp_path):
    label = np.zeros((40, 48, 20), np.uint8)
    label[4:12, 36:44, 14:18] = 4  # In RAS.
    turn = nib.orientations.ornt_transform(*map(nib.orientations.axcodes2ornt, ("RAS", stored)))
    nib.save(nib.Nifti1Image(label, np.diag([1, 1, 2, 1])).as_reoriented(turn), tmp_path / "case.nii.gz")
    (outcome,) = score_masks(tmp_path, tmp_path, tmp_path / "out")
    pixels = np.asarray(Image.open(tmp_path / "out" / outcome.picture)).astype(int)
    axial, coronal, sagittal = (np.argwhere(p[..., 0] - p[..., 2] > 50) / PANEL for p in np.split(pixels, 3, axis=1))
    for plane in (axial, coronal):  # The panel's right is marked L.
        assert plane[:, 1].min() > 0.6
    assert sagittal[:, 1].max() < 0.4
    for plane in (axial, coronal, sagittal):
        assert plane[:, 0].max() < 0.4
        assert np.ptp(plane[:, 0]) == pytest.approx(np.ptp(plane[:, 1]), abs=0.015)  # A cube in mm is a square.


def test_the_letters_say_so(monkeypatch):
    letters = []
    monkeypatch.setattr("PIL.ImageDraw.ImageDraw.text", lambda _, at, text, *args, **kwargs: letters.append((text, at)))
    draw_planes({"T1c": np.ones((4, 4, 4))}, np.ones((4, 4, 4)), None, np.ones(3))
    across = {side: [x % PANEL / PANEL for text, (x, _) in letters if text == side] for side in "RL"}
    assert max(across["R"]) < 0.1 < 0.9 < min(across["L"])
