"""A DICOM export gives the network what its NIfTI does, or a message that names the series."""

import copy
import shutil
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pydicom.data import get_testdata_file
from scipy import ndimage
from scipy.spatial.transform import Rotation

from brats_bundles.cases import find_studies
from brats_bundles.cases.brain import read_brain
from brats_bundles.cases.nifti import to_file_order
from brats_bundles.cases.ordering import shows_contrast
from brats_bundles.cases.sample import Sample
from brats_bundles.dicom.pixels import read_stack
from brats_bundles.dicom.stacks import read_stacks
from brats_bundles.errors import RunStopped, StudyError
from brats_bundles.transforms import LoadBraind
from exports import PROTOCOLS, enhanced, save, series_of, slices_of
from helpers import load


@pytest.fixture(scope="module")
def clean(phantoms):
    return load(phantoms / "case0")


@pytest.fixture
def series(phantoms):
    return series_of(phantoms / "case0")


def read_only_stack(folder):
    (stack,) = read_stacks(map(str, folder.iterdir()))
    values, grid = read_stack(stack)
    return to_file_order(values, grid), grid.header.get_best_affine()


def small_image(affine=None):
    return nib.Nifti1Image(np.random.default_rng(0).integers(0, 4000, (40, 32, 9), np.int16), affine)


def test_an_export_is_its_nifti(series, clean, tmp_path):
    series["t2"] = enhanced(series["t2"][::-1])
    series["flair"] = enhanced(series["flair"][:20]) + enhanced(series["flair"][20:])
    for dataset in series["t1"]:
        dataset.PixelData = (dataset.pixel_array * 2 + 10).tobytes()
        dataset.RescaleSlope, dataset.RescaleIntercept = 0.5, -5
    found = load(save(series, tmp_path))
    np.testing.assert_array_equal(found["image"], clean["image"])
    np.testing.assert_allclose(found["placement"].grid.affine, clean["placement"].grid.affine)
    assert found["notes"][0].startswith(
        "T1c is series 13 (T1 post-contrast, 46 axial slices of 1 mm, TR 600 TE 17), T1"
    )


@settings(max_examples=10)
@given(st.integers(0, 999), st.tuples(*[st.floats(0.4, 3)] * 3), st.booleans(), st.booleans())
def test_any_slice_direction_keeps_each_voxel_in_place(tmp_path_factory, seed, spacing, is_reversed, is_enhanced):
    affine = nib.affines.from_matvec(Rotation.random(random_state=seed).as_matrix() * spacing, [31.5, -120, 7])
    image = small_image(affine)
    slices = slices_of(image.as_reoriented([[0, 1], [1, 1], [2, -1]]) if is_reversed else image, **PROTOCOLS["t1"])
    folder = save({"t1": enhanced(slices) if is_enhanced else slices}, tmp_path_factory.mktemp("oblique"))
    values, found = read_only_stack(folder)
    np.testing.assert_array_equal(values, image.dataobj)
    np.testing.assert_allclose(found, affine, atol=1e-4)


@pytest.mark.parametrize("encoding", [uid.RLELossless, uid.JPEGLSLossless, "deflated", "no preamble", "+e1", "+el"])
def test_any_encoding(tmp_path, encoding):
    image = small_image(np.eye(4))
    save({"t1": slices_of(nib.Nifti1Image(image.dataobj - np.int16(300), np.eye(4)))}, tmp_path)
    for path in tmp_path.iterdir():
        dataset = dcmread(path)
        if encoding.startswith("+"):  # Lossless JPEG, by another library.
            if not shutil.which("dcmcjpeg"):
                pytest.skip("dcmcjpeg, of DCMTK, is not installed")
            subprocess.run(["dcmcjpeg", encoding, path, path], check=True)
        elif encoding == "no preamble":
            dataset.preamble = None
            del dataset.file_meta
            dataset.save_as(path, implicit_vr=True)
        else:
            if encoding == "deflated":
                dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
            else:
                dataset.compress(encoding)
            dataset.save_as(path)
    assert len(find_studies(tmp_path)[0]["image"]) == 9
    np.testing.assert_array_equal(read_only_stack(tmp_path)[0], image.dataobj - 300)


@pytest.mark.parametrize("form", ["RLE", "bigendian", "expb", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"])
def test_the_mr_files_that_pydicom_ships(tmp_path, form):
    """Each is one real slice, here repeated into a volume."""
    dataset = dcmread(get_testdata_file(f"MR_small_{form}.dcm", download=False))
    for index in range(8):
        dataset.ImagePositionPatient[2] = index
        dataset.save_as(tmp_path / str(index))
    expected = dcmread(get_testdata_file("MR_small.dcm", download=False)).pixel_array
    np.testing.assert_array_equal(read_only_stack(tmp_path)[0][..., 3], expected.T)


def test_the_folders_that_pydicom_ships_are_sorted_and_refused():
    studies = find_studies(Path(get_testdata_file("MR_small.dcm", download=False)).with_name("dicomdirtests"))
    assert sorted(len(study["image"]) for study in studies) == [2, 4, 11]
    assert len({study["subject"] for study in studies}) == 1
    for study in studies:
        assert all(stack.fault for stack in read_stacks(study["image"]))


def test_files_are_grouped_whatever_their_folders_and_names(series, phantoms, clean, tmp_path):
    other = series_of(phantoms / "case1", PatientID="another")  # An anonymiser gave both one study UID.
    save(series | {f"other {name}": slices for name, slices in other.items()}, tmp_path / "in")
    for index, path in enumerate(sorted((tmp_path / "in").iterdir())):
        (folder := tmp_path / "in" / f"M\udcfcller {index % 3}").mkdir(exist_ok=True)
        path.rename(folder / (path.name + ["", ".dcm", ".IMA", ".txt"][index % 4]))
    shutil.copytree(tmp_path / "in", tmp_path / "exported again")
    shutil.copytree(phantoms / "case2", tmp_path / "case2")
    (tmp_path / "in" / "README").write_text("Open with the viewer.")
    nifti, *exports = find_studies(tmp_path)
    assert nifti["case"] == "case2"
    assert [len(study["image"]) for study in exports] == [2 * 4 * 46] * 2
    assert sum(np.array_equal(LoadBraind()(study)["signature"], clean["signature"]) for study in exports) == 1


def twin(dataset):
    other = copy.deepcopy(dataset)
    other.SOPInstanceUID = uid.generate_uid()
    return other


def counted(slices):
    for dataset in slices:
        dataset.ImagesInAcquisition = len(slices)
    return slices


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda slices: slices[:20] + slices[21:], "has missing slices: 1 of 46"),
        (lambda slices: enhanced(slices[:20] + slices[23:]), "has missing slices: 3 of 46"),
        (lambda slices: slices[2:], "has missing slices: its images start at number 3"),
        (lambda slices: counted(slices)[:-1], "has missing slices: its headers count 46"),
        (lambda slices: [*slices, twin(slices[7])], "has duplicated slices: 1 of its 47"),
    ],
)
def test_an_incomplete_series_is_refused_by_name(series, tmp_path, change, message):
    series["flair"] = change(series["flair"])
    with pytest.raises(StudyError, match=rf"its FLAIR, series 5 \(FLAIR, .*\), {message}"):
        load(save(series, tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: shutil.copy(path, f"{path} (1)"), "series 2 .* has duplicated slices"),
        (lambda path: path.write_bytes(path.read_bytes()[:-900]), r"cannot read slice \d+ of series 2 "),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "series 2 .* has missing slices"),
    ],
)
def test_a_damaged_export_is_refused_by_name(series, tmp_path, change, message):
    change(save(series, tmp_path) / f"IM{series['t2'][9].SOPInstanceUID[-14:]}")
    with pytest.raises(StudyError, match=message):
        load(tmp_path)


def test_an_oversized_series_is_refused_from_its_headers(series, tmp_path):
    for dataset in series["t1ce"]:
        dataset.Rows = dataset.Columns = 30_000
    with pytest.raises(StudyError, match=r"series 13 .* past the limit"):
        load(save(series, tmp_path))


def test_other_modalities_are_no_studies(tmp_path):
    save({"ct": slices_of(small_image(np.eye(4)), Modality="CT")}, tmp_path)
    with pytest.raises(RunStopped, match="found DICOM without MR images"):
        find_studies(tmp_path)


@pytest.mark.parametrize("agent", [None, "Gadovist"])
@pytest.mark.parametrize("numbers", [(10, 13), (13, 10)])
def test_the_voxels_tell_t1s_apart_where_the_headers_do_not(phantoms, clean, tmp_path, agent, numbers):
    series = series_of(phantoms / "case0", ContrastBolusAgent=agent, SeriesDescription=None)
    for name, number in zip(("t1", "t1ce"), numbers, strict=True):
        for dataset in series[name]:
            dataset.SeriesNumber = number
    found = load(save(series, tmp_path))
    np.testing.assert_array_equal(found["image"], clean["image"])
    assert found["notes"][0].startswith(f"T1c is series {numbers[1]} ")
    assert found["stack"].label == str(numbers[1])


def test_the_voxels_name_series_whose_headers_say_nothing(phantoms, clean, tmp_path):
    silent = dict.fromkeys(("SeriesDescription", "RepetitionTime", "EchoTime", "InversionTime", "ContrastBolusAgent"))
    found = load(save(series_of(phantoms / "case0", **silent), tmp_path))
    np.testing.assert_array_equal(found["image"], clean["image"])


def test_a_second_plain_t1_does_not_pass_for_a_t1c(series, phantoms, tmp_path):
    image = nib.load(phantoms / "case0" / "case0_t1.nii.gz")
    noise = np.random.default_rng(0).normal(0, 15, image.shape) * (image.get_fdata() > 0)
    again = nib.Nifti1Image(image.get_fdata() + noise, image.affine)
    series["t1ce"] = slices_of(again, **PROTOCOLS["t1"] | {"SeriesNumber": 11})
    with pytest.raises(StudyError, match=r"not clear which is its T1c and T1: series 11 .*, series 10 "):
        load(save(series, tmp_path))


def test_the_user_settles_an_ambiguous_study(series, phantoms, clean, tmp_path):
    rival = nib.load(phantoms / "case1" / "case1_t2.nii.gz")
    series["rival"] = slices_of(rival, **PROTOCOLS["t2"] | {"SeriesNumber": 7, "EchoTime": 120})
    (study,) = find_studies(save(series, tmp_path))
    with pytest.raises(StudyError, match=r"not clear which is its T2: series 2 .*, series 7 .*--series dicom-\w+:T2=2"):
        load(tmp_path)
    np.testing.assert_array_equal(load(tmp_path, series=f"T2=7,{study['case']}:t2=2")["image"], clean["image"])
    assert load(tmp_path, series="T2=none", allow_missing=True)["missing"] == ["T2"]
    with pytest.raises(StudyError, match="names series 99, but it has series 2 "):
        load(tmp_path, series="T2=99")
    with pytest.raises(RunStopped, match="series must be"):
        load(tmp_path, series="T3=2")
    with pytest.raises(RunStopped, match="no DICOM study here"):
        load(tmp_path, series="dicom-000:T2=2")


def test_a_choice_for_one_study_leaves_the_others_as_they_were(series, phantoms, tmp_path):
    save(series, tmp_path)
    before = find_studies(save(series_of(phantoms / "case1", StudyInstanceUID="1.2.3"), tmp_path))
    after = find_studies(tmp_path, series=f"{before[0]['case']}:T2=2")
    assert after == [before[0] | {"series": {"T2": "2"}}, before[1]]


def test_a_lone_second_echo_and_a_gap_given_as_the_spacing_are_whole(series, clean, tmp_path):
    for dataset in series["t2"]:
        dataset.InstanceNumber *= 2
    for dataset in series["flair"]:
        dataset.SpacingBetweenSlices = 0.2
    np.testing.assert_array_equal(load(save(series, tmp_path))["image"], clean["image"])


def test_converted_files_beside_an_export_lend_it_no_name(series, phantoms, tmp_path):
    home = save(series, tmp_path / "Zebedee" / "DICOM").parent
    nib.Nifti1Image(np.ones((4, 4, 4, 7), np.int16), np.eye(4)).to_filename(home / "Zebedee_diffusion.nii")
    shutil.copy(phantoms / "case0" / "case0_t1.nii.gz", home / "T1.nii.gz")
    assert [study["case"].split("-")[0] for study in find_studies(tmp_path)] == ["folder", "dicom"]


def test_a_label_beside_an_export_may_have_any_name(series, phantoms, tmp_path):
    shutil.copy(phantoms / "case0" / "case0_seg.nii.gz", label := save(series, tmp_path) / "Zebedee_seg.nii.gz")
    assert load(tmp_path, labelled=True)["truth"].any()
    label.write_text("damaged")
    with pytest.raises(StudyError, match=r"^(?!.*Zebedee).*its label file"):
        load(tmp_path, labelled=True)


@pytest.mark.parametrize("kept", ["t1", "t1ce"])
def test_two_real_t1s_of_one_kind_show_no_contrast(shared, kept):
    folder = shared / "originals" / "Brats18_TCIA05_396_1"
    image, _ = read_brain(find_studies(folder)[0]["image"])
    assert shows_contrast(Sample.of(image))
    same = image[["t1ce", "t1"].index(kept)].copy()
    image[0], image[1] = same, ndimage.gaussian_filter(same, 0.7) * (same != 0)
    assert not shows_contrast(Sample.of(image))
