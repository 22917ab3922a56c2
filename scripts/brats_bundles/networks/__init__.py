"""The two architectures. With no arguments, each is its paper's network."""

from brats_bundles.networks.measegnet import MEASegNet
from brats_bundles.networks.residual_se import ResidualSEUNet

__all__ = ["MEASegNet", "ResidualSEUNet"]
