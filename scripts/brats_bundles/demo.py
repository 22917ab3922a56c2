"""From nothing to a mask and a picture."""

import logging

from brats_bundles.api import run_inference
from brats_bundles.brats import REGIONS, Convention, region_mask
from brats_bundles.cases.brain import read_brain, read_classes
from brats_bundles.cases.phantom import write_phantom
from brats_bundles.files import Pathish, make_folder
from brats_bundles.metrics import dice
from brats_bundles.reports.overlay import draw_overlay

logger = logging.getLogger(__name__)


def run_demo(output_dir: Pathish, model: str) -> None:
    """Write a synthetic study, its mask and `overlay.png` under `output_dir`."""
    folder = make_folder(output_dir)
    logger.info("Generating a synthetic brain, and segmenting it with %s.", model)
    study = write_phantom(folder / "synthetic")
    run_inference(folder / "synthetic", folder, model, None)
    image, placement = read_brain(study["image"])
    mask_file = folder / f"{study['case']}.nii.gz"
    mask, truth = (
        read_classes(path, placement.grid, Convention.UNTIL_2021, None)[0][placement.box]
        for path in (mask_file, study["label"])
    )
    scores = ", ".join(f"{name} {dice(region_mask(mask, name), region_mask(truth, name)):.2f}" for name in REGIONS)
    draw_overlay(image, mask, f"Synthetic phantom, segmented by {model}").save(folder / "overlay.png")
    logger.info(
        "Dice against the synthetic tumour: %s\nMask:    %s\nPicture: %s", scores, mask_file, folder / "overlay.png"
    )
