"""The optimiser of the CPU and release recipes."""

from torch import nn
from torch.optim import Optimizer


def muon(
    network: nn.Module, *, lr: float, adamw_lr: float, weight_decay: float = 0.01, max_norm: float | None = None
) -> Optimizer:
    """Muon for the dense convolutions, and AdamW for the first layer, the heads, depthwise kernels and vectors.

    Args:
        max_norm: clip the gradient to this norm, so that one hard patch does not take over the momentum.
    """
    from brats_bundles.training.orthogonal import Muon  # It needs the extra "train", which evaluating does without.

    groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
    for parameter in network.parameters():
        groups[parameter.ndim == 5 and min(parameter.shape[:2]) >= 8].append(parameter)
    params = [{"params": members, "use_muon": is_dense} for is_dense, members in groups.items()]
    optimizer = Muon(params, lr=lr, momentum=0.9, weight_decay=weight_decay, adamw_lr=adamw_lr)
    if max_norm:

        def clip(*_: object) -> None:
            nn.utils.clip_grad_norm_(network.parameters(), max_norm)

        optimizer.register_step_pre_hook(clip)  # By then, a float16 run's gradients are unscaled.
    return optimizer
