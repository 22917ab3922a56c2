"""From a network's logits to a mask on the study's own grid, its file and its scores."""

from typing import Any

import numpy as np
from monai.transforms import Transform

from brats_bundles.brats import REGIONS, classes_from_logits, region_mask
from brats_bundles.cases.brain import resize
from brats_bundles.cases.nifti import to_file_order, write_mask
from brats_bundles.errors import StudyError
from brats_bundles.files import Pathish, as_path
from brats_bundles.metrics import score_regions


class LogitsToMaskd(Transform):
    """Turn the tensor `pred` from logits into a (1, X, Y, Z) label map, laid out and numbered as the study's files.

    Adds `classes`, the same mask in LPS, and `volumes`, each region's size in mL.
    """

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        placement = data["placement"]
        logits = resize(data["pred"].numpy(force=True), placement.mask.shape)
        if not np.isfinite(logits).all():
            raise StudyError("the network's output is not finite; try precision float32")
        classes = placement.paste(classes_from_logits(logits))
        inside = classes[placement.box]
        volumes = {name: np.count_nonzero(region_mask(inside, name)) * placement.grid.voxel_ml for name in REGIONS}
        labels = to_file_order(data["convention"].to_labels(classes), placement.grid)
        return {**data, "pred": labels[None], "classes": classes, "volumes": volumes}


class SaveMaskd(Transform):
    """Write `pred` to `<output_dir>/<case>.nii.gz`."""

    def __init__(self, output_dir: Pathish) -> None:
        self.output_dir = as_path(output_dir)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        write_mask(self.output_dir / f"{data['case']}.nii.gz", data["pred"][0], data["placement"].grid)
        return data


class ScoreMaskd(Transform):
    """Add `scores`: `classes` against `truth` on the study's own grid, by region."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "scores": score_regions(data["classes"], data["truth"], data["placement"].grid.spacing)}
