"""Where the bundles are, and their configs."""

import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from brats_bundles.errors import RunStopped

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


def running_bundle(model: str) -> str:
    """The folder of the bundle whose config is being run, whatever the working directory.

    A config cannot see its own path, but `monai.bundle run` puts the bundle's folder second on `sys.path`.
    """
    folder = Path(sys.path[1])
    metadata = folder / "configs" / "metadata.json"
    is_ours = metadata.is_file() and f'"{model}_bundle"' in metadata.read_text(encoding="utf-8")
    return str(folder.resolve() if is_ours else installed_bundle(model))
