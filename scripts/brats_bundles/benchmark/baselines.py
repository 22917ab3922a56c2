"""The pipelines to beat, files in to files out."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from monai import transforms
from monai.data import DataLoader, Dataset, decollate_batch
from monai.inferers import SlidingWindowInferer
from monai.networks.nets import DynUNet, SegResNet
from torch import Tensor

from brats_bundles.benchmark import plain
from brats_bundles.bundles import read_config
from brats_bundles.cases import find_studies
from brats_bundles.files import make_folder
from brats_bundles.hardware import choose_device


def zoo(dataset_dir: str, output_dir: str) -> None:
    """The pipeline of the model zoo's `brats_mri_segmentation`, with random weights."""
    device = choose_device()
    network = SegResNet(in_channels=4, out_channels=3, init_filters=16, blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1))
    network.to(device).eval()
    inferer = SlidingWindowInferer((240, 240, 160), overlap=0.5)
    before = transforms.Compose(
        [transforms.LoadImaged("image"), transforms.NormalizeIntensityd("image", nonzero=True, channel_wise=True)]
    )
    after = transforms.Compose(
        [
            transforms.Activationsd("pred", sigmoid=True),
            transforms.Invertd("pred", before, orig_keys="image", nearest_interp=False),
            transforms.AsDiscreted("pred", threshold=0.5),
            transforms.Lambdad("pred", _zoo_labels),
            transforms.SaveImaged("pred", output_dir=output_dir, output_dtype="uint8", print_log=False),
        ]
    )
    studies = [{"image": study["image"]} for study in find_studies(dataset_dir)]
    for batch in DataLoader(Dataset(studies, before), num_workers=4):
        with torch.no_grad(), _cuda_autocast(device):
            batch["pred"] = inferer(batch["image"].to(device), network)
        after(decollate_batch(batch))


def _zoo_labels(regions: Tensor) -> Tensor:
    core, whole, enhancing = regions.split(1)
    return torch.maximum(4 * enhancing, 2 * whole - core * whole)


def nnunet(dataset_dir: str, output_dir: str) -> None:
    """nnU-Net's 3d_fullres shape with random weights, in 128³ tiles at half overlap, without its eight flips."""
    strides = [1, 2, 2, 2, 2, 2]
    network = DynUNet(3, 4, 3, [3] * 6, strides, strides[1:], filters=(32, 64, 128, 256, 320, 320))
    tiled = partial(SlidingWindowInferer((128,) * 3, overlap=0.5, mode="gaussian"), network=network)
    network.to(choose_device()).eval()
    _one_by_one("residual_se", tiled, dataset_dir, output_dir)


def plain_network(model: str, dataset_dir: str, output_dir: str, oracle: bool = False) -> None:
    """Our network as `plain` transcribes it, with the shipped weights. An `oracle` is float32 on a GPU too."""
    state = read_config(model, "inference").get_parsed_content("network").to(choose_device()).state_dict()
    _one_by_one(model, partial(plain.NETWORKS[model], plain.Weights(state)), dataset_dir, output_dir, not oracle)


def _one_by_one(
    model: str, predict: Callable[[Tensor], Any], dataset_dir: str, output_dir: str, autocast: bool = True
) -> None:
    """A bundle's own reading and writing around `predict`."""
    config = read_config(model, "inference", dataset_dir=Path(dataset_dir), output_dir=make_folder(output_dir))
    device = choose_device()
    for study in config.get_parsed_content("dataset"):
        with torch.no_grad(), _cuda_autocast(device, autocast):
            study["pred"] = predict(torch.as_tensor(study["image"], device=device)[None])[0].float()
        config.get_parsed_content("postprocessing")(study)


def _cuda_autocast(device: torch.device, enabled: bool = True) -> torch.autocast:
    return torch.autocast("cuda", torch.float16, enabled=enabled and device.type == "cuda")
