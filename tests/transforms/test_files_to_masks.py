"""Files as users save them give the same input to the network, and a mask on their own grid."""

import gzip
import itertools

import nibabel as nib
import numpy as np
import pytest
import torch

from brats_bundles.cases import find_studies
from brats_bundles.errors import StudyError
from brats_bundles.transforms import LabelsToRegionsd, LoadBraind, LogitsToMaskd, SaveMaskd
from helpers import load, rewrite, to_2023, voxels


def perfect_mask(folder, out):
    """The file written for a network that answers with the label."""
    data = load(folder, labelled=True)
    data["pred"] = LabelsToRegionsd()({"label": torch.from_numpy(data["label"])})["label"] - 0.5
    SaveMaskd(out)(LogitsToMaskd()(data))
    return nib.load(out / "case0.nii.gz")


def rewrite_all(folder, change, scans_only=False):
    for path in folder.glob("*.nii.gz"):
        if not (scans_only and "seg" in path.name):
            rewrite(path, change)


def zoomed(image, factors):
    values = np.kron(image.dataobj, np.ones(factors, image.dataobj.dtype))
    return nib.Nifti1Image(values, image.affine @ np.diag([*(1 / np.array(factors)), 1]))


def in_metres(image):
    scaled = nib.Nifti1Image(image.dataobj, np.diag([1e-3] * 3 + [1]) @ image.affine)
    scaled.header.set_xyzt_units("meter")
    return scaled


ORIENTATIONS = [np.c_[axes, flips] for axes in ((0, 1, 2), (2, 0, 1)) for flips in itertools.product((1, -1), repeat=3)]
STORAGE = {
    **{f"orientation {n}": lambda i, o=o: i.as_reoriented(o) for n, o in enumerate(ORIENTATIONS)},
    "float64": lambda i: i.get_fdata(),
    "trailing axis": lambda i: i.dataobj[..., None],
    "NIfTI-2": lambda i: nib.Nifti2Image(i.dataobj, i.affine),
    "big-endian": lambda i: nib.Nifti1Image(i.dataobj, i.affine, i.header.as_byteswapped(">")),
    "metres": in_metres,
}


@pytest.mark.parametrize("form", STORAGE)
def test_storage_changes_nothing(study, tmp_path, form):
    clean = load(study)["image"]
    rewrite_all(study, STORAGE[form])
    np.testing.assert_array_equal(load(study)["image"], clean)
    mask, label = perfect_mask(study, tmp_path), nib.load(study / "case0_seg.nii.gz")
    np.testing.assert_array_equal(mask.dataobj, np.squeeze(label.dataobj))
    np.testing.assert_array_equal(mask.affine, label.affine)
    assert mask.get_data_dtype() == np.uint8


@pytest.mark.parametrize(
    "change",
    [
        lambda i: np.where(i.dataobj == 0, np.nan, i.dataobj),
        lambda i: (i.get_fdata() - 200.5) / 70,
        lambda i: nib.Nifti1Image(i.get_fdata() * 1.37, i.affine, dtype=np.int16),
    ],
    ids=["NaN background", "z-scored with the background", "scaled integers"],
)
def test_other_backgrounds(study, change):
    clean = load(study)["image"]
    rewrite_all(study, change, scans_only=True)
    np.testing.assert_allclose(load(study)["image"], clean, atol=1e-3)


def test_one_sequence_stored_the_other_way_round_and_a_hair_apart(study):
    clean = load(study)["image"]
    rewrite(study / "case0_t2.nii.gz", nib.as_closest_canonical)
    rewrite(study / "case0_t1.nii.gz", lambda i: nib.Nifti1Image(i.dataobj, i.affine + 1e-4 * np.eye(4, k=3)))
    np.testing.assert_array_equal(load(study)["image"], clean)


def test_finer_voxels_are_seen_at_1_mm(study, tmp_path):
    clean = load(study)["image"]
    rewrite_all(study, lambda image: zoomed(image, (2, 2, 1)))
    np.testing.assert_allclose(load(study)["image"], clean, atol=1e-4)
    found, label = np.asarray(perfect_mask(study, tmp_path).dataobj), voxels(study / "case0_seg.nii.gz")
    assert (found == label)[label > 0].mean() > 0.95


def test_one_4d_file(study):
    (found,) = find_studies(study)
    stacked = np.stack([voxels(path) for path in found["image"]], axis=-1)
    nib.Nifti1Image(stacked, nib.load(found["label"]).affine).to_filename(study / "all.nii")
    np.testing.assert_array_equal(LoadBraind()({"image": study / "all.nii"})["image"], LoadBraind()(found)["image"])


def test_the_mask_keeps_both_forms_and_no_text(study, tmp_path):
    def personal(image):
        image.set_qform(image.affine + 5 * np.eye(4, k=3), code=1)
        image.set_sform(np.diag([-1, -1, 1, 1]), code=4)
        image.header["descrip"] = image.header["aux_file"] = image.header["db_name"] = b"PATIENT"
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"PATIENT"))
        return image

    rewrite_all(study, personal)
    mask, scan = perfect_mask(study, tmp_path), nib.load(study / "case0_t1ce.nii.gz")
    np.testing.assert_equal(mask.get_qform(coded=True), scan.get_qform(coded=True))
    np.testing.assert_equal(mask.get_sform(coded=True), scan.get_sform(coded=True))
    assert b"PATIENT" not in gzip.decompress((tmp_path / "case0.nii.gz").read_bytes())


def test_a_second_run_replaces_its_own_mask_but_not_a_corrected_one(study, tmp_path):
    rewrite_all(study, nib.as_closest_canonical)
    perfect_mask(study, tmp_path)
    mask = perfect_mask(study, tmp_path)
    corrected = np.minimum(mask.dataobj, 1)
    nib.Nifti1Image(corrected, mask.affine, mask.header).to_filename(tmp_path / "case0.nii.gz")
    with pytest.raises(StudyError, match="was edited"):
        perfect_mask(study, tmp_path)
    np.testing.assert_array_equal(voxels(tmp_path / "case0.nii.gz"), corrected)


def test_normalisation_is_the_papers(study):
    scan = voxels(study / "case0_flair.nii.gz")
    expected = np.clip(scan[scan != 0], *np.percentile(scan[scan != 0], [1, 99]))
    found = load(study)["image"][3]
    np.testing.assert_allclose(found[found != 0], (expected - expected.mean()) / expected.std(), atol=1e-4)


def test_conventions(study):
    classes = load(study, labelled=True)["label"]
    assert load(study)["convention"] == "1/2/4"
    assert load(study, label_convention="1/2/3")["convention"] == "1/2/3"
    rewrite(study / "case0_seg.nii.gz", lambda image: np.minimum(image.dataobj, 3))
    assert load(study)["convention"] == "1/2/3"
    to_2023(study)
    np.testing.assert_array_equal(load(study, labelled=True)["label"], classes)
    rewrite(study / "case0-seg.nii.gz", lambda i: np.where(i.dataobj == 3, np.uint8(4), i.dataobj))
    with pytest.raises(StudyError, match="resection cavity"):
        load(study, labelled=True)
    np.testing.assert_array_equal(load(study, labelled=True, label_convention="1/2/4")["label"], classes)
    (study / "case0-seg.nii.gz").unlink()
    assert load(study)["convention"] == "1/2/3"


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("t1", lambda i: 0 * i.dataobj, "its T1 is blank"),
        ("t1", lambda i: np.sign(i.dataobj), "its T1 has one value"),
        ("t1", lambda i: np.stack([i.dataobj] * 2, -1), "expected one 3D volume"),
        ("t1", lambda i: i.dataobj.astype(np.complex64), "expected real numbers"),
        ("seg", lambda i: i.dataobj + (i.dataobj == 4) * np.uint8(3), "case0_seg.nii.gz: unknown label value 7"),
        ("seg", lambda i: i.dataobj / 2, "unknown label value 0.5"),
        ("seg", lambda i: np.where(i.dataobj == 1, np.nan, i.dataobj), "unknown label value nan"),
        ("seg", lambda i: i.dataobj[1:], "case0_seg.nii.gz has 71×72×46"),
    ],
)
def test_bad_files_name_their_cause(study, ending, change, message):
    rewrite(study / f"case0_{ending}.nii.gz", change)
    with pytest.raises(StudyError, match=message):
        load(study, labelled=True)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-100], lambda b: b[:-8] + b"\0\0\0\0" + b[-4:]])
def test_damaged_files(study, damage):
    path = study / "case0_flair.nii.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StudyError, match=r"cannot read case0_flair\.nii\.gz"):
        load(study)


def test_one_scan_under_two_names(study):
    (study / "case0_t1.nii.gz").write_bytes((study / "case0_t1ce.nii.gz").read_bytes())
    with pytest.raises(StudyError, match="T1c and T1 are the same image"):
        load(study)


def test_an_oversized_volume_is_refused_from_its_header(study):
    header = nib.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (study / "case0_t1.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2000)))
    with pytest.raises(StudyError, match="past the limit"):
        load(study)


@pytest.mark.parametrize("endings", [["t1ce"], ["flair"], ["t1ce", "t1", "t2"]])
def test_a_missing_sequence_is_refused_or_zero(study, tmp_path, endings):
    expected = load(study)["image"]
    for ending in endings:
        (study / f"case0_{ending}.nii.gz").unlink()
        expected[["t1ce", "t1", "t2", "flair"].index(ending)] = 0
    with pytest.raises(StudyError, match=r"missing .*--allow_missing"):
        load(study)
    data = load(study, allow_missing=True)
    np.testing.assert_array_equal(data["image"], expected)
    assert len(data["missing"]) == len(endings)
