"""Training and scoring one variant, on one split or on each fold."""

import gc
import json
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch.utils.flop_counter import FlopCounterMode

from brats_bundles.bundles import read_config
from brats_bundles.reports.documents import write_text
from brats_bundles.training.checkpoints import CHECKPOINT, MODEL
from brats_bundles.weights import read_torch_file

logger = logging.getLogger(__name__)


def train_and_score(
    model: str, overlays: Sequence[str], own: Sequence[Path], settings: Mapping[str, Any], folder: Path
) -> dict[str, float]:
    """Leave a run in `folder`, and its held-out scores in `folder/scores`. Returns its costs. Finished work is kept.

    `overlays` are the bundle's, and `own` the user's, which come last.
    """
    record = folder / "costs.json"
    if record.exists() and (folder / "scores" / "scores.csv").exists():
        return json.loads(record.read_bytes())
    logger.info("Training %s", folder)
    training = read_config(model, "train", *overlays, *own, output_dir=folder, **settings)
    training.get_parsed_content("initialize")
    training.get_parsed_content("train#trainer").run()
    del training
    gc.collect()  # The cache of studies is held in cycles, and the next run sizes its own by the free memory.
    paths = {"output_dir": folder / "scores", "weights": folder / MODEL, "split_file": folder / "split.json"}
    scoring = read_config(model, "train", *overlays, "evaluate", *own, **settings, **paths)
    evaluator = scoring.get_parsed_content("validate#evaluator")
    start = time.perf_counter()
    evaluator.run()
    costs = {
        "seconds_per_case": (time.perf_counter() - start) / len(evaluator.outcomes),
        "training_minutes": read_torch_file(folder / CHECKPOINT)["seconds"] / 60,
        **network_size(scoring),
    }
    write_text(record, json.dumps(costs))
    return costs


def network_size(config: ConfigParser) -> dict[str, float]:
    """The multiply-adds of one patch, and all parameters. The config's network is of no use afterwards."""
    network = config.get_parsed_content("network_def").to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.empty(1, 4, *[config.get_parsed_content("patch_size")] * 3, device="meta"))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"giga_multiply_adds": counter.get_total_flops() / 2e9, "million_parameters": parameters / 1e6}
