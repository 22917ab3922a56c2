"""A study's picture for the report."""

from typing import Any

import numpy as np
from monai.transforms import Transform

from brats_bundles.brats import SEQUENCES
from brats_bundles.files import Pathish, as_path
from brats_bundles.reports.pictures import save_picture, save_review
from brats_bundles.reports.planes import draw_planes

SHOWN = ("T1c", "FLAIR")


class SavePictured(Transform):
    """Draw `classes`, and any `truth`, over the T1c and FLAIR in `image`, as `<output_dir>/report-pictures/<case>.jpg`.

    Adds `picture`, that path within `output_dir`, and lists the file in `outputs`. Any `review` becomes
    `preparation_picture` in the same way.
    """

    def __init__(self, output_dir: Pathish) -> None:
        self.output_dir = as_path(output_dir)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        placement = data["placement"]
        present = {name: scan for name, scan in zip(SEQUENCES, data["image"], strict=False) if scan[::4, ::4].any()}
        scans = {name: present[name] for name in SHOWN if name in present} or dict(list(present.items())[:1])
        truth = data["truth"][placement.box] if "truth" in data else None
        picture = draw_planes(
            scans or {"Mask": np.zeros((1, 1, 1))}, data["classes"][placement.box], truth, placement.grid.spacing
        )
        saved = {"picture": save_picture(picture, self.output_dir, data["case"])}
        if "review" in data:
            saved["preparation_picture"] = save_review(data["review"], self.output_dir, data["case"])
        return {**data, **saved, "outputs": [*data.get("outputs", []), *(self.output_dir / p for p in saved.values())]}
