"""`brats-bundles score`."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest

from brats_bundles.cases import find_studies
from brats_bundles.errors import RunStopped
from brats_bundles.scoring.score import score_masks
from helpers import bundle, cli, config, rewrite, table, to_2023, voxels

AS_2023, AS_DECATHLON = [0, 1, 2, 3, 3], [0, 2, 1, 3, 3]


def copy_labels(cohort, folder, name="{}.nii.gz", values=None):
    for label in cohort.glob("*/*_seg.nii.gz"):
        target = folder / name.format(label.parent.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(label, target)
        if values:
            rewrite(target, lambda image: np.array(values, np.uint8)[image.dataobj])
    return folder


def all_perfect(outcomes):
    assert len(outcomes) == 5
    return all(scores["dice"] == 1 for outcome in outcomes for scores in outcome.scores.values())


def test_no_case_drops_out_of_the_means(phantoms, tmp_path):
    masks = copy_labels(phantoms, tmp_path / "masks")
    (masks / "case1.nii.gz").unlink()
    rewrite(masks / "case3.nii.gz", nib.as_closest_canonical)
    assert not score_masks(masks, phantoms, tmp_path / "out")[1].ok
    rewrite(masks / "case2.nii.gz", lambda image: image.slicer[1:])
    done = cli("score", masks, phantoms, tmp_path / "out")
    assert done.returncode == 1
    assert "case1 counts as a miss: no prediction" in done.text
    assert "case2.nii.gz is on another grid" in done.text
    rows = [row for row in table(tmp_path / "out" / "scores.csv") if row["region"] == "TC"]
    assert [(row["dice"], row["lesion_hd95"]) for row in rows[:3]] == [("1.0", "0.0"), *[("0.0", "374.0")] * 2]
    summary = table(tmp_path / "out" / "summary.csv")[0]
    assert [summary[key] for key in ("region", "metric", "mean", "median", "q1")] == ["WT", "dice", "0.6", "1.0", "0.0"]
    assert len(list((tmp_path / "out" / "report-pictures").iterdir())) == 4


@pytest.mark.parametrize(
    "name", ["{}.nii", "{}_pred.nii.gz", "pred_{}.nii.gz", "{0}_t1ce/{0}_t1ce_seg.nii.gz", "{}/seg.nii.gz"]
)
def test_other_tools_names(name, phantoms, tmp_path):
    assert all_perfect(score_masks(copy_labels(phantoms, tmp_path / "masks", name), phantoms, tmp_path))


def test_either_brats_numbering_against_either(cohort, tmp_path):
    old, new = copy_labels(cohort, tmp_path / "old"), copy_labels(cohort, tmp_path / "new", values=AS_2023)
    to_2023(cohort / "case1")
    assert all_perfect(score_masks(old, cohort, tmp_path))
    assert all_perfect(score_masks(new, cohort, tmp_path))


def test_the_decathlons_numbering_is_never_taken_for_brats(phantoms, tmp_path):
    masks = copy_labels(phantoms, tmp_path / "masks", values=AS_DECATHLON)
    with pytest.raises(RunStopped, match="--pred_convention"):
        score_masks(masks, phantoms, tmp_path)
    assert not (tmp_path / "scores.csv").exists()
    assert all_perfect(score_masks(masks, phantoms, tmp_path, pred_convention="2/1/3"))
    labels = {"background": 0, "edema": 1, "non-enhancing tumor": 2, "enhancing tumour": 3}
    (masks / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert all_perfect(score_masks(masks, phantoms, tmp_path))


@pytest.mark.parametrize("name", ["{}.nii.gz", "{0}/{0}_seg.nii.gz"])
def test_labels_without_scans(name, phantoms, tmp_path):
    masks = copy_labels(phantoms, tmp_path / "masks")
    assert all_perfect(score_masks(masks, copy_labels(phantoms, tmp_path / "old", name), tmp_path))
    unstated = copy_labels(phantoms, tmp_path / "new", name, AS_2023)
    with pytest.raises(RunStopped, match="--label_convention"):
        score_masks(masks, unstated, tmp_path)
    assert all_perfect(score_masks(masks, unstated, tmp_path, label_convention="1/2/3"))


def test_masks_beside_the_labels_are_not_confused_with_them(cohort, tmp_path):
    copy_labels(cohort, cohort, "{0}/{0}.nii.gz")
    (cohort / "case0" / "case0.nii.gz").rename(cohort / "case0" / "case0_2.nii.gz")
    assert [outcome.ok for outcome in score_masks(cohort, cohort, tmp_path)] == [False, *[True] * 4]


def test_a_users_own_summary_is_not_replaced(phantoms, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(RunStopped, match="not a file of ours"):
        score_masks(phantoms, phantoms, tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_evaluating_gives_the_same_scores_and_keeps_a_failed_study(cohort, tmp_path):
    (cohort / "case2" / "case2_t1.nii.gz").write_text("not a scan")
    files = str([config("residual_se", "train"), config("residual_se", "evaluate")])
    assert bundle([], files, tmp_path, dataset_dir=cohort, output_dir="masks", uncertainty=True).returncode == 1
    score_masks(tmp_path / "masks", cohort, tmp_path / "again")
    first, second = (table(tmp_path / folder / "scores.csv") for folder in ("masks", "again"))
    assert len(first) == 15
    assert [{**row, "message": ""} for row in first] == [{**row, "message": ""} for row in second]
    doubt, mask = (voxels(tmp_path / "masks" / name) for name in ("uncertainty/case0.nii.gz", "case0.nii.gz"))
    border = (mask > 0) != np.roll(mask > 0, 1, axis=0)
    assert doubt[border].mean() > 40 > 5 > doubt.mean()


def test_nnunets_labels_follow_its_dataset_json_and_not_their_brats_names(phantoms, tmp_path):
    (tmp_path / "set").mkdir()
    labels = {"background": 0, "edema": 1, "non-enhancing tumor": 2, "enhancing tumour": 3}
    (tmp_path / "set" / "dataset.json").write_text(json.dumps({"labels": labels}))
    name = "BraTS-GLI-00001-000{}.nii.gz"
    truth = copy_labels(phantoms, tmp_path / "set" / "gt_segmentations", name, AS_DECATHLON)
    assert all_perfect(score_masks(copy_labels(phantoms, tmp_path / "masks", name), truth, tmp_path))
    (tmp_path / "set" / "list.csv").write_text("T1c,T1,T2,FLAIR\na-t1c.nii,a-t1n.nii,a-t2w.nii,a-t2f.nii")
    assert find_studies(tmp_path / "set" / "list.csv")[0]["convention"] == "2/1/3"


@pytest.mark.parametrize(
    ("name", "of_truth", "of_masks", "option"),
    [
        ("BraTS-GLI-00001-100{}.nii.gz", AS_2023, None, "pred"),  # 4 is a cavity in BraTS 2024.
        ("BraTS2021_{}.nii.gz", None, [0, 1, 1, 3, 3], "pred"),  # A Decathlon model that finds no necrosis.
        ("{}.nii.gz", [0, 2, 1, 2, 2], [0, 2, 1, 2, 2], "label"),
    ],
)
def test_a_doubtful_numbering_names_its_option(name, of_truth, of_masks, option, phantoms, tmp_path):
    masks = copy_labels(phantoms, tmp_path / "masks", name, of_masks)
    with pytest.raises(RunStopped, match=f"--{option}_convention"):
        score_masks(masks, copy_labels(phantoms, tmp_path / "truth", name, of_truth), tmp_path)


def test_no_other_file_stands_in_for_a_prediction_or_a_label(cohort, tmp_path):
    masks = copy_labels(cohort, tmp_path / "masks", "{}_pred.nii.gz")
    shutil.copy(masks / "case0_pred.nii.gz", masks / "case0_seg.nii.gz")
    (masks / "case1_pred.nii.gz").rename(masks / "case1_followup.nii.gz")
    shutil.copy(masks / "case2_pred.nii.gz", cohort / "case2" / "case2_segm.nii.gz")
    (cohort / "case3" / "case3_t1ce.nii.gz").unlink()
    (cohort / "case3" / "case3_flair.nii.gz").unlink()
    shutil.copy(masks / "case4_pred.nii.gz", cohort / "case4" / "lone_seg.nii.gz")
    with pytest.raises(RunStopped, match="2 of 6 cases"):
        score_masks(masks, cohort, tmp_path)
    messages = [row["message"][:19] for row in table(tmp_path / "scores.csv")[::3]]
    assert messages == ["more than one predi", "no prediction", "more than one label", "", "", "no prediction"]
