from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brats_bundles.cases import find_studies, split_studies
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
        ("Müller 1.2_t1", (" T1c", " T1", " T2", " T2_FLAIR", " seg"), ".NII.GZ", "1/2/4"),
    ],
)
def test_names(tmp_path, prefix, endings, extension, convention):
    *image, label = touch(tmp_path / "HGG" / "deep", prefix, endings, extension)
    touch(tmp_path / "HGG" / "deep", f"._{prefix}", endings, extension)  # Left by macOS.
    assert find_studies(tmp_path) == [{"case": prefix, "image": image, "label": label, "convention": convention}]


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
    assert find_studies(tmp_path)[0]["problem"] == "more than one T1c file: a_t1c.nii.gz, a_t1ce.nii.gz"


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
