"""From a network's logits to a mask on the study's own grid, its file and its scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from monai.transforms import Transform
from scipy.special import expit

from brats_bundles.brats import REGION_CHANNELS, REGIONS, classes_from_logits, region_mask
from brats_bundles.cases.brain import resize
from brats_bundles.cases.nifti import to_file_order, write_mask
from brats_bundles.errors import StudyError
from brats_bundles.files import Pathish, as_path, make_folder, mask_path
from brats_bundles.logits import region_logits
from brats_bundles.metrics import score_regions
from brats_bundles.metrics.uncertainty import expected_dice, voxel_uncertainty
from brats_bundles.options import is_on
from brats_bundles.transforms.cleanup import Cleanup

BRAIN_MASKS = "brain-masks"


class LogitsToMaskd(Transform):
    """Turn the tensor `pred` from logits into a (1, X, Y, Z) label map, laid out and numbered as the study's files.

    Adds `classes`, the same mask in LPS; `logits`, on the brain's box of that grid; `volumes`, each region's size in
    mL; and `expected_dice`, the network's own estimate of how good the mask is.

    Args:
        cleanup: true for the default `Cleanup`, false for none, or one with other thresholds.
    """

    def __init__(self, *, cleanup: Cleanup | bool = True) -> None:
        self.cleanup = cleanup if isinstance(cleanup, Cleanup) else Cleanup() if is_on("cleanup", cleanup) else None

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        placement = data["placement"]
        logits = resize(data["pred"].numpy(force=True), placement.mask.shape)
        if not np.isfinite(logits).all():
            raise StudyError("the network's output is not finite; try precision float32")
        found = classes_from_logits(logits) * placement.mask
        if self.cleanup:
            self.cleanup(found, logits, placement.grid.voxel_ml)
        classes = placement.paste(found)
        volumes = {name: np.count_nonzero(region_mask(found, name)) * placement.grid.voxel_ml for name in REGIONS}
        labels = to_file_order(data["convention"].to_labels(classes), placement.grid)
        figures = {"volumes": volumes, "expected_dice": expected_dice(found, logits, placement.grid.voxel_ml)}
        return {**data, "pred": labels[None], "classes": classes, "logits": logits, **figures}


class SaveMaskd(Transform):
    """Write `pred` to `<output_dir>/<case>.nii.gz`, and list the files written in `outputs`.

    A study that had to be prepared also gets `brain-masks/<case>_brainmask.nii.gz`, and a DICOM study
    `dicom-seg/<case>.dcm`.

    Args:
        probabilities: also write `probabilities/<case>_<region>.nii.gz`, in per cent and before any clean-up.
        uncertainty: also write `uncertainty/<case>.nii.gz`, from 0 for certain to 100.
    """

    def __init__(self, output_dir: Pathish, *, probabilities: bool = False, uncertainty: bool = False) -> None:
        self.output_dir = as_path(output_dir)
        self.probabilities = is_on("probabilities", probabilities)
        self.uncertainty = is_on("uncertainty", uncertainty)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        placement = data["placement"]
        outputs = []
        if "stack" in data:
            from brats_bundles.dicom.seg import write_seg

            outputs.append(make_folder(self.output_dir / "dicom-seg") / f"{data['case']}.dcm")
            write_seg(outputs[-1], to_file_order(data["classes"], placement.grid), data["stack"])
        if "review" in data:
            outputs.append(mask_path(make_folder(self.output_dir / BRAIN_MASKS), f"{data['case']}_brainmask"))
            write_mask(outputs[-1], to_file_order(placement.paste(placement.mask), placement.grid), placement.grid)
        for folder, name, shares in self._maps(data["case"], data["logits"]):
            outputs.append(mask_path(make_folder(self.output_dir / folder), name))
            percent = to_file_order(placement.paste(np.rint(100 * shares)), placement.grid)
            write_mask(outputs[-1], percent, placement.grid)
        outputs.append(mask_path(self.output_dir, data["case"]))
        write_mask(outputs[-1], data["pred"][0], placement.grid)
        return {**data, "outputs": [*data.get("outputs", []), *outputs]}

    def _maps(self, case: str, logits: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
        if self.probabilities:
            for region, values in zip(REGION_CHANNELS, region_logits(logits, axis=0), strict=True):
                yield "probabilities", f"{case}_{region.lower()}", expit(values)
        if self.uncertainty:
            yield "uncertainty", case, voxel_uncertainty(logits)


class ScoreMaskd(Transform):
    """Add `scores`: `classes` against `truth` on the study's own grid, by region."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "scores": score_regions(data["classes"], data["truth"], data["placement"].grid.spacing)}
