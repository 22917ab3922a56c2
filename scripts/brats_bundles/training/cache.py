"""A cohort preprocessed once and kept compact."""

import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, BinaryIO

import numpy as np
import torch
from monai.data import Dataset
from tqdm import tqdm

from brats_bundles import ranks
from brats_bundles.cases.reading import read_ahead
from brats_bundles.errors import RunStopped, describe
from brats_bundles.files import Pathish, make_folder
from brats_bundles.hardware import free_memory

logger = logging.getLogger(__name__)

_MEMORY_SHARE = 0.4
"""Of the free memory. The rest is for loading and, on the CPU, for the training step."""


@dataclass(frozen=True)
class _Packed:
    """A study without its background: 8 bytes per brain voxel, about 12 MB."""

    shape: np.ndarray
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
        return cls(np.array(brain.shape), np.packbits(brain), voxels.view(np.uint64).ravel(), tumour, classes[tumour])

    def unpack(self) -> dict[str, np.ndarray]:
        words = np.zeros(int(np.prod(self.shape)), np.uint64)
        words[np.unpackbits(self.brain_bits, count=len(words)).view(bool)] = self.voxels
        label = np.zeros(len(words), np.uint8)
        label[self.tumour_indices] = self.tumour_classes
        image = np.moveaxis(words.view(np.float16).reshape(*self.shape, -1), -1, 0)
        return {"image": image, "label": label.reshape(1, *self.shape)}


class StudyCache:
    """Runs `preprocessing` on each study once, and keeps the result.

    Studies stay in memory up to `memory_gb`, by default a share of what is free. The rest go to a nameless file in
    `folder`. Nothing outlives the process, so the cache cannot be stale and leaves no scan behind.
    """

    def __init__(self, preprocessing: Callable[[Any], Any], *, folder: Pathish, memory_gb: float | None = None) -> None:
        self.preprocessing = preprocessing
        self._folder = make_folder(folder)
        self._room = _MEMORY_SHARE * free_memory(torch.device("cpu")) if memory_gb is None else memory_gb * 1e9
        self._entries: dict[str, _Packed | int] = {}
        self._signatures: dict[str, np.ndarray | None] = {}
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def admit(self, studies: Sequence[Any]) -> list[Any]:
        """Try those studies that are new, each in one process, and return all that are usable. The rest are logged."""
        self.load(ranks.share([study for study in studies if _key(study) not in self._signatures]))
        for signatures in ranks.gather(self._signatures):
            self._signatures |= signatures
        return [study for study in studies if _key(study) in self._signatures]

    def load(self, studies: Sequence[Any]) -> None:
        """Preprocess those studies that this process does not hold yet."""
        if new := list({_key(study): study for study in studies if _key(study) not in self._entries}.values()):
            reads = read_ahead(self._pack, new, min(8, torch.get_num_threads()))
            bar = tqdm(new, desc="Preprocessing", disable=ranks.is_follower() or None, leave=False)
            for study, read in zip(bar, reads, strict=True):
                if error := read.exception():
                    logger.error("Leaving out %s: %s", study.get("case", study["image"]), describe(error))
                else:
                    packed, self._signatures[_key(study)] = read.result()
                    self._entries[_key(study)] = self._store(packed)
            on_disk = sum(isinstance(entry, int) for entry in self._entries.values())
            logger.info("Preprocessed studies: %d in memory, %d on disk.", len(self._entries) - on_disk, on_disk)

    def fetch(self, study: Any) -> dict[str, np.ndarray]:
        """A loaded study's `image` (4, X, Y, Z) in float16 and `label` (1, X, Y, Z) as classes."""
        entry = self._entries[_key(study)]
        if isinstance(entry, _Packed):
            return entry.unpack()
        assert self._file is not None
        with self._lock:
            self._file.seek(entry)
            packed = _Packed(*(np.load(self._file, allow_pickle=False) for _ in fields(_Packed)))
        return packed.unpack()

    def signature(self, study: Any) -> np.ndarray | None:
        """What recognises an admitted study's scan, if the preprocessing gives it."""
        return self._signatures[_key(study)]

    def _pack(self, study: Any) -> tuple[_Packed, np.ndarray | None]:
        done = self.preprocessing(study)
        if done.get("notes"):
            logger.warning("%s: %s", study.get("case", study["image"]), "; ".join(done["notes"]))
        return _Packed.of(done["image"], done["label"]), done.get("signature")

    def _store(self, packed: _Packed) -> _Packed | int:
        size = sum(part.nbytes for part in vars(packed).values())
        self._room -= size
        if self._room >= 0:
            return packed
        if shutil.disk_usage(self._folder).free < 2 * size:
            raise RunStopped(f"{self._folder} has no room for the cache, about 12 MB a study. Set cache_dir.")
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (lives as long as we do)
        offset = self._file.seek(0, os.SEEK_END)
        for part in vars(packed).values():
            np.save(self._file, part, allow_pickle=False)
        return offset


def _key(study: Any) -> str:
    return repr([study.get(key) for key in ("image", "channels", "label", "convention", "problem")])


class PackedDataset(Dataset):
    """The usable studies of `data`, served from `cache`, with `transform` run on every access.

    Each process has its share of them, and all shares are equally long. `total` counts the studies without repeats.
    """

    def __init__(self, data: Sequence[Any], cache: StudyCache, transform: Callable[[Any], Any] | None = None) -> None:
        if not (usable := cache.admit(data)):
            raise RunStopped(f"None of these {len(data)} studies is usable.")
        super().__init__(ranks.share(usable, padded=True), transform)
        cache.load(self.data)
        self.total = len(usable)
        self.cache = cache

    def _transform(self, index: int) -> Any:
        return self.transform(self.cache.fetch(self.data[index]))
