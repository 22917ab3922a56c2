"""A float32 3³ convolution for the CPU, with an eighth of the multiplications: Winograd's F(4, 3) along each axis.

A 6³ tile of the input and the kernel are each taken to a basis in which they multiply entry by entry, and the product
gives 4³ outputs (Lavin and Gray 2016). Every step is a matrix product, on few enough tiles to stay in the cache.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

_OUT, _TILE = 4, 6
_TILES_PER_THREAD = 40
_FEWEST_TILES = 27
"""With few tiles, transforming the kernel would outweigh the work on them."""

_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])
"""Where the polynomials are evaluated, besides infinity."""


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INPUT, _KERNEL, _OUTPUT = (
    torch.tensor(matrix, dtype=torch.float32, device="cpu")
    for matrix in (np.linalg.inv(_evaluation(_TILE)).T, _evaluation(3), _evaluation(_OUT))
)


@torch.jit.unused
def winograd_pays(x: Tensor, weight: Tensor) -> bool:
    """Whether `x` is large enough for `weight`, and `weight` wide enough."""
    return len(weight) >= 8 and x[:, 0].numel() >= _FEWEST_TILES * _OUT**3


@torch.jit.unused
def winograd_conv(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`conv3d(x, weight, bias, padding=1)`, channels-last."""
    return _Winograd.apply(x, weight, bias)


def winograd_slab(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """The same for slabs that bring a plane of their own on both sides, without gradients."""
    kernel = _kernel(weight)
    return lambda slab: _convolve(_padded(slab, 0), kernel, bias, (slab.shape[2] - 2, *slab.shape[3:]))


def _along_axes(matrix: Tensor, cubes: Tensor) -> Tensor:
    """Apply the (m, n) `matrix` along each leading axis of (n, n, n, A, B) or (n³, A, B), to give (m³, A, B)."""
    m, n = matrix.shape
    values = cubes
    for done in (1, m, m * m):
        values = torch.bmm(matrix.expand(done, m, n), values.reshape(done, n, -1))
    return values.view(m**3, *cubes.shape[-2:])


def _tiles(volume: Tensor, size: int) -> Iterator[Tensor]:
    """Views of (D, H, W, C) as (size, size, size, layers, rows, columns, C), a few rows of tiles at a time."""
    tiles = volume.unfold(0, size, _OUT).unfold(1, size, _OUT).unfold(2, size, _OUT).permute(4, 5, 6, 0, 1, 2, 3)
    rows = max(1, _TILES_PER_THREAD * torch.get_num_threads() // tiles.shape[5])
    for layers in tiles.split(max(1, rows // tiles.shape[4]), dim=3):
        yield from layers.tensor_split(-(-tiles.shape[4] // rows), dim=4)


def _transformed(matrix: Tensor, tiles: Tensor) -> Tensor:
    return _along_axes(matrix, tiles.contiguous().flatten(3, 5))


def _kernel(weight: Tensor) -> Tensor:
    return _along_axes(_KERNEL, weight.permute(2, 3, 4, 1, 0))


def _padded(x: Tensor, planes: int = 1) -> Tensor:
    """(N, C, D, H, W) as (N, D, H, W, C), with `planes` of zeros at both ends, one at each side, and whole tiles."""
    d, h, w = x.shape[2:]
    sides = [1, 1 + -w % _OUT, 1, 1 + -h % _OUT, planes, planes + (2 - 2 * planes - d) % _OUT]
    return F.pad(x.permute(0, 2, 3, 4, 1), [0, 0, *sides])


def _convolve(padded: Tensor, kernel: Tensor, bias: Tensor | None, size: Sequence[int]) -> Tensor:
    out = padded.new_empty(len(padded), *(length - 2 for length in padded.shape[1:4]), kernel.shape[2])
    for sample, result in zip(padded, out, strict=True):
        for tiles, target in zip(_tiles(sample, _TILE), _tiles(result, _OUT), strict=True):
            values = _along_axes(_OUTPUT.T, torch.bmm(_transformed(_INPUT, tiles), kernel))
            target.copy_((values if bias is None else values.add_(bias)).view(target.shape))
    return out[:, : size[0], : size[1], : size[2]].permute(0, 4, 1, 2, 3)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded = _padded(x)
        ctx.save_for_backward(padded, weight)
        return _convolve(padded, _kernel(weight), bias, x.shape[2:])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        padded, weight = ctx.saved_tensors
        needs_x, _, needs_bias = ctx.needs_input_grad
        upstream = _padded(grad)
        total = grad.new_zeros(_TILE**3, weight.shape[1], len(weight))
        for sample, inner in zip(padded, upstream[:, 1:-1, 1:-1, 1:-1], strict=True):
            for tiles, outputs in zip(_tiles(sample, _TILE), _tiles(inner, _OUT), strict=True):
                total.baddbmm_(_transformed(_INPUT, tiles).mT, _transformed(_OUTPUT, outputs))
        mirrored = weight.flip(2, 3, 4).transpose(0, 1)
        return (
            _convolve(upstream, _kernel(mirrored), None, grad.shape[2:]) if needs_x else None,
            _along_axes(_KERNEL.T, total).unflatten(0, (3, 3, 3)).permute(4, 3, 0, 1, 2),
            grad.sum((0, 2, 3, 4)) if needs_bias else None,
        )
