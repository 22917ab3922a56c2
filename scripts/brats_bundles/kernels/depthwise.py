"""Depthwise 3D convolution for the CPU.

oneDNN has one fast depthwise kernel in 3D: undilated, channels-last and forward. The dilated convolution and both
gradients are rewritten here in terms of it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from brats_bundles.kernels.chunks import channels_last
from brats_bundles.kernels.dispatch import compute_dtype

_GRADIENT_TAPS = 1 << 13
"""Voxels of the output gradient that serve as one kernel."""


def depthwise_conv(x: Tensor, weight: Tensor, bias: Tensor, dilation: int, *, pad_depth: bool = True) -> Tensor:
    """Convolve each channel with its own odd kernel. Sizes are kept, except the depth when `pad_depth` is off."""
    dtype = compute_dtype(x)
    depth, height, width = x.shape[2:]
    reach = weight.shape[-1] // 2
    padding = (reach * pad_depth, reach, reach)
    lattices = _to_lattices(x.to(dtype), dilation)
    weight, bias = weight.to(dtype).repeat(dilation, 1, 1, 1, 1), bias.to(dtype).repeat(dilation)
    out = _from_lattices(_Depthwise.apply(lattices, weight, bias, padding), dilation)
    return out[:, :, : depth - 2 * reach * dilation * (not pad_depth), :height, :width]


def _to_lattices(x: Tensor, step: int) -> Tensor:
    """A dilated convolution is an undilated one on each of the step³ sub-lattices.

    Those along the depth and the height go into the batch. Those along the width become channels, which moves nothing.
    """
    extra = [amount for size in reversed(x.shape[2:]) for amount in (0, -size % step)]
    if any(extra):
        x = F.pad(x, extra)
    n, c, d, h, w = x.shape
    cells = x.permute(0, 2, 3, 4, 1).reshape(n, d // step, step, h // step, step, w // step, step * c)
    return cells.permute(0, 2, 4, 1, 3, 5, 6).contiguous().flatten(0, 2).permute(0, 4, 1, 2, 3)


def _from_lattices(x: Tensor, step: int) -> Tensor:
    _, c, d, h, w = x.shape
    cells = x.permute(0, 2, 3, 4, 1).reshape(-1, step, step, d, h, w, c).permute(0, 3, 1, 4, 2, 5, 6).contiguous()
    return cells.view(-1, d * step, h * step, w * step, c // step).permute(0, 4, 1, 2, 3)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, padding: tuple[int, int, int]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.padding = padding
        return F.conv3d(x, weight, bias, padding=padding, groups=len(weight))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        channels, size = len(weight), weight.shape[-1]
        grad = channels_last(grad)
        grad_x = F.conv3d(grad, weight.flip(2, 3, 4), padding=[size - 1 - p for p in ctx.padding], groups=channels)
        # The weight's gradient is the input convolved with the output's gradient as the kernel.
        padded = F.pad(x.permute(0, 2, 3, 4, 1), [0, 0, *(p for p in reversed(ctx.padding) for _ in range(2))])
        step = max(1, _GRADIENT_TAPS // grad[0, 0, 0].numel())
        grad_weight = torch.zeros_like(weight, dtype=torch.promote_types(weight.dtype, torch.float32))
        for sample, upstream in zip(padded.permute(0, 4, 1, 2, 3).split(1), grad, strict=True):
            for index, kernel in enumerate(upstream.split(step, dim=1)):
                window = sample[:, :, index * step : index * step + kernel.shape[1] + size - 1]
                grad_weight += F.conv3d(channels_last(window), kernel[:, None], groups=channels).transpose(0, 1)
        return grad_x, grad_weight, grad.sum((0, 2, 3, 4)), None
