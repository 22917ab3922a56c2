"""Selective large receptive field block (MEASegNet, equations 7 to 10)."""

import torch
from torch import Tensor, nn

from brats_bundles.kernels.dispatch import compute_dtype, is_streamed
from brats_bundles.kernels.slabs import map_slabs, output_for
from brats_bundles.layers.channel_attention import ChannelAttention, global_average
from brats_bundles.layers.convolution import DepthwiseConv


class SLRFB(nn.Module):
    """`w · (a + b)`: `a` is a depthwise convolution of `x`, `b` a dilated one of `a`, `w` attention on both."""

    def __init__(self, channels: int, *, kernel_sizes: tuple[int, int] = (3, 5), inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.near = DepthwiseConv(channels, kernel_sizes[0])
        self.far = DepthwiseConv(channels, kernel_sizes[1], dilation=2)
        # Departure: the paper's equations 9 and 10 fit in shape only with a map from 2C to C.
        self.attention = ChannelAttention(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and is_streamed(x):
            return self._forward_in_one_buffer(x)
        a = self.near(x)
        b = self.far(a)
        return (a + b) * self.attention(torch.cat([global_average(a), global_average(b)], dim=1)).to(a.dtype)

    @torch.jit.unused
    def _forward_in_one_buffer(self, x: Tensor) -> Tensor:
        out = output_for(x, x.shape[1], compute_dtype(x), inplace=self.inplace)
        a = map_slabs(self.near.forward_slab, [x], out, halo=self.near.reach)
        average_a = global_average(a)
        reach = self.far.reach
        total = map_slabs(lambda slab: self.far.forward_slab(slab).add_(slab[:, :, reach:-reach]), [a], a, halo=reach)
        gates = self.attention(torch.cat([average_a, global_average(total) - average_a], dim=1))
        return total.mul_(gates.to(total.dtype))
