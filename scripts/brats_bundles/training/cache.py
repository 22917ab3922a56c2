"""A cohort preprocessed once and kept compact."""

import logging
import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import torch
from monai.data import Dataset
from tqdm import tqdm

from brats_bundles.cases.reading import read_ahead
from brats_bundles.errors import RunStopped, describe
from brats_bundles.files import Pathish, make_folder
from brats_bundles.hardware import free_memory

logger = logging.getLogger(__name__)

_MEMORY_SHARE = 0.3
"""Of the free memory, for one dataset. The rest is for the other dataset and, on the CPU, for the training step."""


@dataclass(frozen=True)
class _Packed:
    """A study without its background: 8 bytes per brain voxel, about 12 MB."""

    shape: tuple[int, ...]
    brain_bits: np.ndarray
    voxels: np.ndarray
    tumour_indices: np.ndarray
    tumour_classes: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, label: np.ndarray) -> "_Packed":
        brain = image.any(axis=0)
        voxels = np.stack([sequence[brain] for sequence in image], axis=1).astype(np.float16)
        classes = label.ravel()
        tumour = np.flatnonzero(classes).astype(np.int32)
        # Four float16 values move as one 64-bit word.
        return cls(brain.shape, np.packbits(brain), voxels.view(np.uint64).ravel(), tumour, classes[tumour])

    def unpack(self) -> dict[str, np.ndarray]:
        words = np.zeros(int(np.prod(self.shape)), np.uint64)
        words[np.unpackbits(self.brain_bits, count=len(words)).view(bool)] = self.voxels
        label = np.zeros(len(words), np.uint8)
        label[self.tumour_indices] = self.tumour_classes
        image = np.moveaxis(words.view(np.float16).reshape(*self.shape, -1), -1, 0)
        return {"image": image, "label": label.reshape(1, *self.shape)}


class PackedDataset(Dataset):
    """Runs `preprocessing` on every study once, and `transform` on every access. Unusable studies are left out.

    Studies stay in memory up to `memory_gb`, by default a share of what is free. The rest go to a nameless file in
    `cache_dir`. Nothing outlives the process, so the cache cannot be stale and leaves no scan behind.
    """

    def __init__(
        self,
        data: Sequence[Any],
        preprocessing: Callable[[Any], Any],
        *,
        cache_dir: Pathish,
        memory_gb: float | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__([], transform)
        self._folder = make_folder(cache_dir)
        self._room = _MEMORY_SHARE * free_memory(torch.device("cpu")) if memory_gb is None else memory_gb * 1e9
        self._entries: list[_Packed | int] = []
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()
        self.skipped: dict[str, str] = {}

        def pack(study: Any) -> _Packed:
            done = preprocessing(study)
            return _Packed.of(done["image"], done["label"])

        usable = []
        reads = read_ahead(pack, data, min(8, torch.get_num_threads()))
        for study, read in zip(tqdm(data, desc="Preprocessing", disable=None, leave=False), reads, strict=True):
            if error := read.exception():
                name = str(study.get("case", study["image"]))
                self.skipped[name] = describe(error)
                logger.error("Leaving out %s: %s", name, self.skipped[name])
            else:
                self._store(read.result())
                usable.append(study)
        if not usable:
            raise RunStopped(f"None of the {len(data)} studies in this part of the split is usable.")
        self.data = usable
        on_disk = sum(isinstance(entry, int) for entry in self._entries)
        logger.info("Preprocessed %d studies: %d in memory, %d on disk.", len(usable), len(usable) - on_disk, on_disk)

    def _store(self, packed: _Packed) -> None:
        size = sum(part.nbytes for part in vars(packed).values() if isinstance(part, np.ndarray))
        self._room -= size
        if self._room >= 0:
            self._entries.append(packed)
            return
        if shutil.disk_usage(self._folder).free < 2 * size:
            raise RunStopped(f"{self._folder} has no room for the cache, about 12 MB a study. Set cache_dir.")
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (lives as long as we do)
        self._entries.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(packed, self._file, protocol=5)

    def _transform(self, index: int) -> Any:
        entry = self._entries[index]
        if isinstance(entry, int):
            assert self._file is not None
            with self._lock:
                self._file.seek(entry)
                entry = pickle.load(self._file)
        assert isinstance(entry, _Packed)
        return self.transform(entry.unpack())
