"""The optimiser of the short CPU recipe."""

from pytorch_optimizer import Muon
from torch import nn


def muon(network: nn.Module, *, lr: float, adamw_lr: float, weight_decay: float = 0.01) -> Muon:
    """Muon for the dense convolutions, and AdamW for the first layer, the heads, depthwise kernels and vectors."""
    groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
    for parameter in network.parameters():
        groups[parameter.ndim == 5 and min(parameter.shape[:2]) >= 8].append(parameter)
    params = [{"params": members, "use_muon": is_dense} for is_dense, members in groups.items()]
    return Muon(params, lr=lr, momentum=0.9, weight_decay=weight_decay, adamw_lr=adamw_lr)
