"""Reading weights, strictly."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path

logger = logging.getLogger(__name__)


def read_torch_file(path: Path) -> dict[str, Any]:
    """A saved dictionary of tensors and plain values. No code in the file is run."""
    if not path.is_file():
        raise RunStopped(f"There is no weights file at {path}.")
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # A damaged archive fails in many ways.
        raise RunStopped(f"{path} is damaged, or is no PyTorch state dict ({type(error).__name__}).") from None


def load_weights(network: nn.Module, path: Pathish) -> nn.Module:
    """Fill `network` from a `model.pt` or a training run's `checkpoint.pt`, or stop the run."""
    file = as_path(path)
    content = read_torch_file(file)
    state = content["network"] if "format" in content else content
    expected = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    found = {name: tuple(value.shape) if isinstance(value, Tensor) else "no tensor" for name, value in state.items()}
    if wrong := [name for name in expected | found if expected.get(name) != found.get(name)]:
        raise RunStopped(
            f"The weights in {file} do not fit this {type(network).__name__}: {len(wrong)} tensors differ, such as "
            f"{wrong[0]} (expected {expected.get(wrong[0], 'none')}, found {found.get(wrong[0], 'none')}). "
            "Use the model and the network options that they were trained with."
        )
    network.load_state_dict(state)
    if not all_finite(network):
        raise RunStopped(f"The weights in {file} hold NaN or infinity.")
    logger.info("Weights: %s", file)
    return network


def all_finite(network: nn.Module) -> bool:
    """Whether no weight is NaN or infinite."""
    return bool(torch.stack([tensor.sum() for tensor in network.state_dict().values()]).isfinite().all())
