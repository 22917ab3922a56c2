import torch

from brats_bundles.training import RegionLoss


def cube(side):
    regions = torch.zeros(1, 3, 40, 40, 40)
    regions[..., :side, :side, :side] = 1
    return regions


def loss(found, truth):
    return RegionLoss()(torch.where(found > 0, 5.0, -20.0), truth)


def test_a_missed_tumour_costs_far_more_than_as_many_false_voxels_in_a_batch_without_tumour():
    assert loss(cube(0), cube(0)) < 1e-4
    assert loss(cube(10), cube(10)) < 1e-3
    assert 0.05 < loss(cube(10), cube(0)) < 0.1
    assert loss(cube(0), cube(10)) > 1


def test_false_voxels_in_a_healthy_patch_count_against_the_batchs_tumour():
    assert loss(torch.cat([cube(10), cube(10)]), torch.cat([cube(10), cube(0)])) > 0.3
