"""Size-keeping convolutions, and MEASegNet's pair of them."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from brats_bundles.kernels.depthwise import depthwise_conv
from brats_bundles.kernels.dispatch import compute_dtype, is_eager_cpu, is_small_cpu, is_streamed
from brats_bundles.kernels.int8 import int8_allowed, int8_conv
from brats_bundles.kernels.slabs import map_slabs, map_voxels, output_for
from brats_bundles.kernels.winograd import winograd_conv, winograd_pays, winograd_slab
from brats_bundles.layers.evonorm import EvoNorm


class JoinedConv(nn.Conv3d):
    """A 3³ convolution of `x`, or of `x` and a skip concatenated.

    Args:
        int8: it may run in int8 under `allow_int8`. Its input must be free of outliers, which would coarsen the rest.
    """

    def __init__(
        self, in_channels: int, out_channels: int, *, bias: bool = True, inplace: bool = False, int8: bool = False
    ) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=bias)
        self.inplace = inplace
        self.int8 = int8

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        parts = [x] if skip is None else [x, skip]
        if not torch.jit.is_scripting() and is_streamed(x):
            dtype = compute_dtype(x)
            out = output_for(x, self.out_channels, dtype, inplace=self.inplace)
            if self.int8 and int8_allowed():
                return int8_conv(parts, self.weight, self.bias, out)
            if is_small_cpu(x) and winograd_pays(x, self.weight):
                return map_slabs(winograd_slab(self.weight, self.bias), parts, out, halo=1)
            weight = self.weight.to(dtype, memory_format=torch.channels_last_3d)
            return map_slabs(partial(F.conv3d, weight=weight, bias=self.bias, padding=(0, 1, 1)), parts, out, halo=1)
        x = x if skip is None else torch.cat(parts, dim=1)
        if not torch.jit.is_scripting() and is_eager_cpu(x) and x.shape[2] <= 2:
            return self._forward_without_autocast(x)
        if not torch.jit.is_scripting() and is_small_cpu(x) and winograd_pays(x, self.weight):
            return winograd_conv(x, self.weight, self.bias)
        return self._conv_forward(x, self.weight, self.bias)

    @torch.jit.unused
    def _forward_without_autocast(self, x: Tensor) -> Tensor:
        """On a volume two planes deep, oneDNN's bfloat16 weight gradient is garbage (PyTorch 2.13)."""
        dtype = compute_dtype(x)
        with torch.autocast("cpu", enabled=False):
            return self._conv_forward(x.to(self.weight.dtype), self.weight, self.bias).to(dtype)


class ChannelMix(nn.Conv3d):
    """A 1³ convolution."""

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x)

    def mix(self, x: Tensor) -> Tensor:
        """On one thread, PyTorch's convolution would copy `x` to channels-first, and leave its result so."""
        if not torch.jit.is_scripting() and is_small_cpu(x):
            return F.linear(x.permute(0, 2, 3, 4, 1), self.weight.flatten(1), self.bias).permute(0, 4, 1, 2, 3)
        return self._conv_forward(x, self.weight, self.bias)


class PointwiseConv(ChannelMix):
    """A 1³ convolution whose result, when streamed, goes into a pooled buffer or over its input."""

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True, inplace: bool = False) -> None:
        super().__init__(in_channels, out_channels, bias=bias)
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and is_streamed(x):
            return self._forward_into_buffer(x)
        return self.mix(x)

    @torch.jit.unused
    def _forward_into_buffer(self, x: Tensor) -> Tensor:
        out = output_for(x, self.out_channels, compute_dtype(x), inplace=self.inplace)
        return map_voxels(self.mix, x, out)


class DepthwiseConv(nn.Conv3d):
    """One odd-sized kernel per channel."""

    bias: Tensor

    def __init__(self, channels: int, kernel_size: int, *, dilation: int = 1) -> None:
        if kernel_size % 2 == 0:
            raise ValueError(f"A depthwise kernel must have an odd size, got {kernel_size}.")
        self.reach = dilation * (kernel_size // 2)
        super().__init__(channels, channels, kernel_size, padding=self.reach, dilation=dilation, groups=channels)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and is_eager_cpu(x):
            return depthwise_conv(x, self.weight, self.bias, self.dilation[0])
        return self._conv_forward(x, self.weight, self.bias)

    @torch.jit.unused
    def forward_slab(self, slab: Tensor) -> Tensor:
        """The result for a CPU slab that brings `reach` planes of its own on both sides."""
        return depthwise_conv(slab, self.weight, self.bias, self.dilation[0], pad_depth=False)


class DoubleConv(nn.Module):
    """Twice: a 3³ convolution with bias, then EvoNorm."""

    def __init__(self, in_channels: int, out_channels: int, *, inplace: bool = False) -> None:
        super().__init__()
        self.conv1 = JoinedConv(in_channels, out_channels, inplace=inplace, int8=in_channels >= 16)  # Not the image.
        self.norm1 = EvoNorm(out_channels, inplace=True)
        self.conv2 = JoinedConv(out_channels, out_channels, inplace=True, int8=True)
        self.norm2 = EvoNorm(out_channels, inplace=True)

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        return self.norm2(self.conv2(self.norm1(self.conv1(x, skip))))
