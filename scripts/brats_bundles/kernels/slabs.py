"""Local operations run slab by slab along the depth, so that a result can overwrite its own input."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from brats_bundles.kernels.buffers import new_volume
from brats_bundles.kernels.dispatch import compute_dtype

SLAB_VALUES = 1 << 22


class SlabFormat:
    """How a slab holds its values: by default as they are. `zero` stands for zero, per channel or for all."""

    margin = 0
    """Rows and columns of zero around each plane."""

    def __init__(self, zero: Tensor) -> None:
        self.zero = zero.view(-1, 1, 1, 1)

    def store(self, sources: Sequence[Tensor], planes: Tensor) -> None:
        """Write the concatenation of `sources` into `planes`."""
        for target, source in zip(planes.split([x.shape[1] for x in sources], dim=1), sources, strict=True):
            target.copy_(source)


def map_slabs(
    operation: Callable[[Tensor], Tensor],
    inputs: Sequence[Tensor],
    out: Tensor,
    *,
    halo: int,
    format: SlabFormat | None = None,
) -> Tensor:
    """Fill `out`, which may be one of the inputs, with `operation` of their concatenation.

    `operation` gets a channels-last slab with `halo` more planes on both sides, zero beyond the volume, and returns
    the planes between them.
    """
    format = format or SlabFormat(out.new_zeros(1))
    batch, _, depth, height, width = out.shape
    channels, margin = sum(x.shape[1] for x in inputs), format.margin
    widest = max(channels, out.shape[1], 16)  # oneDNN may pad fewer channels to 16.
    step = min(depth, max(2 * halo, 4, SLAB_VALUES // (batch * widest * height * width)))
    window = new_volume((batch, channels, step + 2 * halo, height + 2 * margin, width + 2 * margin), format.zero.dtype)
    window[:, :, : None if margin else halo] = format.zero
    interior = window[..., margin : margin + height, margin : margin + width]
    held = halo  # Planes at the start of the window that are already in place.
    for start in range(0, depth, step):
        stop = min(start + step, depth)
        slab = window[:, :, : stop - start + 2 * halo]
        fresh = [x[:, :, start - halo + held : stop + halo] for x in inputs]
        filled = held + fresh[0].shape[2]
        format.store(fresh, interior[:, :, held:filled])
        slab[:, :, filled:] = format.zero
        out[:, :, start:stop] = operation(slab)
        if stop < depth:
            held = 2 * halo
            window[:, :, :held] = window[:, :, step:]
    return out


def map_voxels(operation: Callable[[Tensor], Tensor], x: Tensor, out: Tensor) -> Tensor:
    """Fill `out`, which may be `x`, with an `operation` that looks at one voxel at a time."""
    step = max(1, SLAB_VALUES // (2 * max(x[:, :, 0].numel(), out[:, :, 0].numel())))
    for source, target in zip(x.split(step, dim=2), out.split(step, dim=2), strict=True):
        target.copy_(operation(source))
    return out


def double_slabs(operation: Callable[[Tensor], Tensor], x: Tensor, shape: Sequence[int], *, halo: int) -> Tensor:
    """`operation(x)` cropped to `shape`, where it doubles each size and looks at most `halo` planes far."""
    out = new_volume(shape, compute_dtype(x))
    step = max(1, 6 * halo, SLAB_VALUES // (2 * out[:, :, 0].numel()))
    for start in range(0, x.shape[2], step):
        before = min(halo, start)
        doubled = operation(x[:, :, start - before : start + step + halo])
        target = out[:, :, 2 * start : 2 * (start + step)]
        target.copy_(doubled[:, :, 2 * before : 2 * before + target.shape[2], : shape[3], : shape[4]])
    return out


def output_for(x: Tensor, channels: int, dtype: torch.dtype, *, inplace: bool) -> Tensor:
    """`x` itself where it may and can hold the result, otherwise a new volume on its grid."""
    if (
        inplace
        and x.shape[1] == channels
        and x.dtype == dtype
        and x.is_contiguous(memory_format=torch.channels_last_3d)
    ):
        return x
    return new_volume((x.shape[0], channels, *x.shape[2:]), dtype)
