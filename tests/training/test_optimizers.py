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
