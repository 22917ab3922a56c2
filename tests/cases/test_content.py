"""What the voxels show overrules the names."""

import shutil
from itertools import combinations

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from brats_bundles.brats import SEQUENCES
from brats_bundles.cases import find_studies
from brats_bundles.cases.brain import read_brain
from brats_bundles.cases.checks import check_content, find_misaligned, has_skull, outlines_differ
from brats_bundles.cases.identifier import Identifier, pair_features
from brats_bundles.cases.ordering import doubt_names, identify
from brats_bundles.cases.repeats import find_repeats, signature
from brats_bundles.cases.sample import Sample
from brats_bundles.errors import StudyError
from brats_bundles.training import identifier
from helpers import load, rewrite, voxels


@pytest.fixture(scope="module")
def brains(shared):
    return [read_brain(study["image"])[0] for study in find_studies(shared / "originals")]


def test_real_studies_pass_and_are_ordered(brains):
    for brain in brains:
        check_content(Sample.of(brain), SEQUENCES)
        assert not any(test(Sample.of(brain)) for test in (has_skull, find_misaligned, outlines_differ))
        assert doubt_names(Sample.of(brain)) == ""
        assert identify(Sample.of(brain[[3, 1, 0, 2]])) == ["FLAIR", "T1", "T1c", "T2"]


def test_real_studies_pass_without_any_one_sequence(brains):
    for brain in brains:
        for missing in range(4):
            sample = Sample.of(brain * (np.arange(4) != missing)[:, None, None, None])
            check_content(sample, SEQUENCES)
            doubt_names(sample)
            assert not any(test(sample) for test in (has_skull, find_misaligned))
            assert len(sample.channels) == 3


@pytest.mark.parametrize(("first", "second"), list(combinations(range(4), 2)))
def test_any_swap_in_a_real_study_is_refused(brains, first, second):
    order = list(range(4))
    order[first], order[second] = second, first
    for brain in brains:
        with pytest.raises(StudyError, match=f"its {SEQUENCES[first]} looks like a {SEQUENCES[second]}"):
            doubt_names(Sample.of(brain[order]))


@pytest.mark.parametrize(
    "move",
    [
        lambda volume: np.roll(volume, 6, 2),
        lambda volume: np.roll(volume, 8, 0) * (volume != 0),
        lambda volume: ndimage.rotate(volume, 10, reshape=False, order=0),
        lambda volume: volume[::-1],
    ],
    ids=["shifted", "shifted under the same mask", "turned", "mirrored"],
)
def test_a_moved_sequence_in_a_real_study_is_found(brains, move):
    for channel, brain in enumerate(brains):
        moved = brain.copy()
        moved[channel] = move(brain[channel])
        assert find_misaligned(Sample.of(moved)) == [channel]


def test_a_real_scan_is_recognised_under_another_name(brains):
    again = 3 * brains[1][:, 1:, ::2] * np.array([1, 0, 1, 1], np.float32)[:, None, None, None]
    assert list(find_repeats([signature(Sample.of(brain)) for brain in (*brains, again)])) == [(1, 4)]


@pytest.mark.parametrize("endings", [("t1ce", "t1", "t2", "flair"), ("t2",)])
def test_a_scalp_around_the_phantom_is_found(study, endings):
    def with_scalp(image):
        distance = ndimage.distance_transform_edt(image.dataobj == 0)
        return image.dataobj + np.where((distance > 2) & (distance < 5), np.int16(900), np.int16(0))

    for ending in endings:
        rewrite(study / f"case0_{ending}.nii.gz", with_scalp)
    assert has_skull(Sample.of(read_brain(find_studies(study)[0]["image"])[0]))


def test_swapped_names_are_refused_unless_trusted(study):
    clean = load(study)["image"]
    for old, new in (("t2", "spare"), ("flair", "t2"), ("spare", "flair")):
        (study / f"case0_{old}.nii.gz").rename(study / f"case0_{new}.nii.gz")
    with pytest.raises(StudyError, match=r"its T2 looks like a FLAIR.*--trust_names"):
        load(study)
    np.testing.assert_array_equal(load(study, trust_names=True)["image"], clean[[0, 1, 3, 2]])


def test_a_rescaled_copy_is_the_same_image(study):
    shutil.copy(study / "case0_t2.nii.gz", study / "case0_flair.nii.gz")
    rewrite(study / "case0_flair.nii.gz", lambda image: (image.dataobj / 7).astype(np.uint8))
    with pytest.raises(StudyError, match="T2 and FLAIR are the same image"):
        load(study)


def test_volumes_that_show_nothing_are_not_given_an_order(study, tmp_path):
    inside = voxels(study / "case0_t1.nii.gz")[..., None] > 0
    noise = np.random.default_rng(0).uniform(1, 2, (*inside.shape[:3], 4)) * inside
    nib.Nifti1Image(noise, np.eye(4)).to_filename(tmp_path / "noise.nii")
    with pytest.raises(StudyError, match="--channel_order"):
        load(tmp_path / "noise.nii")


def test_the_identifier_can_be_trained_again(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(identifier, "_PHANTOM_SCALES", (0.25,))
    unseen = shutil.move(cohort / "case0", tmp_path)
    identifier.train(str(cohort), str(tmp_path / "weights.json"))
    brain = read_brain(find_studies(unseen)[0]["image"])[0]
    ranking = Identifier.load(tmp_path / "weights.json").rank(pair_features(Sample.of(brain[[2, 0, 3, 1]])))
    assert next(iter(ranking)) == (2, 0, 3, 1)
