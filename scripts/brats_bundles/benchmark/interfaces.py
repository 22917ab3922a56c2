"""One study through the interfaces that keep a model loaded. Each returns its seconds, and saves its mask."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel as nib
import torch
from monai.bundle import ckpt_export, onnx_export

from brats_bundles.bundles import installed_bundle
from brats_bundles.extras import require
from brats_bundles.segmenter import Segmenter


def segmenter(model: str, study: str, mask: str) -> float:
    """The second call: the first also allocates the buffers."""
    loaded = Segmenter(model)
    loaded(study)
    return _timed(loaded, study, mask)


def torchscript(model: str, study: str, mask: str) -> float:
    """The exported network, between the bundle's own reading and masking."""
    ckpt_export("network_def", path := Path(mask).with_name("model.ts"), **_files(model))
    return _timed(_Exported(model, torch.jit.load(path)), study, mask)


def onnx_runtime(model: str, study: str, mask: str) -> float:
    """As `torchscript`."""
    path, settings = str(Path(mask).with_name("model.onnx")), installed_bundle(model) / "configs" / "onnx.json"
    onnx_export(filepath=path, args_file=str(settings), **_files(model))
    session = require("onnxruntime", "onnx").InferenceSession(path)
    return _timed(_Exported(model, lambda x: torch.from_numpy(session.run(None, {"image": x.numpy()})[0])), study, mask)


LOADED = {"Segmenter, loaded": segmenter, "TorchScript, loaded": torchscript, "ONNX Runtime, loaded": onnx_runtime}


class _Exported(Segmenter):
    def __init__(self, model: str, network: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__(model, device="cpu")
        self._infer = lambda image, _: network(image)


def _files(model: str) -> dict[str, Any]:
    root = installed_bundle(model)
    return {"config_file": str(root / "configs" / "inference.json"), "ckpt_file": str(root / "models" / "model.pt")}


def _timed(loaded: Segmenter, study: str, mask: str) -> float:
    start = time.perf_counter()
    nib.save(loaded(study).mask, mask)
    return time.perf_counter() - start
