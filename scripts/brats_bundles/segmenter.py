"""One study at a time, from Python, with the model kept loaded."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from nibabel.spatialimages import SpatialImage

from brats_bundles.brats import SEQUENCES
from brats_bundles.bundles import inference_config
from brats_bundles.cases import Study
from brats_bundles.cases.nifti import mask_image
from brats_bundles.cases.single import find_study
from brats_bundles.errors import RunStopped, StudyError, describe, root_cause
from brats_bundles.files import Pathish, as_path
from brats_bundles.hardware import choose_device

Scan = Pathish | SpatialImage


@dataclass(frozen=True)
class Segmentation:
    """One study's result.

    Attributes:
        mask: uint8, on the study's own grid.
        convention: the mask's values for necrosis/oedema/enhancing tumour, such as "1/2/4".
        volumes: of WT, TC and ET, in mL.
        expected_dice: the network's own estimate, good for ordering masks for review.
        notes: what `cases.csv` would say of the study.
    """

    mask: nib.Nifti1Image
    convention: str
    volumes: dict[str, float]
    expected_dice: float
    notes: list[str]


class Segmenter:
    """A loaded model. The options are those of `brats-bundles segment`, and bad input raises `ValueError`.

    >>> segmenter = Segmenter("residual_se")
    >>> segmenter("path/to/study").mask.to_filename("mask.nii.gz")
    """

    def __init__(
        self,
        model: str = "measegnet",
        *,
        weights: Pathish | None = None,
        tta: bool = False,
        cleanup: bool = True,
        allow_missing: bool = False,
        channel_order: str = "auto",
        trust_names: bool = False,
        series: str = "auto",
        label_convention: str = "auto",
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        with _value_errors():
            config = inference_config(
                model,
                weights,
                tta=tta,
                cleanup=cleanup,
                allow_missing=allow_missing,
                channel_order=channel_order,
                trust_names=trust_names,
                label_convention=label_convention,
                precision=precision,
            )
            self._series = series
            self._device = choose_device(device)
            self._read, self._infer, self._mask, network = map(
                config.get_parsed_content, ("preprocessing", "inferer", "postprocessing#transforms#0", "network")
            )
            self._network = network.to(self._device).eval()

    def __call__(
        self,
        study: Scan | None = None,
        *,
        t1c: Scan | None = None,
        t1: Scan | None = None,
        t2: Scan | None = None,
        flair: Scan | None = None,
    ) -> Segmentation:
        """Segment `study`, which is a folder or a 4D file or image; or else its sequences, each a file or an image."""
        scans = dict(zip(SEQUENCES, (t1c, t1, t2, flair), strict=True))
        if (study is None) == all(scan is None for scan in scans.values()):
            raise ValueError("Give either a study, or its sequences as t1c, t1, t2 and flair.")
        with _value_errors(), tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            data = self._read(_listed(study, scans, self._series, Path(scratch)))
            data["pred"] = self._infer(torch.as_tensor(data["image"], device=self._device)[None], self._network)[0]
            done = self._mask(data)
        mask = mask_image(done["pred"][0], done["placement"].grid)
        return Segmentation(mask, str(done["convention"]), done["volumes"], done["expected_dice"], done["notes"])


def _listed(study: Scan | None, scans: dict[str, Scan | None], series: str, scratch: Path) -> Study:
    if isinstance(study, str | os.PathLike):
        return find_study(study, series)
    if study is not None:
        return {"case": "study", "image": [_as_file(study, scratch / "study.nii")], "channels": []}
    files = ["" if scan is None else _as_file(scan, scratch / f"{name}.nii") for name, scan in scans.items()]
    return {"case": "study", "image": files}


def _as_file(scan: Scan, path: Path) -> str:
    """An image goes through a file, so that it meets the same reader and the same checks."""
    if isinstance(scan, str | os.PathLike):
        return str(as_path(scan))
    if not isinstance(scan, SpatialImage) or scan.affine is None:
        raise StudyError(f"{path.stem} must be a path, or a nibabel image with an affine; got {type(scan).__name__}")
    header = scan.header if isinstance(scan.header, nib.Nifti1Header) else None
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    # The header's own type could be an integer one, to which nibabel would round the values.
    kind(np.asarray(scan.dataobj, np.float32), scan.affine, header, dtype=np.float32).to_filename(path)
    return str(path)


@contextmanager
def _value_errors() -> Iterator[None]:
    """Turn both ends of bad input into a `ValueError` with the cause. Other errors pass."""
    try:
        yield
    except RunStopped as stop:
        raise ValueError(str(stop)) from None
    except Exception as error:
        if isinstance(root_cause(error), StudyError):
            raise ValueError(describe(error)) from None
        raise
