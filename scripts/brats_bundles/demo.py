"""From nothing to a mask and a report."""

import logging

from PIL import Image

from brats_bundles.api import run_inference
from brats_bundles.cases.phantom import write_phantom
from brats_bundles.files import Pathish, make_folder, mask_path
from brats_bundles.scoring.score import score_masks

logger = logging.getLogger(__name__)


def run_demo(output_dir: Pathish, model: str) -> None:
    """Write a synthetic study, its mask, its scores, the report and `overlay.png` under `output_dir`."""
    folder = make_folder(output_dir)
    logger.info("Generating a synthetic brain, and segmenting it with %s.", model)
    case = write_phantom(folder / "synthetic")["case"]
    run_inference(folder / "synthetic", folder, model, None)
    (outcome,) = score_masks(folder, folder / "synthetic", folder)
    Image.open(folder / outcome.picture).save(folder / "overlay.png")
    logger.info("Mask: %s\nPicture: %s", mask_path(folder, case), folder / "overlay.png")
