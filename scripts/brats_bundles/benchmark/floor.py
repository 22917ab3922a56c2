"""The arithmetic floor: a network's operations at the rate of this machine's best dense convolution."""

import math
from pathlib import Path

import torch
from torch.nn import functional as F
from torch.utils.benchmark import Timer
from torch.utils.flop_counter import FlopCounterMode

from brats_bundles.bundles import read_config
from brats_bundles.hardware import choose_device, choose_dtype, keep_freed_memory
from brats_bundles.kernels.chunks import channels_last


def convolution_rate() -> float:
    """FLOP/s of a 96-channel 3³ convolution, in the default precision."""
    keep_freed_memory()
    device = choose_device()
    size = 32 if device.type == "cpu" else 96
    x, weight = (
        channels_last(torch.randn(shape, device=device, dtype=choose_dtype(device)))
        for shape in ((1, 96, size, size, size), (96, 96, 3, 3, 3))
    )
    timer = Timer("run()", globals={"run": lambda: F.conv3d(x, weight, padding=1)}, num_threads=torch.get_num_threads())
    return 2 * weight.numel() * math.prod(x.shape[2:]) / timer.blocked_autorange(min_run_time=1).median


def floor_seconds(model: str, dataset_dir: str) -> float:
    """The least time in which direct convolutions could cover these brains."""
    config = read_config(model, "inference", dataset_dir=Path(dataset_dir))
    network = config.get_parsed_content("network_def").to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        for study in config.get_parsed_content("dataset"):
            network(torch.empty(1, *study["image"].shape, device="meta"))
    return counter.get_total_flops() / convolution_rate()
