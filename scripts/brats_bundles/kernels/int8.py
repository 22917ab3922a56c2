"""A 3³ convolution in 8-bit integers, for CPU inference.

Each input channel is scaled to its own range in the volume at hand, so nothing is calibrated, stored or clipped.
Those scales fold into the weights, and the zero points into the bias.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

from brats_bundles.kernels.slabs import SlabFormat, map_slabs

_allowed = ContextVar("int8", default=False)


@contextmanager
def allow_int8(allowed: bool = True) -> Iterator[None]:
    """Let the layers that tolerate it use int8 within this block, where the CPU has the instructions."""
    token = _allowed.set(allowed and has_int8())
    try:
        yield
    finally:
        _allowed.reset(token)


@torch.jit.unused
def int8_allowed() -> bool:
    """Whether this is inside `allow_int8`."""
    return _allowed.get()


def has_int8() -> bool:
    """Whether this is an x86 CPU with AVX2 or more, for which oneDNN has fast int8 kernels."""
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


@cache
def _largest_weight() -> int:
    """Without VNNI or AMX, oneDNN adds pairs of products in 16 bits, which only 7-bit weights never overflow."""
    convolve = _PackedConv(torch.full((16, 16, 3, 3, 3), 127), torch.ones(16), torch.zeros(16), torch.float32)
    sums = convolve(torch.full((1, 16, 3, 3, 3), 255, dtype=torch.uint8))
    return 127 if (sums == 255 * 127 * 16 * 27).all() else 63


def int8_conv(inputs: Sequence[Tensor], weight: Tensor, bias: Tensor | None, out: Tensor) -> Tensor:
    """Fill `out`, which may be one of the inputs, with the size-keeping convolution of their concatenation."""
    with torch.autocast("cpu", enabled=False):
        low, high = (torch.cat(ends).float() for ends in zip(*map(_channel_range, inputs), strict=True))
        low, high = low.clamp(max=0), high.clamp(min=1e-6)  # The padding is zero, so zero must have a code.
        steps = (high - low) / 254
        zeros = (-low / steps).round()
        codes = weight.permute(0, 2, 3, 4, 1) * steps
        scales = torch.maximum(codes.amax((1, 2, 3, 4)), -codes.amin((1, 2, 3, 4))).clamp(min=1e-30)
        scales /= _largest_weight()
        codes = codes.div_(scales.view(-1, 1, 1, 1, 1)).round_()
        offsets = -(codes.sum((1, 2, 3)) @ zeros) * scales  # NaN anywhere in the input reaches the output by this.
        convolve = _PackedConv(
            codes.permute(0, 4, 1, 2, 3), scales, offsets if bias is None else offsets + bias, out.dtype
        )
        return map_slabs(convolve, inputs, out, halo=1, format=_Bytes(steps, zeros))


def _channel_range(x: Tensor) -> tuple[Tensor, Tensor]:
    rows = x.permute(0, 2, 3, 4, 1).flatten(3).flatten(0, 2)  # PyTorch reduces fast only across wide rows.
    # Positive floats are ordered as their bits are, and integers reduce faster. A top below zero is not used.
    top = rows.view(torch.int16).amax(0).view(x.dtype) if x.element_size() == 2 else rows.amax(0)
    return rows.amin(0).view(-1, x.shape[1]).amin(0), top.view(-1, x.shape[1]).amax(0)


class _Bytes(SlabFormat):
    margin = 1

    def __init__(self, steps: Tensor, zeros: Tensor) -> None:
        super().__init__(zeros.to(torch.uint8))
        self.gains, self.offsets = 1 / steps, zeros + 0.5  # The cast to bytes rounds down.

    def store(self, sources: Sequence[Tensor], planes: Tensor) -> None:
        scratch = torch.empty_like(planes[:, :, :1], dtype=torch.float32, memory_format=torch.channels_last_3d)
        parts = scratch.split([x.shape[1] for x in sources], dim=1)
        values = scratch.permute(0, 2, 3, 4, 1)
        for index in range(planes.shape[2]):
            for part, source in zip(parts, sources, strict=True):
                part.copy_(source[:, :, index : index + 1])
            torch.addcmul(self.offsets, values, self.gains, out=values)
            planes[:, :, index : index + 1] = scratch


class _PackedConv:
    """An unpadded convolution of bytes with whole-number weights, times `scales`, plus `bias`."""

    def __init__(self, codes: Tensor, scales: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self.geometry = ([1] * 3, [0] * 3, [1] * 3, 1)  # Stride, padding, dilation and groups.
        weight = codes.to(torch.int8, memory_format=torch.contiguous_format)
        packed = torch.ops.onednn.qconv_prepack(weight, scales, 1.0, 0, *self.geometry, None)
        self.parameters = (packed, scales, torch.zeros_like(scales, dtype=torch.long), bias)
        self.dtype = dtype

    def __call__(self, x: Tensor) -> Tensor:
        return torch.ops.onednn.qconv_pointwise(
            x, 1.0, 0, *self.parameters, *self.geometry, 1.0, 0, self.dtype, "none", [], ""
        )
