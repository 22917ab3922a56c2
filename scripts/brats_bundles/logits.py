"""One scale for both networks' outputs."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from brats_bundles.brats import CLASS_COUNT, REGION_CHANNELS, REGIONS


def region_logits(logits: Any, axis: int = 1) -> Any:
    """An array or tensor of logits along `axis`, of the three regions or of the four classes, as those of TC, WT, ET.

    A region's sigmoid is then the sum of its classes' softmax.
    """
    if logits.shape[axis] != CLASS_COUNT:
        return logits
    library: Any = torch if isinstance(logits, Tensor) else np
    classes = library.moveaxis(logits, axis, 0)

    def pooled(region: str, inside: bool) -> Any:
        return reduce(library.logaddexp, (classes[c] for c in range(CLASS_COUNT) if (c in REGIONS[region]) == inside))

    return library.stack([pooled(region, True) - pooled(region, False) for region in REGION_CHANNELS], axis)


def mean_logits(votes: Iterable[Tensor]) -> Tensor:
    """The region logits of the mean probability of several (N, C, ...) logits, which are taken one at a time."""
    total, count = torch.zeros(()), 0
    for logits in votes:
        total, count = region_logits(logits.float()).sigmoid() + total, count + 1
    return (total / count).logit(eps=1e-6)
