"""Where the bundles are, and their configs."""

import os
import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from brats_bundles.errors import RunStopped, suggestion
from brats_bundles.files import Pathish, as_path

MODELS = ("measegnet", "residual_se")


def installed_bundle(model: str) -> Path:
    """The folder of the bundle that came with this package: beside it in a wheel, one level up in a checkout."""
    if model not in MODELS:
        raise RunStopped(f"model must be {' or '.join(MODELS)}, not {model}.")
    beside, above = (folder / f"{model}_bundle" for folder in Path(__file__).resolve().parents[1:3])
    return beside if beside.is_dir() else above


def read_config(model: str, name: str, *overlays: str | Path, **settings: Any) -> ConfigParser:
    """One of an installed bundle's configs, under `overlays` (its own by name, or files), with these settings.

    Give paths as `Path`, which is never evaluated.
    """
    root = installed_bundle(model)
    for key, value in settings.items():
        if isinstance(value, str) and value.startswith(("$", "@", "%")):
            raise RunStopped(f"{key} cannot be {value}.")
    files = [part if isinstance(part, Path) else root / "configs" / f"{part}.json" for part in (name, *overlays)]
    config = ConfigParser(ConfigParser.load_config_files(files))
    config.update({"bundle_root": root, **settings})
    return config


def inference_config(model: str, weights: Pathish | None, **settings: Any) -> ConfigParser:
    """The `inference.json` of a model or of "ensemble", with `weights` in place of the shipped ones if given."""
    if model not in (*MODELS, "ensemble"):
        raise RunStopped(
            f"model must be {', '.join(MODELS)} or ensemble, not {model}.{suggestion(model, (*MODELS, 'ensemble'))}"
        )
    bundle, *overlays = ("measegnet", "ensemble") if model == "ensemble" else (model,)
    own = {} if weights is None else {"weights": as_path(weights)}
    return read_config(bundle, "inference", *overlays, **settings, **own)


def running_bundle(model: str) -> str:
    """The folder of the bundle whose config is being run, whatever the working directory.

    A config cannot see its own path, but its `initialize` and `monai.bundle run` put the folder on `sys.path`.
    """
    for folder in map(Path, sys.path[1:]):
        metadata = folder / "configs" / "metadata.json"
        if os.path.isfile(metadata) and f'"{model}_bundle"'.encode() in metadata.read_bytes():  # noqa: PTH113 (never raises)
            return str(folder.resolve())
    return str(installed_bundle(model))
