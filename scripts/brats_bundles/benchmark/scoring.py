"""HD95 and the other metrics, beside the libraries that compute them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import surface_distance
import torch
from monai.metrics import HausdorffDistanceMetric

from brats_bundles.brats import REGIONS, region_mask
from brats_bundles.metrics import hd95, score_regions


def time_scoring(maps: list[np.ndarray], spacing: list[float]) -> tuple[dict[str, float], float]:
    """Each method's seconds for a label's and a mask's classes, and our largest difference from `surface-distance`.

    The libraries cannot score an empty mask, so such regions are left out of all three HD95 timings.
    """
    truth, pred = maps
    pairs = [(region_mask(pred, name), region_mask(truth, name)) for name in REGIONS]
    pairs = [(ours, theirs) for ours, theirs in pairs if ours.any() and theirs.any()]
    monai = HausdorffDistanceMetric(include_background=True, percentile=95)
    methods: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
        "surface-distance": lambda a, b: surface_distance.compute_robust_hausdorff(
            surface_distance.compute_surface_distances(b, a, spacing), 95
        ),
        "MONAI": lambda a, b: monai(torch.from_numpy(a)[None, None], torch.from_numpy(b)[None, None], spacing=spacing),
        "ours": lambda a, b: hd95(a, b, spacing),
    }
    seconds, values = {}, {}
    for name, method in methods.items():
        start = time.perf_counter()
        values[name] = [method(*pair) for pair in pairs]
        seconds[name] = time.perf_counter() - start
    start = time.perf_counter()
    score_regions(pred, truth, spacing)
    seconds["all our metrics"] = time.perf_counter() - start
    return seconds, float(np.abs(np.subtract(values["ours"], values["surface-distance"])).max(initial=0))
