"""Parallel channel and spatial attention block (MEASegNet, equations 1 to 5)."""

import torch
from torch import Tensor, nn

from brats_bundles.kernels.dispatch import is_streamed
from brats_bundles.kernels.pooling import pool_channels
from brats_bundles.layers.channel_attention import ChannelAttention, global_average
from brats_bundles.layers.convolution import JoinedConv


class PCSAB(nn.Module):
    """`x · channel(x) · spatial(x)`."""

    def __init__(self, channels: int, *, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.channel = ChannelAttention(channels, channels)
        # No bias: the InstanceNorm would cancel it.
        self.spatial = nn.Sequential(JoinedConv(2, 1, bias=False), nn.InstanceNorm3d(1), nn.LeakyReLU(), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        channel = self.channel(global_average(x)).to(x.dtype)
        if not torch.jit.is_scripting() and is_streamed(x):
            spatial = self.spatial(pool_channels(x)).to(x.dtype)
            return (x.mul_(channel) if self.inplace else x * channel).mul_(spatial)
        # `amax` in place of `max` gives NaN gradients under torch.compile.
        pooled = torch.cat([x.max(1, keepdim=True)[0], x.mean(1, keepdim=True)], dim=1)
        return x * channel * self.spatial(pooled).to(x.dtype)
