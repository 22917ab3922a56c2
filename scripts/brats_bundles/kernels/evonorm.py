"""EvoNorm-S0 in two passes over memory, keeping nothing but its input for the backward pass."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from brats_bundles.kernels.chunks import channels_last, group_means, group_statistics, voxel_chunks


def evonorm(x: Tensor, v: Tensor, gamma: Tensor, beta: Tensor, groups: int, eps: float, inplace: bool) -> Tensor:
    """`x·sigmoid(v·x) / group_std(x) · gamma + beta`. `inplace` takes effect only where gradients are off."""
    return _EvoNorm.apply(channels_last(x), v, gamma, beta, groups, eps, inplace and not torch.is_grad_enabled())


class _EvoNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, v: Tensor, gamma: Tensor, beta: Tensor, groups: int, eps: float, inplace: bool
    ) -> Tensor:
        out = x if inplace else torch.empty_like(x)
        means, inverse_stds = group_statistics(x, groups, eps)
        for sample, result, scale in zip(x, out, gamma * inverse_stds, strict=True):
            for values, target, gated in voxel_chunks(sample, result, scratch=1):
                torch.mul(values, v, out=gated).sigmoid_().mul_(values)
                target.copy_(torch.addcmul(beta, gated, scale, out=gated))
        ctx.save_for_backward(x, v, gamma, means, inverse_stds)
        ctx.groups = groups
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, v, gamma, means, inverse_stds = ctx.saved_tensors
        grad_x = torch.empty_like(x)
        grad_v, grad_gamma, grad_beta = (torch.zeros_like(means[0]) for _ in range(3))
        for sample, upstream, result, mean, inverse_std in zip(
            x, channels_last(grad), grad_x, means, inverse_stds, strict=True
        ):
            scale = gamma * inverse_std
            grad_scale = torch.zeros_like(scale)
            for values, g, target, gate, direct, through_gate in voxel_chunks(sample, upstream, result, scratch=3):
                torch.mul(values, v, out=gate).sigmoid_()
                grad_beta += direct.copy_(g).sum(0)
                grad_scale += torch.mul(direct.mul_(gate), values, out=through_gate).sum(0)
                through_gate.addcmul_(through_gate, gate, value=-1)  # g·x·s·(1 - s)
                target.copy_(direct.addcmul_(through_gate, v).mul_(scale))
                grad_v.addcmul_(through_gate.mul_(values).sum(0), scale)
            grad_gamma += grad_scale * inverse_std
            # Every value also moves its group's standard deviation.
            slope = -group_means(grad_scale * scale, ctx.groups) * inverse_std**2 / sample[0].numel()
            offset = -slope * mean
            for values, target, total in voxel_chunks(sample, result, scratch=1):
                target.copy_(total.copy_(target).addcmul_(values, slope).add_(offset))
        return grad_x, grad_v, grad_gamma, grad_beta, None, None, None
