"""Studies that have their skull on."""

import json
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest

from brats_bundles.api import segment
from brats_bundles.cases import find_studies
from brats_bundles.cases.phantom import add_head, make_phantom
from brats_bundles.errors import RunStopped, StudyError
from brats_bundles.metrics import dice
from brats_bundles.preparation import extraction
from brats_bundles.preparation.triage import PreparationFailed
from brats_bundles.preparing import prepare_studies
from brats_bundles.transforms import LoadBraind
from exports import save, series_of
from helpers import cli, load, rewrite, table, voxels

AFFINE = np.diag([-2.5, -2.5, 2.5, 1])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A life-size head at 2.5 mm with its brain mask. The FLAIR, on which the label is drawn, has moved by 12 mm."""
    folder = tmp_path_factory.mktemp("head")
    scans, classes = make_phantom(scale=0.4)
    volumes = (*add_head(scans, 2.5), classes + (classes == 3), scans[0] > 0)
    for ending, values in zip(("t1ce", "t1", "t2", "flair", "seg", "brainmask"), volumes, strict=True):
        affine = AFFINE + 12 * np.eye(4, k=3) * (ending in ("flair", "seg"))
        nib.Nifti1Image(values.astype(np.int16), affine).to_filename(folder / f"p_{ending}.nii.gz")
    return folder


@pytest.fixture
def head(original, tmp_path):
    return shutil.copytree(original, tmp_path / "in" / "p")


def test_a_real_study_meets_its_references_as_nifti_and_as_dicom(shared, tmp_path):
    raw = shutil.copytree(shared / "raw", tmp_path / "in")
    save(series_of(raw / "TCGA-FG-6692"), raw / "export")
    done = cli("segment", raw, tmp_path, "--model", "residual_se")
    assert done.returncode == 0, done.text
    nifti, dicom = table(tmp_path / "cases.csv")
    assert float(nifti["wt_ml"]) == pytest.approx(30.2, rel=0.25)
    reference = voxels(raw / "TCGA-FG-6692.reference" / "brain_mask_on_t1c.nii.gz")
    assert dice(voxels(tmp_path / "brain-masks" / "TCGA-FG-6692_brainmask.nii.gz") > 0, reference > 0) > 0.95
    t1c = nib.load(next(raw.glob("*/*_SE_13_*")))
    masks = [nib.load(tmp_path / f"{row['case']}.nii.gz") for row in (nifti, dicom)]
    np.testing.assert_array_equal(masks[0].affine, t1c.affine)
    # DICOM counts slices along their normal, which here is the other way.
    same_way = masks[1].as_reoriented(
        nib.orientations.ornt_transform(*map(nib.io_orientation, (masks[1].affine, t1c.affine)))
    )
    np.testing.assert_allclose(same_way.affine, t1c.affine, atol=1e-3)
    assert dice(same_way.get_fdata() > 0, masks[0].get_fdata() > 0) > 0.99
    assert 'data-preparation="report-pictures/preparation/TCGA-FG-6692.jpg"' in (tmp_path / "report.html").read_text()


def test_the_brain_is_extracted(head):
    expected = voxels(head / "p_brainmask.nii.gz") > 0
    (head / "p_brainmask.nii.gz").unlink()
    found = load(head)
    assert dice(found["placement"].paste(found["placement"].mask) > 0, expected) > 0.95
    assert "FLAIR by 12." in found["notes"][0] or "FLAIR by 11.9" in found["notes"][0]


def test_without_the_extra_a_head_needs_its_own_mask(head, monkeypatch):
    extraction._extractor.cache_clear()
    monkeypatch.setitem(sys.modules, "deepbet", None)
    found = load(head)["placement"]
    np.testing.assert_array_equal(found.paste(found.mask), voxels(head / "p_brainmask.nii.gz"))
    (head / "p_brainmask.nii.gz").unlink()
    with pytest.raises(StudyError, match='the extra "hospital"'):
        load(head)


@pytest.mark.parametrize("name", ["brain_mask.nii.gz", "brain_mask_on_t1c.nii.gz", "p_t1ce_bet_mask.nii.gz"])
def test_a_mask_is_found_by_its_name(head, name):
    (head / "p_brainmask.nii.gz").rename(head / name)
    assert [study["brain_mask"] for study in find_studies(head)] == [str(head / name)]


def test_a_mask_is_found_beside_an_export_or_in_a_list(head, tmp_path):
    export = save(series_of(head), tmp_path / "export" / "DICOM").parent
    mask = shutil.copy(head / "p_brainmask.nii.gz", export / "brainmask.nii.gz")
    assert find_studies(export)[0]["brain_mask"] == str(mask)
    (tmp_path / "list.csv").write_text("T1c,T1,T2,FLAIR,Brain mask\na.nii,b.nii,c.nii,d.nii,e.nii\n")
    assert find_studies(tmp_path / "list.csv")[0]["brain_mask"] == str(tmp_path / "e.nii")


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("brainmask", lambda image: 0 * image.dataobj, "its brain mask is empty"),
        ("brainmask", lambda image: 1 + 0 * image.dataobj, "too much for a brain"),
        ("brainmask", lambda image: image.dataobj * (np.arange(62) == 30), "too little for a brain"),
        ("t2", lambda image: image.slicer[..., :38], r"its T2 covers \d\d % of the brain"),
        ("t1ce", lambda image: image.slicer[..., :38], r"its T1c covers \d\d % of the brain"),
    ],
)
def test_a_wrong_mask_or_a_partial_scan_fails(head, ending, change, message):
    rewrite(head / f"p_{ending}.nii.gz", change)
    with pytest.raises(PreparationFailed, match=message):
        load(head)


def test_a_failed_registration_gives_a_picture_and_no_mask(head, tmp_path):
    rewrite(head / "p_t2.nii.gz", lambda image: np.random.default_rng(0).integers(0, 900, image.shape, np.int16))
    (outcome,) = segment(head, tmp_path / "out", model="residual_se")
    assert outcome.message.startswith("registration failed: its T2 ") or outcome.message.startswith("its T2 covers")
    assert (tmp_path / "out" / outcome.preparation_picture).stat().st_size > 10_000
    assert outcome.preparation_picture in (tmp_path / "out" / "report.html").read_text()
    assert not list((tmp_path / "out").rglob("*.nii.gz"))


def test_prepared_studies_are_read_back_as_they_were_prepared(head, phantoms, tmp_path):
    shutil.copytree(phantoms / "case0", head.with_name("case0"), ignore=shutil.ignore_patterns("*seg*"))
    out = tmp_path / "out"
    done = cli("prepare", head.parent, out)
    assert done.returncode == 0, done.text
    assert [row["status"] for row in table(out / "cases.csv")] == ["ok", "ok"]
    assert [entry["case"] for entry in json.loads((out / "datalist.json").read_text())["training"]] == ["case0", "p"]
    np.testing.assert_array_equal(load(out / "case0")["image"], load(phantoms / "case0")["image"])
    for source in (out, out / "datalist.json"):
        found = LoadBraind(labelled=True)(find_studies(source)[1])
        assert found["notes"] == []
        np.testing.assert_allclose(found["placement"].grid.spacing, 1, atol=0.01)
        t1c, *_, flair = found["image"]
        assert t1c[found["label"][0] == 3].mean() > 1.5 * np.median(t1c[t1c != 0])
        assert flair[found["label"][0] == 2].mean() > 1.5 * np.median(flair[flair != 0])

    rewrite(out / "case0" / "case0_t1.nii.gz", lambda image: image.dataobj + 1)
    stamp = (out / "p" / "p_t1.nii.gz").stat().st_mtime_ns
    with pytest.raises(RunStopped, match=r"1 of 2 studies failed.*case0_t1\.nii\.gz was edited"):
        prepare_studies(head.parent, out, allow_missing=False)
    assert (out / "p" / "p_t1.nii.gz").stat().st_mtime_ns == stamp
    with pytest.raises(RunStopped, match="cannot lie in the input"):
        prepare_studies(head.parent, head.parent / "out")


@pytest.mark.parametrize("case", ["p", "BraTS-GLI-01245-000", "BraTS-GLI-01245-100"])
def test_a_prepared_label_reads_back_whatever_its_cases_name(study, tmp_path, case):
    expected = np.bincount(load(study, labelled=True)["label"].ravel())
    for path in list(study.iterdir()):
        path.rename(path.with_name(path.name.replace("case0", case)))
    prepare_studies(study, out := tmp_path / "out", label_convention="1/2/4")
    for source in (out, out / case, out / "datalist.json"):
        np.testing.assert_array_equal(np.bincount(load(source, labelled=True)["label"].ravel()), expected)
