"""Every layout, list and format of one study feeds the network the same, and reads its label the same."""

import gzip
import json
import shutil
import time
from itertools import permutations

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.processing import resample_from_to, resample_to_output

from brats_bundles.brats import SEQUENCES
from brats_bundles.cases import find_studies
from brats_bundles.cases.brain import read_brain
from brats_bundles.cases.nifti import to_file_order
from brats_bundles.errors import RunStopped, StudyError
from brats_bundles.metrics import dice
from helpers import load, rewrite, to_2023, voxels

ENDINGS = ("t1ce", "t1", "t2", "flair", "seg")
DECATHLON = {
    "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"},
    "labels": {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
}


@pytest.fixture(scope="module")
def clean(phantoms):
    return load(phantoms / "case0", labelled=True)


@pytest.fixture(scope="module")
def files(phantoms):
    return [phantoms / "case0" / f"case0_{ending}.nii.gz" for ending in ENDINGS]


def save(path, values, like):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(values, nib.load(like).affine).to_filename(path)
    return path


def stack(files, order, axis=-1):
    return np.stack([voxels(files[index]) for index in order], axis)


def renumbered(files, necrosis, oedema, enhancing):
    return np.array([0, necrosis, oedema, 0, enhancing], np.uint8)[voxels(files[4])]


def assert_same(found, clean):
    for key in ("image", "label"):
        np.testing.assert_array_equal(found[key], clean[key])


@pytest.mark.parametrize("start", ["", "imagesTr", "imagesTr/BRATS_001.nii.gz", "dataset.json"])
def test_decathlon(files, clean, tmp_path, start):
    save(tmp_path / "imagesTr" / "BRATS_001.nii.gz", stack(files, (3, 1, 0, 2)), files[0])
    save(tmp_path / "labelsTr" / "BRATS_001.nii.gz", renumbered(files, 2, 1, 3), files[0])
    (tmp_path / "imagesTr" / "._BRATS_001.nii.gz").write_text("left by macOS")
    entry = {"image": "./imagesTr/BRATS_001.nii.gz", "label": "./labelsTr/BRATS_001.nii.gz"}
    (tmp_path / "dataset.json").write_text(json.dumps({**DECATHLON, "training": [entry]}))
    found = load(tmp_path / start, labelled=True)
    assert_same(found, clean)
    assert (found["case"], found["notes"]) == ("BRATS_001", [])
    np.testing.assert_array_equal(found["convention"].to_labels(found["truth"]), renumbered(files, 2, 1, 3))


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        ({"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}, (2, 1, 3)),
        ({"background": 0, "ET": 1, "NETC": 2, "SNFH": 3, "RC": 4}, (2, 3, 1)),
        ({"0": "background", "1": "necrotic core", "2": "Oedema", "3": "enhancing core"}, (1, 2, 3)),
        (None, (1, 2, 3)),
    ],
)
def test_nnunet(files, clean, tmp_path, labels, values):
    (tmp_path / "imagesTr").mkdir()
    for number, index in enumerate((1, 0, 2, 3)):
        shutil.copy(files[index], tmp_path / "imagesTr" / f"a_0001_{number:04}.nii.gz")
    save(tmp_path / "labelsTr" / "a_0001.nii.gz", renumbered(files, *values), files[0])
    if labels:
        names = {"0": "T1", "1": "T1ce", "2": "T2", "3": "Flair"}
        (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": names, "labels": labels}))
        assert_same(load(tmp_path, labelled=True), clean)
    else:
        with pytest.raises(StudyError, match="set --label_convention"):
            load(tmp_path, labelled=True)
        assert_same(load(tmp_path, labelled=True, label_convention="1/2/3"), clean)
    (tmp_path / "imagesTr" / "a_0001_0002.nii.gz").unlink()
    with pytest.raises(StudyError, match="missing"):
        load(tmp_path)
    assert load(tmp_path, allow_missing=True)["missing"] == ["T2"]


@pytest.mark.parametrize(("values", "readable"), [((1, 2, 4), True), ((1, 2, 3), False), ((1, 2, 2), False)])
def test_plain_names_leave_the_convention_open(files, clean, tmp_path, values, readable):
    for path, name in zip(files, ("t1_post", "T1", "T2", "T2-FLAIR"), strict=False):
        shutil.copy(path, tmp_path / f"{name}.nii.gz")
    save(tmp_path / "label.nii", renumbered(files, *values), files[0])
    assert "--label_convention" in load(tmp_path)["notes"][0]
    if readable:
        assert_same(load(tmp_path, labelled=True), clean)
    else:
        with pytest.raises(StudyError, match="no layout or dataset"):
            load(tmp_path, labelled=True)


def test_the_cavity_of_2024_is_outside_the_tumour(study, clean):
    to_2023(study)
    rewrite(study / "case0-seg.nii.gz", lambda image: np.where(image.dataobj == 1, np.uint8(4), image.dataobj))
    for path in list(study.iterdir()):
        path.rename(path.with_name(path.name.replace("case0", "BraTS-GLI-02001-100")))
    np.testing.assert_array_equal(load(study, labelled=True)["label"], clean["label"] * (clean["label"] != 1))


@given(st.sampled_from(list(permutations(range(4)))), st.sampled_from([0, -1]))
def test_an_unnamed_4d_file_is_ordered_by_its_voxels(tmp_path_factory, files, clean, order, axis):
    folder = tmp_path_factory.mktemp("stack")
    save(folder / "scan_0001.nii", stack(files, order, axis), files[0])
    shutil.copy(files[4], folder / "scan_0001_seg.nii.gz")
    assert_same(load(folder, labelled=True), clean)
    assert_same(
        load(folder / "scan_0001.nii", labelled=True, channel_order=",".join(SEQUENCES[index] for index in order)),
        clean,
    )


@pytest.mark.parametrize("extension", [".nrrd", ".mha", ".NRRD"])
@pytest.mark.parametrize("join", [None, SimpleITK.Compose, SimpleITK.JoinSeries])
def test_itk_formats(files, clean, tmp_path, extension, join):
    images = [SimpleITK.DICOMOrient(SimpleITK.ReadImage(path), "ASR") for path in files]
    names = dict(zip(ENDINGS, images, strict=True)) if join is None else {"": join(images[3::-1]), "seg": images[4]}
    for ending, image in names.items():
        written = tmp_path / (f"é a_{ending}".rstrip("_") + extension.lower())
        SimpleITK.WriteImage(image, written, useCompression=True)
        written.rename(written.with_suffix(extension))
    found = load(tmp_path, labelled=True)
    assert_same(found, clean)
    np.testing.assert_allclose(found["placement"].grid.affine, clean["placement"].grid.affine, atol=1e-4)
    stored = to_file_order(found["convention"].to_labels(found["truth"]), found["placement"].grid)
    np.testing.assert_array_equal(stored, SimpleITK.GetArrayFromImage(images[4]).T)


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_itk_file_is_refused(study, extension, compressed):
    original, path = study / "case0_t2.nii.gz", study / f"case0_t2{extension}"
    SimpleITK.WriteImage(SimpleITK.ReadImage(original), path, useCompression=compressed)
    original.unlink()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(StudyError, match=f"cannot read case0_t2{extension}"):
        load(study)


def test_the_content_says_whether_a_file_is_gzipped(study, clean):
    (study / "case0_t1.nii.gz").rename(study / "case0_t1.nii")
    (study / "case0_t2.nii.gz").write_bytes(gzip.decompress((study / "case0_t2.nii.gz").read_bytes()))
    assert_same(load(study, labelled=True), clean)


def on_clean_grid(found, clean):
    """The view that was found, sampled at the clean study's voxels."""
    source, target = (data["placement"].affine(data["image"].shape[1:]) for data in (found, clean))
    shape = clean["image"].shape[1:]
    return np.array(
        [resample_from_to(nib.Nifti1Image(v, source), (shape, target), order=1).dataobj for v in found["image"]]
    )


@settings(max_examples=12)
@given(
    st.sets(st.integers(0, 4), min_size=1).filter(lambda chosen: chosen != {4} and chosen != {0, 1, 2, 3}),
    st.tuples(*[st.floats(0.6, 1.3)] * 3),
    st.permutations(range(3)),
    st.tuples(*[st.sampled_from([1, -1])] * 3),
    st.sampled_from([1, 3]),
)
def test_any_grid_for_any_sequence(tmp_path_factory, files, clean, chosen, spacing, axes, flips, order):
    folder = tmp_path_factory.mktemp("grids")
    for index, path in enumerate(files):
        image = nib.load(path)
        if index in chosen:
            image = nib.Nifti1Image(image.get_fdata(dtype=np.float32), image.affine)
            image = resample_to_output(image, spacing, order=order * (index < 4)).as_reoriented(np.c_[axes, flips])
        image.to_filename(folder / path.stem)
    found = load(folder, labelled=True)
    stored = to_file_order(found["truth"], found["placement"].grid)
    assert stored.shape == nib.load(folder / files[0].stem).shape
    inner = clean["label"][0] > 0
    for ours, theirs in zip(on_clean_grid(found, clean), clean["image"], strict=True):
        assert np.corrcoef(ours[inner], theirs[inner])[0, 1] > 0.8
    assert np.count_nonzero(found["image"].any(axis=0)) == pytest.approx(clean["placement"].mask.sum(), rel=0.25)
    truth = nib.Nifti1Image(found["truth"], found["placement"].grid.affine)
    assert dice(resample_from_to(truth, nib.load(files[4]), order=0).get_fdata() > 0, voxels(files[4]) > 0) > 0.85


def test_a_blurred_rim_does_not_change_the_spread(study):
    scans = [path for path in study.iterdir() if "seg" not in path.name]
    before = read_brain(find_studies(study)[0]["image"])[0]
    for path in scans:
        rewrite(path, lambda image: resample_to_output(nib.Nifti1Image(image.get_fdata(), image.affine), 0.83, order=1))
    after = read_brain(find_studies(study)[0]["image"])[0]
    assert np.count_nonzero(after) == pytest.approx(np.count_nonzero(before), rel=0.06)
    assert after[2][after[2] != 0].std() == pytest.approx(before[2][before[2] != 0].std(), rel=0.12)


@pytest.fixture
def listed(files, tmp_path):
    """The study under names that say nothing, as paths from the folder of a list."""
    (tmp_path / "Müller, 1").mkdir()
    for index, path in enumerate(files):
        shutil.copy(path, tmp_path / "Müller, 1" / f"s{index}.nii.gz")
    return [f"Müller, 1/s{index}.nii.gz" for index in range(5)]


@pytest.mark.parametrize(
    ("layout", "encoding"),
    [
        ('case,T1c,T1,T2,FLAIR,label\n007,"{0}","{1}","{2}","{3}","{4}"\n', "utf-8"),
        (
            "Our cohort;;\r\n\r\nSeg;T2-FLAIR;T2;T1 pre;T1 post;Age;Case ID\r\n{4};{3};{2};{1};{0};61;007\r\n;;;;\r\n",
            "cp1252",
        ),
        ("sep=;\r\n ID ;t1ce_path;t1_path;t2_path;flair_path;mask\r\n007; {0} ;{1};{2};{3};{4};;", "utf-8-sig"),
        ("subject\tt1c\tt1n\tt2w\tt2f\tseg\r007\t{0}\t{1}\t{2}\t{3}\t{4}\r", "utf-16"),
    ],
)
def test_csv_lists(listed, clean, tmp_path, layout, encoding):
    paths = [path.replace("/", "\\") for path in listed] if encoding == "cp1252" else listed
    (tmp_path / "list.csv").write_bytes(layout.format(*paths).encode(encoding))
    found = load(tmp_path / "list.csv", labelled=True)
    assert_same(found, clean)
    assert found["case"] == "007"


@pytest.mark.parametrize(
    "build",
    [
        lambda p: {"training": [{"image": p[:4], "label": p[4], "fold": 0}], "test": []},
        lambda p: {"modality": ["FLAIR", "T2", "T1", "T1c"], "validation": [{"image": p[3::-1], "label": p[4]}]},
        lambda p: [dict(zip(ENDINGS, p, strict=True))],
    ],
)
def test_json_lists(listed, clean, tmp_path, build):
    (tmp_path / "list.json").write_text(json.dumps(build(listed), ensure_ascii=False), encoding="utf-8-sig")
    found = load(tmp_path / "list.json", labelled=True)
    assert_same(found, clean)
    assert found["case"] == "Müller, 1"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "x,y\n1,2\n", "expected a header"),
        ("a.csv", "t1,T1 pre\n1,2\n", "more than one T1 column"),
        ("a.csv", "t1,t2\na,b,c.nii\n", "line 2 has more cells"),
        ("a.csv", "t1,t2\n", "lists no studies"),
        ("a.json", '{"training": [}', "line 1 column 15"),
    ],
)
def test_bad_lists_name_their_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(RunStopped, match=message):
        find_studies(tmp_path / name)


def test_listed_names_are_unique_and_stay_in_the_output_folder(tmp_path):
    (tmp_path / "a.csv").write_text("case,image\n../x,1.nii\nsame,2.nii\nSAME,3.nii\nlost,\n")
    studies = find_studies(tmp_path / "a.csv")
    assert [study["case"] for study in studies] == ["_._x", "same", "SAME_2", "lost"]
    assert "no scan" in studies[3]["problem"]


def test_a_damaged_file_among_4d_studies_is_a_study(files, tmp_path):
    save(tmp_path / "a.nii", stack(files, range(4)), files[0])
    (tmp_path / "b.nii.gz").write_text("not a scan")
    assert [study["case"] for study in find_studies(tmp_path)] == ["a", "b"]


@pytest.mark.parametrize("fault", ["shape", "offset", "promise", "tail"])
def test_bombs_are_refused_at_once(study, fault):
    header = nib.Nifti1Header()
    header.set_data_shape({"shape": (2000,) * 3, "promise": (640,) * 3}.get(fault, (8,) * 3))
    header.set_data_offset(2**30 if fault == "offset" else 352)
    padding = gzip.compress(bytes(2**20)) * (1 if fault == "promise" else 4000)
    (study / "case0_t1.nii.gz").write_bytes(gzip.compress(header.binaryblock) + padding)
    start = time.process_time()
    with pytest.raises(StudyError, match=r"case0_t1\.nii\.gz.*(past|cut short)"):
        load(study)
    assert time.process_time() - start < 1
