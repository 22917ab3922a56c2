"""From the cache to the network: batches cut in a background thread, and augmented on the device."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.engines import PrepareBatch
from monai.transforms import Compose
from monai.utils import convert_to_tensor
from torch import Tensor
from torch.utils.data import DataLoader

from brats_bundles.cases.reading import read_ahead


class SeededLoader(DataLoader):
    """Loads the next batch in one background thread, so that order and patches depend on nothing but `reseed`."""

    dataset: Dataset

    def __init__(self, dataset: Dataset, *, batch_size: int = 1, shuffle: bool = False) -> None:
        super().__init__(dataset, batch_size, shuffle, generator=torch.Generator())

    def reseed(self, seed: int) -> None:
        """Settle the next pass."""
        self.generator.manual_seed(seed)
        self.dataset.transform.set_random_state(seed)

    def __iter__(self) -> Iterator[dict[str, Tensor]]:  # type: ignore[override]
        return (read.result() for read in read_ahead(self._load, list(self.batch_sampler or ()), 1))

    def _load(self, indices: Sequence[int]) -> dict[str, Tensor]:
        # NumPy stacks them: a PyTorch operator would start a second OpenMP team, which slows down the first.
        samples = [self.dataset[index] for index in indices]
        batch = {key: torch.from_numpy(np.stack([sample[key] for sample in samples])) for key in ("image", "label")}
        return {key: value.pin_memory() if torch.cuda.is_available() else value for key, value in batch.items()}


class DeviceBatch(PrepareBatch):
    """Move `image` and `label` to the device, then run `transforms` there on each sample."""

    def __init__(self, transforms: Sequence[Any] = ()) -> None:
        self.transform = Compose(transforms)

    def __call__(
        self, batchdata: dict[str, Tensor], device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        images, labels = (batchdata[key].to(device, non_blocking=True) for key in ("image", "label"))
        samples = [self.transform({"image": i.float(), "label": t}) for i, t in zip(images, labels, strict=True)]
        images, labels = (torch.stack([convert_to_tensor(s[key]) for s in samples]) for key in ("image", "label"))
        return images, labels
