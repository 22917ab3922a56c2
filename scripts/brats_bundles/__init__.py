"""Two MONAI Bundles that segment brain tumours in MRI. For research, not for clinical use.

The Python call is `brats_bundles.api.segment`, and the networks are in `brats_bundles.networks`.
"""

__version__ = "0.2.0"
