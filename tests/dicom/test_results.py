"""What the commands write for a DICOM study, and what they keep to themselves."""

import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from pydicom import config as pydicom_config
from pydicom import dcmread
from scipy.spatial.transform import Rotation

from brats_bundles.api import segment
from brats_bundles.dicom.seg import write_seg
from brats_bundles.dicom.stacks import read_stacks
from brats_bundles.errors import StudyError
from exports import PROTOCOLS, SECRETS, enhanced, save, series_of, slices_of
from helpers import bundle, cli, config, run, table, voxels


def read_seg(path, image):
    """A SEG's classes on a NIfTI image's grid, placed by nothing but each frame's own position."""
    seg = dcmread(path)
    shared = seg.SharedFunctionalGroupsSequence[0]
    axes = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3)).astype(float)
    down, along = axes[::-1] * np.array(shared.PixelMeasuresSequence[0].PixelSpacing, float)[:, None]
    classes = np.zeros(image.shape, np.uint8)
    for frame, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        lps = np.argwhere(frame) @ [down, along] + np.array(group.PlanePositionSequence[0].ImagePositionPatient, float)
        indices = nib.affines.apply_affine(np.linalg.inv(image.affine), lps * [-1, -1, 1])
        np.testing.assert_allclose(indices, indices.round(), atol=0.01)
        classes[*indices.round().astype(int).T] = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return classes


@pytest.fixture(params=["classic", "enhanced", "anonymised", "Japanese"])
def written(request, tmp_path):
    """A SEG of random classes on oblique slices; its classes as an image, and its source datasets."""
    turn = Rotation.from_euler("xyz", [20, 70, -8], degrees=True).as_matrix()
    classes = np.random.default_rng(0).integers(0, 4, (13, 10, 9), np.uint8) * (np.arange(9) % 4 == 1)
    image = nib.Nifti1Image(classes.astype(np.uint8), nib.affines.from_matvec(turn * [0.7, 0.9, 5.5], [90, -70, 11]))
    gone = dict.fromkeys(("PatientBirthDate", "StudyID", "AccessionNumber", "FrameOfReferenceUID", "SliceThickness"))
    odd = gone | {"PatientSex": "U"} if request.param == "anonymised" else {}
    if request.param == "Japanese":
        odd = {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientName": "Yamada^Tarou=山田^太郎"}
    slices = slices_of(image, **PROTOCOLS["t1ce"] | odd)
    sources = enhanced(slices[1::2] + slices[::2]) if request.param == "enhanced" else slices
    (stack,) = read_stacks(map(str, save({"t1ce": sources}, tmp_path / "in").iterdir()))
    write_seg(tmp_path / "seg.dcm", classes, stack)
    return tmp_path / "seg.dcm", image, sources


def test_a_seg_has_every_frame_in_place_and_refers_to_its_source(written):
    path, image, sources = written
    np.testing.assert_array_equal(read_seg(path, image), image.dataobj)
    seg = dcmread(path)
    assert seg.NumberOfFrames == 3 * 9
    assert [s.SegmentedPropertyTypeCodeSequence[0].CodeValue for s in seg.SegmentSequence] == [
        *("6574001", "79654002", "C113842")
    ]
    assert {s.SegmentAlgorithmType for s in seg.SegmentSequence} == {"AUTOMATIC"}
    assert (seg.StudyInstanceUID, seg.PatientID) == (sources[0].StudyInstanceUID, sources[0].PatientID)
    assert str(seg.PatientName) == str(sources[0].PatientName)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == sources[0].SeriesInstanceUID
    for group in seg.PerFrameFunctionalGroupsSequence:
        (reference,) = group.DerivationImageSequence[0].SourceImageSequence
        source = next(one for one in sources if one.SOPInstanceUID == reference.ReferencedSOPInstanceUID)
        if "ReferencedFrameNumber" in reference:
            source = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[
                0
            ]
        position = group.PlanePositionSequence[0].ImagePositionPatient
        np.testing.assert_allclose(position, source.ImagePositionPatient, atol=1e-4)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dciodvfy, of dicom3tools, is not installed")
def test_a_seg_passes_dciodvfy(written):
    report = subprocess.run(["dciodvfy", written[0]], capture_output=True, text=True).stderr
    assert "Segmentation" in report
    assert "Error" not in report, report


def test_an_edited_seg_is_not_replaced(written, tmp_path):
    path, image, _ = written
    (stack,) = read_stacks(map(str, (tmp_path / "in").iterdir()))
    write_seg(path, image.dataobj // 2, stack)
    seg = dcmread(path)
    seg.PixelData = b"\1" + seg.PixelData[1:]
    seg.save_as(path)
    with pytest.raises(StudyError, match="was edited"):
        write_seg(path, image.dataobj, stack)


@pytest.fixture(scope="module")
def mixed(phantoms, tmp_path_factory):
    """A BraTS case, its twin in DICOM and a broken export, with the patient's name wherever it can be."""
    root = tmp_path_factory.mktemp("mixed")
    shutil.copytree(phantoms / "case0", root / "case0")
    with pydicom_config.disable_value_validation():
        named = {"PatientName": "Quentin Zebedee", "ProtocolName": "Zebedee" * 12, "StudyDate": "Zebedee"}
        series = series_of(phantoms / "case0", SeriesDescription=None, **named)
        for dataset in series["t1ce"]:
            dataset.SeriesDescription = "T1 post Quentin Zebedee 19470825"
        save(series, root / "Zebedee_Quentin_19470825")
    broken = series_of(phantoms / "case1", StudyInstanceUID="1.2.8675309")
    del broken["t2"][9]
    save(broken, root / "MRN8675309")
    (root / "Zebedee, second visit").mkdir()
    shutil.copy(phantoms / "case0" / "case0_t1.nii.gz", root / "MRN8675309" / "Zebedee scout.nii.gz")
    return root


def assert_nameless(text, folder=None):
    for path in folder.rglob("*") if folder else ():
        text += str(path.relative_to(folder))
        if path.is_file() and path.suffix != ".dcm":
            text += path.read_bytes().decode("latin-1")
    assert not [secret for secret in SECRETS if secret in text.lower()], text


@pytest.mark.parametrize("interface", ["command line", "bundle"])
def test_a_mixed_folder_is_segmented_without_a_name_getting_out(mixed, tmp_path, interface):
    if interface == "bundle":
        done = bundle(
            ["inference"], config("residual_se", "inference"), tmp_path, dataset_dir=mixed, output_dir=tmp_path
        )
    else:
        done = cli("segment", mixed, tmp_path, "--model", "residual_se")
    assert done.returncode == 1
    assert_nameless(done.text, tmp_path)
    rows = table(tmp_path / "cases.csv")
    (case,) = (row["case"] for row in rows if row["status"] == "ok" and row["case"] != "case0")
    assert sorted(row["message"][:17] for row in rows if row["status"] == "failed") == [
        *("its T2, series 2 ", "its folder is emp")
    ]
    expected, found = nib.load(tmp_path / "case0.nii.gz"), nib.load(tmp_path / f"{case}.nii.gz")
    assert voxels(tmp_path / "case0.nii.gz").any()
    np.testing.assert_array_equal(found.dataobj, expected.dataobj)
    np.testing.assert_allclose(found.affine, expected.affine)
    np.testing.assert_array_equal(
        read_seg(tmp_path / "dicom-seg" / f"{case}.dcm", expected), np.minimum(found.dataobj, 3)
    )


def test_check_traces_a_case_only_when_asked(mixed):
    output = cli("check", mixed, "--show_sources").text.splitlines()
    lines = [line for line in output if " comes from " in line]
    assert_nameless("".join(line for line in output if line not in lines))
    assert [line for line in lines if line.startswith("dicom-") and "Zebedee_Quentin_19470825/IM" in line]
    assert [line for line in lines if line.startswith("folder-") and line.endswith("Zebedee, second visit")]


def test_a_rerun_skips_an_export_and_withdraws_a_failed_ones_seg(phantoms, tmp_path):
    series = series_of(phantoms / "case0")
    folder, out = save(series, tmp_path), tmp_path / "out"
    segment(folder, out, model="residual_se")
    (seg,) = (out / "dicom-seg").iterdir()
    written = seg.read_bytes()
    assert [outcome.ok for outcome in segment(folder, out, model="residual_se")] == [True]
    assert seg.read_bytes() == written
    (folder / f"IM{series['t1'][9].SOPInstanceUID[-14:]}").unlink()
    assert [outcome.ok for outcome in segment(folder, out, model="residual_se")] == [False]
    assert not seg.exists()
    assert not list(out.glob("*.nii.gz"))


def test_without_the_extra_only_the_exports_fail(mixed):
    script = "import sys; sys.modules['pydicom'] = None; from brats_bundles.cli import main; main()"
    done = run(sys.executable, "-c", script, "check", mixed)
    assert "case0: ok" in done.text
    assert 'pydicom is not installed; it comes with the extra "hospital"' in done.text
    assert_nameless(done.text)
