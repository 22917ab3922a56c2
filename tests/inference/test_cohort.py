"""A cohort run can be repeated, interrupted and pointed at the wrong folder without harm."""

import errno
import os
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch

from brats_bundles.api import segment
from brats_bundles.bundles import read_config
from brats_bundles.cases import find_studies
from brats_bundles.inference.cohort import StudiesFailed
from helpers import ROOT, bundle, cli, config, rewrite, table, voxels

MODEL = "residual_se"


class Pointwise(torch.nn.Conv3d):
    calls = 0

    def forward(self, image):
        Pointwise.calls += 1
        return super().forward(image)


def run(source, out, seed=0, **overrides):
    """The outcomes of `inference.json` with a pointwise network in place of the real one, and how often that ran."""
    torch.manual_seed(seed)
    parser = read_config(MODEL, "inference", dataset_dir=source, output_dir=out)
    parser.update({"network": Pointwise(4, 3, 1), **overrides})
    evaluator, Pointwise.calls = parser.get_parsed_content("evaluator"), 0
    try:
        evaluator.run()
    except StudiesFailed as failure:
        return failure.outcomes, Pointwise.calls
    return evaluator.outcomes, Pointwise.calls


def test_a_rerun_does_only_what_has_changed(cohort, tmp_path):
    out = tmp_path / "out"
    outcomes, calls = run(cohort, out, probabilities=True)
    first = (out / "cases.csv").read_bytes()
    assert calls == 5
    assert run(cohort, out, probabilities=True) == (outcomes, 0)
    assert (out / "cases.csv").read_bytes() == first
    (out / "case0.nii.gz").unlink()
    (out / "probabilities" / "case1_et.nii.gz").unlink()
    scan = cohort / "case2" / "case2_t1.nii.gz"
    before = scan.stat()
    rewrite(scan, lambda image: image.dataobj * np.int16(2))
    os.utime(scan, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(cohort, out, probabilities=True)[1] == 3
    assert run(cohort, out)[1] == 5
    assert list((out / "probabilities").iterdir()) == []


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"tta": True},
        {"cleanup": False},
        {"label_convention": "2/1/3"},
        {"normalization#clip_percentiles": [2, 98]},
    ],
)
def test_other_weights_options_and_overrides_are_not_skipped(study, tmp_path, change):
    run(study, tmp_path / "out")
    assert run(study, tmp_path / "out", **change)[1] > 0
    assert run(study, tmp_path / "out", **change)[1] == 0


def test_one_interface_skips_what_another_finished(study, tmp_path):
    segment(study, tmp_path / "out", model=MODEL)
    assert "skipped" in cli("segment", study, "out", "--model", MODEL, cwd=tmp_path).text
    state = torch.load(ROOT / f"{MODEL}_bundle" / "models" / "model.pt")
    next(iter(state.values())).add_(0.01)
    torch.save(state, tmp_path / "other.pt")
    before = (tmp_path / "out" / "case0.nii.gz").stat().st_ino
    segment(study, tmp_path / "out", model=MODEL, weights=tmp_path / "other.pt")
    assert (tmp_path / "out" / "case0.nii.gz").stat().st_ino != before


def test_a_folder_without_records_is_done_again(study, tmp_path):
    run(study, tmp_path / "out")
    shutil.rmtree(tmp_path / "out" / ".finished")
    (outcome,), calls = run(study, tmp_path / "out")
    assert (outcome.ok, calls) == (True, 1)


def test_a_study_that_now_fails_has_no_mask(study, tmp_path):
    run(study, tmp_path / "out", probabilities=True)
    (study / "case0_t2.nii.gz").write_text("not a scan")
    assert not run(study, tmp_path / "out", probabilities=True)[0][0].ok
    assert list((tmp_path / "out").rglob("*.nii.gz")) == []


def test_an_edited_mask_outlives_reruns(study, tmp_path):
    run(study, tmp_path / "out")
    mask = nib.load(path := tmp_path / "out" / "case0.nii.gz")
    nib.Nifti1Image(np.ones(mask.shape, np.uint8), mask.affine, mask.header).to_filename(path)
    (outcome,), calls = run(study, tmp_path / "out")
    assert ("was edited" in outcome.message, calls) == (True, 0)
    assert voxels(path).all()


def test_a_namesake_from_another_run_is_refused_but_a_moved_study_is_not(cohort, tmp_path):
    out = tmp_path / "out"
    run(cohort / "case0", out)
    mask = (out / "case0.nii.gz").read_bytes()
    for path in list((cohort / "case1").iterdir()):
        path.rename(path.with_name(path.name.replace("case1", "case0")))
    assert "another study of this name" in run(cohort / "case1", out)[0][0].message
    assert (out / "case0.nii.gz").read_bytes() == mask
    assert run((cohort / "case0").rename(tmp_path / "moved"), out)[0][0].ok


def test_results_in_the_input_folder_are_passed_over(study):
    for path in list(study.iterdir()):
        path.rename(path.with_name(path.name.replace("case0", "subject_t2")))
    before = find_studies(study)
    for out in (study, study / "masks"):
        assert run(study, out, probabilities=True)[0][0].ok
    assert find_studies(study) == before


def test_no_input_is_overwritten(study, tmp_path):
    run(study, tmp_path / "out")
    mask = (tmp_path / "out" / "case0.nii.gz").read_bytes()
    listing = "t1c,t1,t2,flair,label\n" + ",".join([*find_studies(study)[0]["image"], "out/case0.nii.gz"])
    (tmp_path / "cases.csv").write_text(listing)
    assert "one of the input files" in run(tmp_path / "cases.csv", tmp_path / "out", seed=1)[0][0].message
    assert (tmp_path / "out" / "case0.nii.gz").read_bytes() == mask
    with pytest.raises(ValueError, match="not a file of ours"):
        segment(tmp_path / "cases.csv", tmp_path, model=MODEL)
    assert (tmp_path / "cases.csv").read_text() == listing


def test_a_full_disk_leaves_no_part_of_a_file(study, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ValueError, match=r"Cannot write .*cases\.csv: No space"):
        segment(study, tmp_path / "out", model=MODEL)
    assert list((tmp_path / "out").iterdir()) == []


def test_scores_survive_a_skip(study, tmp_path):
    tables = []
    for _ in range(2):
        parser = read_config(MODEL, "train", "evaluate", dataset_dir=study, output_dir=tmp_path / "out")
        parser.get_parsed_content("validate#evaluator").run()
        tables.append((table(tmp_path / "out" / "scores.csv"), (tmp_path / "out" / "case0.nii.gz").stat().st_ino))
        (tmp_path / "out" / "scores.csv").unlink()
    assert tables[0] == tables[1]


@pytest.mark.parametrize(
    ("name", "option", "meant"),
    [("inference", "ouput_dir", "output_dir"), ("train", "network_def#widht", "width")],
)
def test_the_bundle_command_refuses_a_mistyped_option(study, tmp_path, name, option, meant):
    done = bundle([], config(MODEL, name), tmp_path, dataset_dir=study, **{option: 8})
    assert done.returncode == 1
    assert f"no option --{option}. Did you mean {meant}?" in done.text
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize(
    ("words", "meant"), [(["segment", "a", "b", "--alow_missing"], "--allow_missing"), (["chek", "a"], "check")]
)
def test_the_command_suggests_what_was_meant(words, meant):
    done = cli(*words)
    assert (done.returncode, f"Did you mean {meant}?" in done.text) == (2, True)


def test_check_reports_and_writes_nothing(cohort):
    (cohort / "case1" / "case1_t2.nii.gz").unlink()
    rewrite(cohort / "case2" / "case2_seg.nii.gz", lambda image: image.dataobj * np.uint8(9))
    shutil.copytree(cohort / "case3", cohort / "copy")
    before = sorted(cohort.rglob("*"))
    done = cli("check", ".", cwd=cohort)
    assert done.returncode == 1
    for line in (
        f"case0: ok\n    T1c: {cohort}/case0/case0_t1ce.nii.gz",
        "case1: failed: missing T2",
        "case2: can be segmented, but not scored or trained on",
        "case3 and copy_case3 are the same scan",
        "2 of 6 studies",
    ):
        assert line in done.text
    assert sorted(cohort.rglob("*")) == before
