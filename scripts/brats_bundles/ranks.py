"""Sharing work among the processes that `torchrun` starts. Before `join`, and without `torchrun`, there is one."""

import atexit
import logging
import os
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain, zip_longest
from typing import Any, TypeVar

import torch
from torch import distributed as dist

Item = TypeVar("Item")

_joined = False
"""A caller's own process group does not count: its other ranks would never answer ours."""


def join() -> None:
    """Under `torchrun`, connect to the other processes and take this one's GPU."""
    global _joined
    if _joined or not dist.is_torchelastic_launched():
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not dist.is_initialized():
        # A rank whose studies were all finished waits for the others' whole share. torchrun notices a dead one.
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=timedelta(7))
        atexit.register(dist.destroy_process_group)
    _joined = True
    if is_follower():
        logging.getLogger("brats_bundles.training").setLevel(logging.ERROR)


def rank() -> int:
    """This process's number, from 0."""
    return dist.get_rank() if _joined else 0


def count() -> int:
    """How many processes there are."""
    return dist.get_world_size() if _joined else 1


def count_on_node() -> int:
    """How many processes share this machine's memory."""
    return int(os.environ["LOCAL_WORLD_SIZE"]) if _joined else 1


def is_follower() -> bool:
    """Whether to leave the files that a run has only one of to the first process."""
    return rank() > 0


def share(items: Sequence[Item], *, padded: bool = False) -> list[Item]:
    """This process's turn of `items`. If `padded`, the first ones are dealt again until all shares are equally long."""
    end = len(items) + (-len(items) % count() if padded else 0)
    return [items[index % len(items)] for index in range(rank(), end, count())]


def gather(value: Item) -> list[Item]:
    """Every process's `value`, by rank. All must call this."""
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def unshare(results: Sequence[Item]) -> list[Item]:
    """From the results of each process's `share`, those of all items in their order, then those of any padding."""
    shares = gather(results)
    return list(chain.from_iterable(zip_longest(*shares)))[: sum(map(len, shares))]  # type: ignore[arg-type]
