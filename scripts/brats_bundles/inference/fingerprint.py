"""One digest of everything that decides a mask, apart from the study."""

import hashlib
import logging
import pickle
import uuid
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

logger = logging.getLogger(__name__)


class _Describer(pickle.Pickler):
    """Writes out objects to be hashed, never to be loaded. Equal settings give equal bytes in any process."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, torch.Tensor):
            content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            return f"{value.dtype}{tuple(value.shape)}{hashlib.sha256(content.data).hexdigest()}"
        if isinstance(value, PurePath):
            return ascii(Path(value).resolve())
        if isinstance(value, set | frozenset):
            return ascii(sorted(map(ascii, value)))
        return "unseeded" if isinstance(value, np.random.RandomState) else None


def fingerprint(*parts: object) -> str:
    """A digest of these objects, down to every attribute and weight, and of this package's own code.

    It is taken from the built objects, so it covers any option, override or overlay without knowing of it.
    """
    digest = hashlib.sha256()
    package = Path(__file__).parents[1]
    for source in sorted([*package.rglob("*.py"), *package.rglob("*.json")]):
        digest.update(source.read_bytes())
    describer = _Describer(SimpleNamespace(write=digest.update), protocol=4)
    describer.fast = True  # Without a memo, the bytes do not depend on which equal objects are also identical.
    try:
        describer.dump(parts)
    except Exception as error:  # A user's own component may hold anything.
        logger.warning("No study will be skipped, because the settings cannot be compared between runs: %s", error)
        return uuid.uuid4().hex
    return digest.hexdigest()
