import copy

import pytest
import pytorch_optimizer
import torch
from torch import nn

from brats_bundles.training import muon, orthogonal
from helpers import relative_error


@pytest.mark.parametrize(("dtype", "is_the_librarys"), [(torch.float32, False), (torch.bfloat16, True)])
def test_muon_takes_the_librarys_step_in_the_precision_that_the_hardware_has(dtype, is_the_librarys, monkeypatch):
    monkeypatch.setattr(orthogonal, "choose_dtype", lambda _: dtype)
    start = nn.Sequential(nn.Conv3d(8, 16, 3), nn.Conv3d(16, 8, 1), nn.Conv3d(8, 16, 1))
    gradients = [torch.randn_like(parameter) for parameter in start.parameters()]

    def step():
        network = copy.deepcopy(start)
        for parameter, gradient in zip(network.parameters(), gradients, strict=True):
            parameter.grad = gradient.clone()
        muon(network, lr=0.1, adamw_lr=0.01).step()
        return [new.weight - old.weight for new, old in zip(network, start, strict=True)]

    ours = step()
    monkeypatch.setattr(orthogonal, "Muon", pytorch_optimizer.Muon)
    for found, expected in zip(ours, step(), strict=True):
        assert torch.equal(found, expected) == is_the_librarys
        assert relative_error(found, expected) < 0.1


@pytest.mark.parametrize(("max_norm", "sways"), [(None, True), (1.0, False)])
def test_with_clipping_the_size_of_one_gradient_does_not_sway_the_next_step(max_norm, sways):
    start = nn.Conv3d(8, 8, 3)
    inputs = torch.randn(2, 1, 8, 4, 4, 4)

    def change(first_scale):
        network = copy.deepcopy(start)
        optimizer = muon(network, lr=0.1, adamw_lr=0.01, max_norm=max_norm)
        optimizer.load_state_dict(optimizer.state_dict())
        for x, scale in zip(inputs, (first_scale, 1), strict=True):
            optimizer.zero_grad()
            (scale * network(x).square().sum()).backward()
            optimizer.step()
        return network.weight - start.weight

    assert (relative_error(change(100), change(1)) > 0.1) == sways
