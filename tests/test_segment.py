"""Segmenting with the shipped weights, through the three interfaces."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image

from brats_bundles.api import segment
from brats_bundles.cases.phantom import write_phantom
from brats_bundles.metrics import dice
from helpers import ROOT, bundle, cli, config, rewrite, table, to_2023, voxels


def test_demo(tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert done.returncode == 0, done.text
    mask, truth = (voxels(tmp_path / "demo" / name) for name in ("synthetic.nii.gz", "synthetic/synthetic_seg.nii.gz"))
    assert dice(mask > 0, truth > 0) > 0.85
    assert dice(mask == 4, truth == 4) > 0.7
    assert f"Report: {Path('demo', 'report.html')}" in done.text
    picture = np.asarray(Image.open(tmp_path / "demo" / "overlay.png"))[60:-30]
    assert (picture[..., 0] != picture[..., 2]).sum() > 2000


def test_real_cases_as_published(shared, tmp_path):
    overlay = str([config("residual_se", "train"), config("residual_se", "evaluate")])
    for case in sorted((shared / "originals").iterdir())[1::2]:
        shutil.copytree(case, tmp_path / "data" / case.name)
    done = bundle(["evaluating"], overlay, tmp_path, dataset_dir="data", output_dir=tmp_path)
    assert done.returncode == 0, done.text
    cases, scores = table(tmp_path / "cases.csv"), table(tmp_path / "scores.csv")
    assert [row["label_convention"] for row in cases] == ["1/2/3", "1/2/4"]
    whole = [float(row["dice"]) for row in scores if row["region"] == "WT"]
    assert np.mean(whole) > 0.8
    for row, reported in zip(cases, whole, strict=True):
        mask, label = tmp_path / f"{row['case']}.nii.gz", next((shared / "originals" / row["case"]).glob("*seg*"))
        assert dice(voxels(mask) > 0, voxels(label) > 0) == pytest.approx(reported, abs=1e-5)
        assert float(row["wt_ml"]) == pytest.approx((voxels(mask) > 0).sum() / 1000)
        assert set(np.unique(voxels(mask))) <= {0, *map(int, row["label_convention"].split("/"))}


def test_interfaces_namings_and_orientations_agree(tmp_path):
    data = tmp_path / "1e3"
    for name in ("old", "new"):
        write_phantom(data / name, case=name, scale=0.5)
    to_2023(data / "new")
    for path in (data / "new").iterdir():
        rewrite(path, nib.as_closest_canonical)
    assert cli("segment", "1e3", "$cli", cwd=tmp_path).returncode == 0
    done = bundle(["inference"], config("measegnet", "inference"), tmp_path, dataset_dir=data, output_dir="bundle")
    assert done.returncode == 0
    segment(data, tmp_path / "python", label_convention="1/2/3")
    old = voxels(tmp_path / "$cli" / "old.nii.gz")
    assert set(np.unique(old)) == {0, 1, 2, 4}
    np.testing.assert_array_equal(voxels(tmp_path / "$cli" / "new.nii.gz")[::-1, ::-1], np.minimum(old, 3))
    np.testing.assert_array_equal(voxels(tmp_path / "bundle" / "old.nii.gz"), old)
    np.testing.assert_array_equal(voxels(tmp_path / "python" / "old.nii.gz"), np.minimum(old, 3))


def test_bad_studies_fail_alone(cohort, tmp_path):
    (cohort / "case0" / "case0_flair.nii.gz").unlink()
    (cohort / "case2" / "case2_t1.nii.gz").write_text("not a scan")
    rewrite(cohort / "case3" / "case3_seg.nii.gz", lambda image: image.dataobj * np.uint8(9))
    (tmp_path / "out" / "case4.nii.gz").mkdir(parents=True)
    done = cli("segment", cohort, tmp_path / "out", "--model", "residual_se")
    assert done.returncode == 1
    assert "case0 failed: missing FLAIR" in done.text
    rows = table(tmp_path / "out" / "cases.csv")
    assert [row["status"] for row in rows] == ["failed", "ok", "failed", "ok", "failed"]
    assert "cannot read case2_t1.nii.gz" in rows[2]["message"]
    assert "unknown label value 9" in rows[3]["message"]
    assert [o.ok for o in segment(cohort, tmp_path / "again", model="residual_se")] == [False, True, False, True, True]


def test_a_missing_sequence_needs_the_option(study, tmp_path):
    (study / "case0_t1.nii.gz").unlink()
    (refused,) = segment(study, tmp_path / "out", model="residual_se")
    assert not refused.ok and "--allow_missing" in refused.message
    assert cli("segment", study, tmp_path / "out", "--model", "residual_se", "--allow_missing").returncode == 0
    overlay = str([config("residual_se", "train"), config("residual_se", "evaluate")])
    assert bundle([], overlay, tmp_path, dataset_dir=study, output_dir="scores", allow_missing="true").returncode == 0
    for folder in ("out", "scores"):
        assert [(row["status"], row["missing"]) for row in table(tmp_path / folder / "cases.csv")] == [("ok", "T1")]


def test_a_name_is_never_a_formula(tmp_path):
    write_phantom(tmp_path / "in", case="=1+1", scale=0.2)
    segment(tmp_path / "in", tmp_path, model="residual_se")
    assert table(tmp_path / "cases.csv")[0]["case"] == "'=1+1"
    assert (tmp_path / "=1+1.nii.gz").exists()


def test_an_empty_folder(tmp_path):
    done = bundle([], config("measegnet", "inference"), tmp_path, dataset_dir=tmp_path)
    assert done.returncode == 1
    assert f"No studies in {tmp_path}" in done.text


def test_a_mistyped_flag_runs_nothing(study, tmp_path):
    assert cli("segment", study, tmp_path / "out", "--modle", "residual_se").returncode == 2
    assert not (tmp_path / "out").exists()


def test_a_copied_bundle_without_weights_is_an_error(study, tmp_path):
    shutil.copytree(ROOT / "measegnet_bundle" / "configs", tmp_path / "copy" / "configs")
    done = bundle([], "copy/configs/inference.json", tmp_path, dataset_dir=study)
    assert done.returncode == 1
    assert f"no weights file at {tmp_path}/copy/models/model.pt" in done.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"model": state}, "do not fit"),
        (lambda state: dict(list(state.items())[1:]), "1 tensors differ"),
        (lambda state: {name: tensor * torch.nan for name, tensor in state.items()}, "NaN"),
        (lambda state: torch.nn.ReLU(), "no PyTorch state dict"),
    ],
)
def test_unfit_weights_are_an_error(change, message, study, tmp_path):
    torch.save(change(torch.load(ROOT / "residual_se_bundle" / "models" / "model.pt")), tmp_path / "w.pt")
    with pytest.raises(ValueError, match=message):
        segment(study, tmp_path, model="residual_se", weights=tmp_path / "w.pt")


@pytest.mark.parametrize("option", ["model", "label_convention", "device", "precision"])
@pytest.mark.parametrize("value", ["wrong", "$1/0"])
def test_wrong_options_are_named(option, value, study, tmp_path):
    with pytest.raises(ValueError, match=option):
        segment(study, tmp_path, **{"model": "residual_se", option: value})
