from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brats_bundles.cases import find_studies, split_studies
from brats_bundles.cases.splitting import subject_of
from brats_bundles.errors import RunStopped

OLD = ("_t1ce", "_t1", "_t2", "_flair", "_seg")


def touch(folder, prefix, endings=OLD, extension=".nii.gz"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{prefix}{ending}{extension}" for ending in endings]
    for path in paths:
        path.touch()
    return list(map(str, paths))


@pytest.mark.parametrize(
    ("prefix", "endings", "extension", "convention"),
    [
        ("Brats18_CBICA_AAB_1", OLD, ".nii.gz", "1/2/4"),
        ("BraTS-GLI-00001-000", ("-t1c", "-t1n", "-t2w", "-t2f", "-seg"), ".nii.gz", "1/2/3"),
        ("UPENN-GBM-00001_11", ("_T1GD", "_T1", "_T2", "_FLAIR", "_segm"), ".nii", "1/2/4"),
        ("subject_t2", OLD, ".nii", "1/2/4"),
        ("Müller 1.2_t1", (" T1c", " T1", " T2", " T2_FLAIR", " seg"), ".NII.GZ", None),
        ("BraTS-GLI-02001-100", ("-t1c", "-t1n", "-t2w", "-t2f", "-seg"), ".nii.gz", "1/2/3/4"),
        ("sub-01_ses-2", ("_ce-gad_run-1_T1w", "_acq-mprage_T1w", "_T2w", "_FLAIR", "_desc-tumor_dseg"), ".nii", None),
    ],
)
def test_names(tmp_path, prefix, endings, extension, convention):
    *image, label = touch(tmp_path / "HGG" / "deep", prefix, endings, extension)
    touch(tmp_path / "HGG" / "deep", f"._{prefix}", endings, extension)  # Left by macOS.
    (study,) = find_studies(tmp_path)
    assert study.pop("convention", None) == convention
    assert study == {"case": prefix, "image": image, "label": label}


SPELLINGS = (
    ("t1ce", "t1c", "T1GD", "t1_post", "T1-Gd", "T1post", "T1+C", "t1w_ce", "T1 post contrast"),
    ("t1", "t1n", "T1w", "t1_pre", "T1-native"),
    ("t2", "T2w"),
    ("flair", "t2f", "T2-FLAIR", "t2_flair", "T2FLAIR", "T2w FLAIR"),
)


@given(
    st.lists(st.text("aé7 _-.", min_size=1, max_size=6).map("p{}x".format), min_size=1, max_size=4, unique=True),
    st.tuples(*map(st.sampled_from, SPELLINGS)),
    st.sampled_from("_-. "),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from([".nii", ".nii.gz", ".nrrd", ".mha"]),
)
def test_any_spelling_in_a_flat_folder(tmp_path_factory, cases, endings, gap, recase, extension):
    root = tmp_path_factory.mktemp("flat")
    expected = {case: touch(root, case + gap, map(recase, endings), recase(extension)) for case in cases}
    assert {study["case"]: study["image"] for study in find_studies(root)} == expected


def test_ucsf_pdgm_among_its_other_files(tmp_path):
    folder = tmp_path / "UCSF-PDGM-0004_nifti"
    *image, label = touch(folder, "UCSF-PDGM-0004", ("_T1c", "_T1", "_T2", "_FLAIR", "_tumor_segmentation"))
    touch(folder, "UCSF-PDGM-0004", ("_T1c_bias", "_T2_bias", "_ADC", "_DTI_eddy_FA", "_brain_segmentation"))
    assert find_studies(tmp_path) == [{"case": "UCSF-PDGM-0004", "image": image, "label": label, "convention": "1/2/4"}]


def test_upenn_gbm_keeps_its_labels_apart(tmp_path):
    case = "UPENN-GBM-00001_11"
    image = touch(tmp_path / "images_structural" / case, case, ("_T1GD", "_T1", "_T2", "_FLAIR"))
    (label,) = touch(tmp_path / "images_segm", case, ["_segm"])
    touch(tmp_path / "automated_segm", case, ["_automated_approx_segm"])
    touch(tmp_path / "images_structural_unstripped" / case, case, ("_T1_unstripped", "_T2_unstripped"))
    assert find_studies(tmp_path) == [{"case": case, "image": image, "label": label, "convention": "1/2/4"}]


def test_bids_with_derivatives(tmp_path):
    image = touch(tmp_path / "sub-01" / "anat", "sub-01", ("_ce-gadolinium_T1w", "_T1w", "_T2w", "_FLAIR"))
    touch(tmp_path / "sub-01" / "dwi", "sub-01", ["_dwi"])
    (label,) = touch(tmp_path / "derivatives" / "manual" / "sub-01" / "anat", "sub-01", ["_desc-tumor_dseg"])
    assert find_studies(tmp_path) == [{"case": "sub-01", "image": image, "label": label}]


def test_an_export_that_names_each_file_after_its_series(tmp_path):
    image = touch(tmp_path / "anna", "", ("13_se2d1r_t1c", "10_se2d1_t1", "2_tse_t2", "5_tir_fla"))
    assert find_studies(tmp_path) == [{"case": "anna", "image": image}]


def test_another_tools_masks_are_neither_labels_nor_studies(tmp_path):
    image = touch(tmp_path / "a", "a", OLD[:4])
    touch(tmp_path / "predictions", "a", ["_seg"])
    assert find_studies(tmp_path) == [{"case": "a", "image": image, "convention": "1/2/4"}]


def test_bare_names_take_the_folders(tmp_path):
    touch(tmp_path / "anna", "", ("t1ce", "t1", "t2", "t2_flair"))
    assert [(s["case"], len(s["image"])) for s in find_studies(tmp_path)] == [("anna", 4)]


def test_subjects_in_one_folder_are_never_mixed(tmp_path):
    touch(tmp_path, "a", OLD[:2])
    touch(tmp_path, "b", OLD[2:4])
    first, second = find_studies(tmp_path)
    assert [bool(path) for path in first["image"] + second["image"]] == [True] * 2 + [False] * 4 + [True] * 2


def test_two_files_for_one_sequence(tmp_path):
    touch(tmp_path, "a", (*OLD, "_t1c"))
    assert find_studies(tmp_path)[0]["problem"].startswith("more than one T1c file: a_t1c.nii.gz, a_t1ce.nii.gz")


def test_kaggles_copies(tmp_path):
    touch(tmp_path, "a", OLD[1:4], ".nii")
    (inner,) = touch(tmp_path / "a_t1ce.nii", "00000116_final", [""], ".nii")
    (label,) = touch(tmp_path, "W39_1998.09.19", ["_Segm"], ".nii")
    (study,) = find_studies(tmp_path)
    assert (study["image"][0], study["label"]) == (inner, label)


def test_namesakes_and_links(tmp_path):
    touch(tmp_path / "x" / "a", "a")
    touch(tmp_path / "z", "A")
    (tmp_path / "y").symlink_to(tmp_path / "x")
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert [study["case"] for study in find_studies(tmp_path)] == ["x_a", "y_a", "z_A"]


def test_a_folder_of_unknown_names_is_a_failed_study_only_if_it_looks_like_one(tmp_path):
    touch(tmp_path / "a", "a")
    touch(tmp_path / "masks", "a", [""])
    touch(tmp_path / "b", "b", ["_seg"])
    assert [(study["case"], "problem" in study) for study in find_studies(tmp_path)] == [("a", False), ("b", True)]


def test_an_empty_folder_among_studies_is_a_failed_study(tmp_path):
    touch(tmp_path / "a", "a")
    for name in ("b", "out", "a/notes"):
        (tmp_path / name).mkdir()
    found = [(study["case"], study.get("problem")) for study in find_studies(tmp_path, tmp_path / "out")]
    assert found == [("a", None), ("b", "its folder is empty")]


def test_a_prediction_is_not_taken_for_the_label(tmp_path):
    touch(tmp_path, "a", (*OLD[:4], "_predicted_seg"))
    assert ["label" in study for study in find_studies(tmp_path)] == [False]


def test_seg_is_preferred_to_a_vaguer_name(tmp_path):
    *image, label, _ = touch(tmp_path, "a", (*OLD, "_segmentation"))
    assert find_studies(tmp_path) == [{"case": "a", "image": image, "label": label, "convention": "1/2/4"}]


def test_nothing_to_find(tmp_path):
    with pytest.raises(RunStopped, match=r"No studies in .*found no NIfTI file"):
        find_studies(tmp_path)
    with pytest.raises(RunStopped, match="is not a folder"):
        find_studies(Path(tmp_path, "absent"))


@given(st.integers(2, 120), st.integers(0, 1000))
def test_split_is_four_to_one_whatever_the_order(count, seed):
    studies = [{"case": f"c{index}"} for index in range(count)]
    split = split_studies(studies, seed=seed, val_fraction=0.2)
    assert len(split["validation"]) == max(1, round(count / 5))
    assert sorted(s["case"] for part in split.values() for s in part) == sorted(s["case"] for s in studies)
    assert split == split_studies(studies[::-1], seed=seed, val_fraction=0.2)


def test_split_keeps_subjects_together_and_follows_the_seed():
    pairs = [("BraTS-GLI-00001-000", "BraTS-GLI-00001-001"), ("BraTS-SSA-00115-000", "BraTS-SSA-00121-000")]
    studies = [{"case": name} for name in (*pairs[0], *pairs[1], *"abcdef")]
    folds = {
        frozenset(study["case"] for study in split_studies(studies, seed=seed, val_fraction=0.3)["validation"])
        for seed in range(30)
    }
    assert len(folds) > 5
    assert all((first in fold) == (second in fold) for fold in folds for first, second in pairs)


@pytest.mark.parametrize(
    "pair",
    [
        ("UPENN-GBM-00001_11", "UPENN-GBM-00001_21"),
        ("UCSF-PDGM-0429", "UCSF-PDGM-0429_FU003d"),
        ("sub-01_ses-a", "sub-01_ses-b"),
        ("p7_baseline", "p7_week12"),
        ("p7_2020-01-31", "p7_2021-11-02"),
    ],
)
def test_time_points_stay_together(pair):
    studies = [{"case": name} for name in (*pair, *"abcd")]
    for seed in range(20):
        fold = [study["case"] for study in split_studies(studies, seed=seed, val_fraction=0.4)["validation"]]
        assert (pair[0] in fold) == (pair[1] in fold)


def test_folders_named_by_date_alone_belong_to_the_patient_above(tmp_path):
    for visit in ("anna/2019-03-12", "anna/2020-01-05", "bob/week-044", "bob/baseline", "2021-02-03", "2021-02-04"):
        (tmp_path / visit).mkdir(parents=True)
        for name in ("t1c", "t1", "t2", "flair"):
            (tmp_path / visit / f"{name}.nii").touch()
    subjects = sorted(map(subject_of, find_studies(tmp_path)))
    assert subjects == ["2021-02-03", "2021-02-04", "anna", "anna", "bob", "bob"]
