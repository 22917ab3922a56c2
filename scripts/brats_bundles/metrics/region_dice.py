"""The validation score during training."""

from typing import Any

import numpy as np
from ignite.metrics import Metric

from brats_bundles import ranks
from brats_bundles.brats import REGIONS, classes_from_logits, region_mask
from brats_bundles.metrics.overlap import dice
from brats_bundles.metrics.scores import dice_metrics


class RegionDice(Metric):
    """Dice by region, averaged over cases, from an evaluator's `image`, `pred` (logits) and `label` (classes).

    Its value is the mean of the three. Each one also goes into the engine's metrics, as `val_dice_wt` and so on.
    The cases of all processes count, without those that pad a `PackedDataset`.
    """

    required_output_keys = ("image", "pred", "label")

    def reset(self) -> None:
        self.rows: list[list[float]] = []

    def update(self, output: Any) -> None:
        for image, logits, label in zip(*(batch.numpy(force=True) for batch in output), strict=True):
            classes = classes_from_logits(logits) * image.any(axis=0)
            self.rows.append([dice(region_mask(classes, name), region_mask(label[0], name)) for name in REGIONS])

    def compute(self) -> float:
        return float(np.mean(self.rows))

    def completed(self, engine: Any, name: str) -> None:
        if ranks.count() > 1:
            self.rows = ranks.unshare(self.rows)[: engine.data_loader.dataset.total]
        super().completed(engine, name)
        engine.state.metrics |= dice_metrics(self.rows)
