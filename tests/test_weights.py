"""The shipped weights, held to the figures that they are published with."""

import sys
from statistics import fmean

import pytest

from brats_bundles.brats import REGIONS
from brats_bundles.bundles import MODELS
from brats_bundles.distribution.contents import read_metadata
from helpers import ROOT, bundle, config, run, table

ROUNDING = 0.005
"""Precisions and processors differ by about 0.001 in mean Dice."""


@pytest.fixture(scope="module")
def validation(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    assert run(sys.executable, shared / "unpack.py", folder, "--split", "val").returncode == 0
    return folder / "val"


@pytest.mark.parametrize("model", MODELS)
def test_the_weights_reach_the_dice_of_their_metadata_and_card(model, validation, tmp_path):
    files = str([config(model, "train"), config(model, "evaluate")])
    done = bundle([], files, tmp_path, dataset_dir=validation, output_dir=tmp_path)
    assert done.returncode == 0, done.text
    rows, claimed = table(tmp_path / "scores.csv"), read_metadata(model)["eval_metrics"]
    card = (ROOT / f"{model}_bundle" / "docs" / "README.md").read_text()
    for region in REGIONS:
        dice = [float(row["dice"]) for row in rows if row["region"] == region]
        assert len(dice) == 14
        assert fmean(dice) > claimed[f"mean_dice_{region.lower()}"] - ROUNDING
        assert f"{claimed[f'mean_dice_{region.lower()}']:.3f} (" in card
