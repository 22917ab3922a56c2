"""Several networks as one."""

from itertools import cycle

from torch import Tensor, nn

from brats_bundles.brats import SEQUENCES
from brats_bundles.logits import mean_logits


class Ensemble(nn.ModuleList):
    """(N, 3, D, H, W) logits of TC, WT and ET, from the mean probabilities of the networks in `modules`.

    The input has four channels that all of them see, or four for each in turn: see `StackViewsd`.
    """

    def forward(self, x: Tensor) -> Tensor:
        return mean_logits(network(view) for network, view in zip(self, cycle(x.split(len(SEQUENCES), dim=1))))
