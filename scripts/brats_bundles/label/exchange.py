"""Between MONAI Label's requests and results, and this package's transforms."""

from collections.abc import Callable
from typing import Any

from monai.transforms import Transform

from brats_bundles.brats import Convention
from brats_bundles.cases.nifti import file_affine
from brats_bundles.cases.single import find_study

LABELS = Convention.SINCE_2023
"""3D Slicer's plug-in numbers segments by their position, so it would drop the 4 of 1/2/4."""


class ReadRequestd(Transform):
    """Run `preprocessing` on the study at the path `image`, and keep the rest of the request.

    Args:
        labelled: also read `label`, numbered 1/2/3 as a viewer submits it, or 1/2/4.
    """

    def __init__(self, preprocessing: Callable[[Any], dict[str, Any]], *, labelled: bool = False) -> None:
        self.preprocessing = preprocessing
        self.labelled = labelled

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        study: dict[str, Any] = {**find_study(data["image"]), "convention": LABELS}
        study.pop("label", None)
        if self.labelled:  # This convention gives way to 1/2/3 in a file that has a 3.
            study |= {"label": data["label"], "convention": Convention.UNTIL_2021}
            done = self.preprocessing(study)
            return {**done, "notes": [note for note in done["notes"] if "--label_convention" not in note]}
        return {**data, **self.preprocessing(study)}


class AnswerRequestd(Transform):
    """Run `masking`, and lay its result out for MONAI Label, which undoes no transform and only stamps an affine."""

    def __init__(self, masking: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        self.masking = masking

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        done = self.masking(data)
        result = {"volumes_ml": done["volumes"], "expected_dice": done["expected_dice"], "notes": done["notes"]}
        placed = {"pred": done["pred"][0], "pred_meta_dict": {"affine": file_affine(done["placement"].grid)}}
        return {**done, "mask": done["pred"], **placed, "result": result}
