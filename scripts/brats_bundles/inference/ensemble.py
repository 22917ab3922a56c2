"""Several networks as one."""

from copy import deepcopy
from itertools import cycle

from torch import Tensor, nn

from brats_bundles.brats import SEQUENCES
from brats_bundles.files import Pathish, as_path
from brats_bundles.logits import mean_logits
from brats_bundles.weights import load_weights


class Ensemble(nn.ModuleList):
    """(N, 3, D, H, W) logits of TC, WT and ET, from the mean probabilities of the networks in `modules`.

    The input has four channels that all of them see, or four for each in turn: see `StackViewsd`.
    """

    def forward(self, x: Tensor) -> Tensor:
        return mean_logits(network(view) for network, view in zip(self, cycle(x.split(len(SEQUENCES), dim=1))))


def load_models(network: nn.Module, path: Pathish) -> nn.Module:
    """`network` with the weights in a file or a run's folder; for a folder of `fold*` runs, their `Ensemble`."""
    place = as_path(path)
    if folds := sorted(place.glob("fold*/")):
        return Ensemble(load_weights(deepcopy(network), fold / "model.pt") for fold in folds)
    return load_weights(network, place / "model.pt" if place.is_dir() else place)
