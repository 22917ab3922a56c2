"""Flips, the ensemble and probability maps."""

import numpy as np
import pytest
import torch

from brats_bundles.api import segment
from brats_bundles.inference import WholeBrainInferer
from brats_bundles.logits import region_logits
from helpers import bundle, cli, config, voxels


def test_a_regions_probability_is_the_sum_of_its_classes():
    logits = 5 * torch.randn(2, 4, 50)
    _, necrosis, oedema, enhancing = logits.softmax(1).unbind(1)
    expected = torch.stack([necrosis + enhancing, necrosis + oedema + enhancing, enhancing], 1)
    torch.testing.assert_close(region_logits(logits).sigmoid(), expected)
    np.testing.assert_allclose(region_logits(logits[0].numpy(), axis=0), region_logits(logits)[0], atol=1e-5)


@pytest.mark.parametrize("axis", [2, 3, 4])
def test_with_tta_a_mirrored_brain_gets_the_mirrored_result(axis):
    network, x = torch.nn.Conv3d(4, 3, 3, padding=1), torch.randn(1, 4, 5, 6, 7)
    with torch.no_grad():
        for tta in (True, "false"):
            inferer = WholeBrainInferer(precision="float32", tta=tta)
            mirrored = inferer(x.flip(axis), network).flip(axis)
            assert torch.allclose(mirrored, inferer(x, network), atol=1e-4) == (tta is True)


def test_the_ensemble_is_the_mean_of_the_bundles_probabilities(study, tmp_path):
    for model in ("measegnet", "residual_se"):
        segment(study, tmp_path / model, model=model, probabilities=True)
    assert cli("segment", study, tmp_path / "both", "--model", "ensemble", "--probabilities").returncode == 0
    for region in ("wt", "tc", "et"):
        first, second, both = (
            voxels(tmp_path / folder / "probabilities" / f"case0_{region}.nii.gz").astype(float)
            for folder in ("measegnet", "residual_se", "both")
        )
        assert np.abs(first - second).max() > 10
        assert np.abs(both - (first + second) / 2).max() <= 1

    files = str([config("measegnet", name) for name in ("train", "evaluate", "ensemble")])
    assert bundle([], files, tmp_path, dataset_dir=study, output_dir="scored").returncode == 0
    np.testing.assert_array_equal(*(voxels(tmp_path / folder / "case0.nii.gz") for folder in ("both", "scored")))


def test_without_cleanup_the_mask_is_the_thresholded_map(study, tmp_path):
    options = ["--tta", "--cleanup", "false", "--probabilities", "--model", "measegnet"]
    assert cli("segment", study, tmp_path, *options).returncode == 0
    mask, percent = voxels(tmp_path / "case0.nii.gz"), voxels(tmp_path / "probabilities" / "case0_et.nii.gz")
    assert (mask == 4).any()
    np.testing.assert_array_equal((mask == 4)[percent != 50], (percent > 50)[percent != 50])
