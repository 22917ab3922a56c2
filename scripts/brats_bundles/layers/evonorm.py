"""EvoNorm-S0 (Liu et al. 2020)."""

import torch
from torch import Tensor, nn

from brats_bundles.kernels.dispatch import is_eager
from brats_bundles.kernels.evonorm import evonorm
from brats_bundles.layers.moments import group_moments


class EvoNorm(nn.Module):
    """`x·sigmoid(v·x) / group_std(x) · γ + β`, with the statistics in float32."""

    def __init__(self, channels: int, *, groups: int = 8, eps: float = 1e-5, inplace: bool = False) -> None:
        super().__init__()
        if channels % groups:
            raise ValueError(f"EvoNorm needs a multiple of {groups} channels, got {channels}.")
        self.groups = groups
        self.eps = eps
        self.inplace = inplace
        self.v = nn.Parameter(torch.ones(channels))
        self.gamma = nn.Parameter(torch.ones(channels))
        self.beta = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and is_eager(x):
            return evonorm(x, self.v, self.gamma, self.beta, self.groups, self.eps, self.inplace)
        _, variance = group_moments(x, self.groups)
        gated = x * torch.sigmoid(self.v.view(-1, 1, 1, 1) * x)
        scale = self.gamma * (variance + self.eps).rsqrt()
        return (gated * scale[:, :, None, None, None] + self.beta.view(-1, 1, 1, 1)).to(x.dtype)
