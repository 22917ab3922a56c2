"""The shipped weights, held to the figures that they are published with.

`val_dice.csv` has each validation case's Dice. `make test` scores two cases again, and `make test-weights` all.
"""

import os
import sys
from statistics import fmean

import pytest

from brats_bundles.brats import REGIONS
from brats_bundles.bundles import MODELS
from brats_bundles.distribution.contents import read_metadata
from helpers import ROOT, bundle, config, run, table

pytestmark = pytest.mark.parametrize("model", MODELS)

CASES = int(os.environ.get("VAL_CASES", 2))
ROUNDING = 0.005
"""Precisions and processors differ by up to 0.003 in mean Dice."""


def recorded(model):
    return {row["case"]: row for row in table(ROOT / "tests" / "val_dice.csv") if row["model"] == model}


@pytest.fixture(scope="module")
def validation(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    assert run(sys.executable, shared / "unpack.py", folder, "--split", "val", "--limit", CASES).returncode == 0
    return folder / "val"


def test_the_metadata_and_the_card_give_the_mean_of_the_cases(model):
    card = (ROOT / f"{model}_bundle" / "docs" / "README.md").read_text()
    for region in REGIONS:
        claimed = read_metadata(model)["eval_metrics"][f"mean_dice_{region.lower()}"]
        assert claimed == pytest.approx(fmean(float(row[region]) for row in recorded(model).values()), abs=ROUNDING)
        assert f"{claimed:.3f} (" in card


def test_the_weights_reach_their_recorded_dice(model, validation, tmp_path):
    files = str([config(model, "train"), config(model, "evaluate")])
    done = bundle([], files, tmp_path, dataset_dir=validation, output_dir=tmp_path)
    assert done.returncode == 0, done.text
    for region in REGIONS:
        found = {row["case"]: float(row["dice"]) for row in table(tmp_path / "scores.csv") if row["region"] == region}
        assert len(found) == CASES
        assert fmean(found.values()) > fmean(float(recorded(model)[case][region]) for case in found) - ROUNDING
