"""Studies that have no skull, but whose sequences are not aligned."""

import shutil
import sys

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from brats_bundles.benchmark import movement, registration
from brats_bundles.cases import find_studies
from brats_bundles.cases.phantom import write_phantom
from brats_bundles.errors import StudyError
from brats_bundles.metrics import dice
from brats_bundles.preparation.triage import PreparationFailed
from helpers import load, rewrite, run


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("still")
    write_phantom(folder, case="p", scale=0.4)
    return folder


@pytest.fixture
def brain(original, tmp_path):
    return shutil.copytree(original, tmp_path / "p")


def move_header(path, motion):
    rewrite(path, lambda image: nib.Nifti1Image(image.dataobj, motion @ image.affine))


@settings(max_examples=5)
@given(st.integers(0, 999), st.floats(0, 12), st.sampled_from([2, 15, 150]), st.sampled_from(["t1", "t2", "flair"]))
def test_any_movement_is_undone_and_a_label_moves_with_its_scan(tmp_path_factory, original, seed, degrees, mm, ending):
    axis, way = Rotation.random(random_state=seed).as_matrix()[:2]
    turn, centre = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix(), np.array([-48, 47, 31])
    folder = shutil.copytree(original, tmp_path_factory.mktemp("moved") / "p")
    for name in (ending, "seg"):
        move_header(folder / f"p_{name}.nii.gz", nib.affines.from_matvec(turn, centre - turn @ centre + mm * way))
    found, clean = load(folder, labelled=True), load(original, labelled=True)
    assert found["notes"][0].startswith("registered to the T1c")
    assert found["placement"].grid.matches(clean["placement"].grid)
    assert dice(found["truth"] > 0, clean["truth"] > 0) > 0.92  # A nearly round phantom shows a turn poorly.
    channel = ["t1", "t2", "flair"].index(ending) + 1
    ours, theirs = (data["image"][channel][data["label"][0] > 0] for data in (found, clean))
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.1)


def test_a_moved_t1c_takes_the_others_along(brain, original):
    move_header(brain / "p_t1ce.nii.gz", nib.affines.from_matvec(np.eye(3), [150, 0, 0]))
    found, clean = load(brain), load(original)
    np.testing.assert_array_equal(found["placement"].grid.affine, nib.load(brain / "p_t1ce.nii.gz").affine)
    assert found["placement"].mask.sum() == pytest.approx(clean["placement"].mask.sum(), rel=0.01)


def test_an_aligned_study_with_unequal_outlines_is_left_as_it_is(brain):
    for ending, side in (("t1ce", np.s_[:27]), ("t2", np.s_[-27:])):
        rewrite(
            brain / f"p_{ending}.nii.gz",
            lambda i, side=side: i.dataobj * ~np.isin(range(96), np.arange(96)[side])[:, None, None],
        )
    assert "review" not in load(brain)


def test_a_mirrored_sequence_fails(brain):
    rewrite(brain / "p_flair.nii.gz", lambda image: image.dataobj[::-1])
    with pytest.raises(PreparationFailed, match=r"registration failed: its FLAIR .*mirror"):
        load(brain)


def test_another_persons_real_scan_fails(shared, tmp_path):
    own, other = (shared / "originals" / case for case in ("BraTS2021_01478", "Brats18_TCIA05_396_1"))
    for ending in ("t1ce", "t1", "t2", "flair"):
        source = next((other if ending == "t2" else own).glob(f"*_{ending}.nii.gz"))
        nib.load(source).slicer[::2, ::2, ::2].to_filename(tmp_path / f"{ending}.nii")
    with pytest.raises(PreparationFailed, match="its T2 cannot be aligned with its T1c, T1, FLAIR"):
        load(tmp_path)


def test_a_header_in_the_wrong_unit_is_refused_at_once(brain):
    move_header(brain / "p_t2.nii.gz", np.diag([1000, 1000, 1000, 1]))
    with pytest.raises(StudyError, match=r"its T2 has .* past the limit"):
        load(brain)


def test_a_prepared_study_loads_nothing_for_preparation(original):
    script = "import sys, helpers; helpers.load(sys.argv[1]); print(*sys.modules)"
    modules = set(run(sys.executable, "-c", script, original, cwd=__file__.rpartition("preparation")[0]).stdout.split())
    assert "brats_bundles.transforms.loading" in modules
    assert modules.isdisjoint({"SimpleITK", "deepbet", "highdicom", "imagecodecs", "brats_bundles.dicom"})


def test_the_benchmark_finds_a_real_study_registered_within_a_millimetre(shared, tmp_path):
    studies = find_studies(shared / "originals" / "BraTS2021_01478")
    seconds, errors = registration.race(studies, tmp_path)["ours"]
    assert seconds > 0 and errors < 1
    errors, dices = movement.score_moved(studies, tmp_path / "moved", "moved")
    assert 0 < errors.max() < 1
    assert dices > 0.5
