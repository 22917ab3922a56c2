"""From a study's files to the arrays that a network sees."""

from typing import Any

from monai.transforms import Transform

from brats_bundles.brats import SEQUENCES, Convention
from brats_bundles.cases.brain import read_brain, read_classes, resize
from brats_bundles.errors import StudyError
from brats_bundles.options import is_on


class LoadBraind(Transform):
    """Read `image`, four paths or one 4D file in the order T1c, T1, T2, FLAIR, as the brain's box at 1 mm in LPS.

    Adds `placement`, which leads back to the study's own grid, and `missing`, the names of absent sequences.
    Settles `convention`.

    Args:
        labelled: require `label`, and read it as classes: `label` (1, X, Y, Z) beside the image, and `truth` on the
            whole grid. Otherwise a label file serves only to show the convention.
        label_convention: "auto", or the convention to force.
        allow_missing: read a sequence that is absent or blank as zeros, and do not refuse the study.
    """

    def __init__(self, *, labelled: bool = False, label_convention: str = "auto", allow_missing: bool = False) -> None:
        self.allow_missing = is_on("allow_missing", allow_missing)
        self.labelled = labelled
        self.forced = Convention.from_option(label_convention)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "problem" in data:
            raise StudyError(data["problem"])
        if self.labelled and "label" not in data:
            raise StudyError("no label file (its name ends in seg)")
        image, placement = read_brain(data["image"], allow_missing=self.allow_missing)
        named = Convention(data.get("convention", Convention.UNTIL_2021))
        out = {**data, "image": image, "placement": placement, "convention": self.forced or named}
        out["missing"] = [name for name, volume in zip(SEQUENCES, image, strict=True) if not volume.any()]
        if self.labelled:
            out["truth"], out["convention"] = read_classes(data["label"], placement.grid, named, self.forced)
            out["label"] = resize(out["truth"][placement.box][None], placement.view_shape, "nearest-exact")
        elif "label" in data and not self.forced:
            try:
                out["convention"] = read_classes(data["label"], placement.grid, named, None)[1]
            except StudyError as error:
                out["message"] = f"label file not used: {error}"
        return out
