"""Two MONAI Bundles that segment brain tumours in MRI. For research, not for clinical use.

`Segmenter` takes one study at a time, and `brats_bundles.api.segment` a cohort from files to files. The networks are in
`brats_bundles.networks`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from brats_bundles.segmenter import Segmentation, Segmenter
else:

    def __getattr__(name: str) -> object:
        """PyTorch is imported on first use, so that `--help` answers at once."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from brats_bundles import segmenter

        return getattr(segmenter, name)


__all__ = ["Segmentation", "Segmenter"]
__version__ = "0.4.0"
