"""Inferers that carry the precision and the memory layout, so that every caller of the configs gets them."""

import logging
import math
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import torch
from monai.inferers import Inferer, sliding_window_inference
from monai.utils import convert_to_tensor
from torch import Tensor, nn

from brats_bundles.hardware import choose_dtype, free_memory, keep_freed_memory, release_freed_memory
from brats_bundles.kernels.chunks import channels_last
from brats_bundles.kernels.int8 import allow_int8
from brats_bundles.logits import mean_logits
from brats_bundles.options import is_on

logger = logging.getLogger(__name__)

_LIVE_VALUES = {"cpu": 200, "cuda": 500}
"""A bound on the activations alive at once, per input voxel, for both networks at their default widths."""
_MAX_VOXELS = 2**24
"""Keeps the widest tensor within the 32-bit indices that some CUDA operators use."""
_SMALLEST_WINDOW = 64
_FLIPS = [axes for count in range(4) for axes in combinations((2, 3, 4), count)]


class MixedPrecisionInferer(Inferer):
    """One forward pass in channels-last, under autocast. Returns float32 logits, or a list of them.

    With `precision` "auto" and gradients off, a CPU that has the instructions runs some convolutions in int8.
    """

    def __init__(self, *, precision: str = "auto") -> None:
        choose_dtype("cpu", precision)  # Refuse a misspelling now, not once per study.
        self.precision = precision

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        dtype = choose_dtype(inputs.device, self.precision)
        if inputs.is_cpu:
            keep_freed_memory()
        autocast = torch.autocast(inputs.device.type, dtype, enabled=dtype != torch.float32)
        with allow_int8(inputs.is_cpu and self.precision == "auto"), autocast:
            logits = network(channels_last(convert_to_tensor(inputs, dtype=dtype)), *args, **kwargs)
        return [_plain(level) for level in logits] if isinstance(logits, list) else _plain(logits)


def _plain(logits: Tensor) -> Tensor:
    return logits.contiguous().float()


class WholeBrainInferer(MixedPrecisionInferer):
    """The whole volume in one pass where memory allows, otherwise in the largest windows that fit.

    Args:
        max_voxels: the largest single pass. By default it follows from the free memory.
        window: always use cubes of this side, for a network that takes no other size.
        tta: average the probabilities over all eight flips. The logits are then those of TC, WT and ET.
    """

    def __init__(
        self, *, precision: str = "auto", max_voxels: int | None = None, window: int | None = None, tta: bool = False
    ) -> None:
        super().__init__(precision=precision)
        self.max_voxels = max_voxels
        self.window = window
        self.tta = is_on("tta", tta)

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if isinstance(network, nn.Module):  # The weights' layout picks the kernels, and with them the last bits.
            network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        if self.tta:
            return mean_logits(self._cover(inputs.flip(axes), network).flip(axes) for axes in _FLIPS)
        return self._cover(inputs, network)

    def _cover(self, inputs: Tensor, network: Callable[..., Any]) -> Any:
        if inputs.is_cpu:
            release_freed_memory()
        one_pass = partial(super().__call__, network=network)
        window = [self.window] * 3 if self.window else self._largest_window(inputs)
        if window == list(inputs.shape[2:]):
            return one_pass(inputs)
        return sliding_window_inference(inputs, window, 1, one_pass, overlap=0.25, mode="gaussian", device="cpu")

    def _largest_window(self, inputs: Tensor) -> list[int]:
        window = list(inputs.shape[2:])
        limit = self.max_voxels or self._affordable_voxels(inputs)
        while math.prod(window) > limit and max(window) > _SMALLEST_WINDOW:
            window[window.index(max(window))] = (max(window) - 1) // 8 * 8
        if window != list(inputs.shape[2:]):
            logger.info(
                "A volume of %s is too large for one pass: using windows of %s.", tuple(inputs.shape[2:]), window
            )
        return window

    def _affordable_voxels(self, inputs: Tensor) -> int:
        per_voxel = (
            _LIVE_VALUES["cpu" if inputs.is_cpu else "cuda"] * choose_dtype(inputs.device, self.precision).itemsize
        )
        return min(_MAX_VOXELS, free_memory(inputs.device) // (per_voxel * len(inputs)))
