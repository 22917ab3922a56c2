"""Handing a training run's result to the server."""

import logging
import shutil
from typing import Any

from ignite.engine import Events

from brats_bundles.files import Pathish, as_path, replacing

logger = logging.getLogger(__name__)


def serve_weights(source: Pathish, bundle_root: Pathish) -> None:
    """Make `source` the weights that MONAI Label segments with. It notices the new file by itself."""
    with as_path(source).open("rb") as old, replacing(as_path(bundle_root) / "models" / "model.pt") as new:
        shutil.copyfileobj(old, new)
    logger.info("Now serving %s", source)


class ServeWeights:
    """Serves the `model.pt` in `output_dir` once training is complete. A failed or stopped run changes nothing."""

    def __init__(self, output_dir: Pathish, *, bundle_root: Pathish) -> None:
        self.source = as_path(output_dir) / "model.pt"
        self.bundle_root = bundle_root

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.COMPLETED, lambda: serve_weights(self.source, self.bundle_root))
