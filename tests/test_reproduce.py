"""The papers' experiments: overlays, folds and `brats-bundles reproduce`."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from brats_bundles.bundles import read_config
from brats_bundles.cases import split_studies
from brats_bundles.errors import RunStopped
from brats_bundles.experiments.published import TABLES
from brats_bundles.experiments.reproduce import reproduce
from brats_bundles.experiments.runs import network_size
from helpers import ROOT, bundle, cli, config, table

VARIANTS = sorted({(table.model, row.variants) for table in TABLES.values() for row in table.rows})
SMALLEST = {("unetr",): (2, 32), ("swin_unetr",): (12, 64)}


def test_every_overlay_is_in_a_table():
    files = {(path.parents[2].name, path.stem) for path in ROOT.glob("*_bundle/configs/variants/*.json")}
    assert files == {(f"{model}_bundle", name) for model, names in VARIANTS for name in names}


@pytest.mark.parametrize(("model", "variants"), VARIANTS, ids=str)
def test_a_variant_takes_a_step_and_covers_a_brain(model, variants):
    width, size = SMALLEST.get(variants, (8, 32))
    overlays = [f"variants/{name}" for name in variants]
    parser = read_config(model, "train", *overlays, width=width, patch_size=size, precision="float32")
    network, optimizer, loss, prepare, inferer = map(
        parser.get_parsed_content, ("network", "optimizer", "loss", "train#trainer#prepare_batch", "validate#inferer")
    )
    batch = {"image": torch.randn(1, 4, *[size] * 3), "label": torch.randint(4, (1, 1, *[size] * 3), dtype=torch.uint8)}
    image, label = prepare(batch, "cpu")
    before = torch.nn.utils.parameters_to_vector(network.parameters())
    loss(network(image), label).backward()
    optimizer.step()
    moved = torch.nn.utils.parameters_to_vector(network.parameters()) - before
    assert moved.isfinite().all()
    assert moved.any()
    with torch.no_grad():
        assert inferer(torch.randn(1, 4, 35, 21, 26), network.eval()).shape[2:] == (35, 21, 26)
    assert network_size(parser)["giga_multiply_adds"] > 0


@given(st.lists(st.integers(1, 3), min_size=5, max_size=30), st.integers(2, 5), st.integers(0, 9))
def test_folds_hold_out_each_subject_once_and_whole(visits, folds, seed):
    studies = [
        {"case": f"sub-{i}_ses-{visit}", "image": []} for i, count in enumerate(visits) for visit in range(count)
    ]
    parts = [split_studies(studies, seed=seed, val_fraction=0.2, folds=folds, fold=fold) for fold in range(folds)]
    held = [[study["case"] for study in part["validation"]] for part in parts]
    assert sorted(case for part in held for case in part) == sorted(study["case"] for study in studies)
    assert sum(len({case.split("_")[0] for case in part}) for part in held) == len(visits)
    assert max(map(len, held)) - min(map(len, held)) <= 3


def test_a_table_by_cross_validation_resumes_and_its_folds_are_an_ensemble(phantoms, tmp_path):
    options = ["--folds=2", "--epochs=1", "--width=4", "--patch_size=24"]
    assert cli("reproduce", "residual_se", phantoms, tmp_path, *options, "--rows", "With attention").returncode == 0
    home = tmp_path / "residual_se"
    first = (home / "no_se" / "fold0" / "checkpoint.pt").stat().st_mtime_ns
    done = cli("reproduce", "residual_se", phantoms, tmp_path, *options)
    assert done.returncode == 0, done.text
    assert (home / "no_se" / "fold0" / "checkpoint.pt").stat().st_mtime_ns == first
    assert "| With attention and SE | published | 86.70 | 81.30 | 78.70 | 82.23 |" in done.text
    assert "Ours: 5 held-out cases" in done.text
    rows = table(tmp_path / "tables" / "residual_se" / "table.csv")
    assert float(rows[0]["Parameters (M)"]) < float(rows[1]["Parameters (M)"])
    dice = [float(row["dice"]) for path in home.glob("full/*/scores/scores.csv") for row in table(path)]
    assert float(rows[2]["Dice AVG"]) == pytest.approx(100 * sum(dice) / 15, abs=0.01)
    assert [row["epoch"] for row in table(home / "full" / "fold1" / "history.csv")] == ["1"]
    assert (home / "full" / "fold1" / "curves.png").stat().st_size > 5000

    settings = {"dataset_dir": phantoms / "case0", "weights": home / "full", "width": 4}
    done = bundle([], config("residual_se", "inference"), tmp_path, **settings)
    assert done.returncode == 0, done.text
    assert done.text.count("Weights: ") == 2
    with pytest.raises(RunStopped, match="holds runs with"):
        reproduce("residual_se", phantoms, tmp_path, settings={"epochs": 2})


def test_a_mistyped_setting_trains_nothing(phantoms, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps({"learning_rat": 1}))
    with pytest.raises(RunStopped, match="Did you mean learning_rate"):
        reproduce("table7", phantoms, tmp_path, overlay=tmp_path / "mine.json", settings={})
