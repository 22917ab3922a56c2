"""Group normalisation and ReLU in two passes over memory, keeping nothing but the input for the backward pass."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from brats_bundles.kernels.buffers import new_volume
from brats_bundles.kernels.chunks import channels_last, group_means, group_statistics, voxel_chunks
from brats_bundles.kernels.dispatch import is_streamed


def group_norm_relu(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, inplace: bool) -> Tensor:
    """`relu(group_norm(x))`. `inplace` takes effect only where gradients are off."""
    if is_streamed(x) and not inplace:
        x, inplace = new_volume(x.shape, x.dtype).copy_(x), True
    return _GroupNormReLU.apply(channels_last(x), weight, bias, groups, eps, inplace and not torch.is_grad_enabled())


class _GroupNormReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, inplace: bool) -> Tensor:
        out = x if inplace else torch.empty_like(x)
        means, inverse_stds = group_statistics(x, groups, eps)
        scales = weight * inverse_stds
        shifts = bias - means * scales
        for sample, result, scale, shift in zip(x, out, scales, shifts, strict=True):
            for values, target in voxel_chunks(sample, result):
                target.copy_(torch.addcmul(shift, values, scale, out=values).relu_())
        ctx.save_for_backward(x, means, inverse_stds, scales, shifts)
        ctx.groups = groups
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, means, inverse_stds, scales, shifts = ctx.saved_tensors
        grad_x = torch.empty_like(x)
        sums, products = torch.zeros_like(means), torch.zeros_like(means)
        for n, upstream in enumerate(channels_last(grad)):
            for values, g, target, passed, on in voxel_chunks(x[n], upstream, grad_x[n], scratch=2):
                torch.addcmul(shifts[n], values, scales[n], out=on).relu_().sign_()
                target.copy_(passed.copy_(g).mul_(on))
                sums[n] += passed.sum(0)
                products[n] += passed.mul_(values.sub_(means[n])).sum(0)
        # Every value also moves its group's mean and standard deviation.
        voxels = x[0, 0].numel()
        slopes = -group_means(products * scales, ctx.groups) * inverse_stds**2 / voxels
        offsets = -group_means(sums * scales, ctx.groups) / voxels - slopes * means
        for n, result in enumerate(grad_x):
            for values, target, passed in voxel_chunks(x[n], result, scratch=1):
                torch.addcmul(offsets[n], values, slopes[n], out=values)
                target.copy_(values.addcmul_(passed.copy_(target), scales[n]))
        return grad_x, (products * inverse_stds).sum(0), sums.sum(0), None, None, None
