"""Timing training: the recipe's step against the plain one, and its epoch against bare steps."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from ignite.engine import Events

from brats_bundles.benchmark import plain
from brats_bundles.bundles import read_config

_WARM_UP, _TIMED = 2, 5


def _clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def step(model: str, size: int, is_plain: bool) -> float:
    """Median seconds for forward, loss, backward and the optimiser, on one fixed patch."""
    config = read_config(model, "train")
    device, network, optimizer, loss = map(config.get_parsed_content, ("device", "network", "optimizer", "loss"))
    network.to(device, memory_format=torch.preserve_format if is_plain else torch.channels_last_3d)
    forward: Callable[[torch.Tensor], Any] = partial(config.get_parsed_content("train#inferer"), network=network)
    if is_plain:
        literal = partial(plain.NETWORKS[model], plain.Weights(dict(network.named_parameters())), training=True)
        forward = torch.autocast("cuda")(literal) if device.type == "cuda" else literal
    image = torch.randn(1, 4, size, size, size, device=device)
    label = (image[:, : 3 if model == "measegnet" else 1] > 1).float()
    times = []
    for _ in range(_WARM_UP + _TIMED):
        start = _clock()
        optimizer.zero_grad()
        loss(forward(image), label).backward()
        optimizer.step()
        times.append(_clock() - start)
    return median(times[_WARM_UP:])


def epoch(model: str, size: int, dataset_dir: str, output_dir: str) -> float:
    """Seconds per step in the recipe's second epoch, with loading and augmentation, without validation."""
    paths = {"dataset_dir": Path(dataset_dir), "output_dir": Path(output_dir)}
    config = read_config(model, "train", patch_size=size, epochs=2, **paths)
    handlers = config["train#handlers"]
    config["train#handlers"] = [h for h in handlers if h["_target_"].endswith(("Schedule", "Progress"))]
    trainer = config.get_parsed_content("train#trainer")
    marks: list[float] = []
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: marks.append(_clock()))
    trainer.run()
    return (marks[1] - marks[0]) / trainer.state.epoch_length
