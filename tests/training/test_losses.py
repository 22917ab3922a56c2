import torch

from brats_bundles.training import RegionLoss


def test_on_an_empty_region_a_stray_voxel_costs_little_and_a_blob_much():
    def loss(wrong):
        logits = torch.full((1, 3, 20, 20, 20), -20.0)
        logits.view(3, -1)[:, :wrong] = 3
        return RegionLoss()(logits, torch.zeros_like(logits))

    assert loss(0) < 1e-4
    assert loss(1) < 0.05
    assert loss(1000) > 0.9
