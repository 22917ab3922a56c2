"""Muon for hardware without bfloat16. It needs the extra `train`."""

from typing import Any

import pytorch_optimizer
import torch
from pytorch_optimizer.optimizer.utils.matrix import zero_power_via_newton_schulz_5
from torch import Tensor

from brats_bundles.hardware import choose_dtype


class Muon(pytorch_optimizer.Muon):
    """The library always orthogonalises in bfloat16. Where that is emulated, it takes far longer than the network."""

    @staticmethod
    def _orthogonalize(group: dict[str, Any], updates: list[Tensor]) -> list[Tensor]:
        if choose_dtype(updates[0].device) == torch.bfloat16:
            return pytorch_optimizer.Muon._orthogonalize(group, updates)
        settings = {"num_steps": group["ns_steps"], "weights": group["ns_coeffs"], "dtype": torch.float32}
        return [zero_power_via_newton_schulz_5(update.flatten(1), **settings) for update in updates]
