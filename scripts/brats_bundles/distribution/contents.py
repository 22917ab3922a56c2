"""What a self-contained bundle holds, and a copy of it in a folder."""

import json
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brats_bundles.bundles import installed_bundle
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, make_folder

logger = logging.getLogger(__name__)

WEIGHTS = "models/model.pt"
_BUNDLE_FILES = ("LICENSE", "configs/**/*.json", "configs/logging.conf", "docs/README.md", "docs/*.txt", WEIGHTS)
_PACKAGE_FILES = ("**/*.py", "**/*.json", "**/*.html")
"""Both are listed by kind, so that no scan or result that was left beside them is published."""


def read_metadata(model: str) -> dict[str, Any]:
    """A bundle's `metadata.json`."""
    return json.loads((installed_bundle(model) / "configs" / "metadata.json").read_bytes())


def bundle_files(model: str) -> dict[str, bytes]:
    """The bundle with its own copy of this package, by path within it, in a stable order."""
    bundle, package = installed_bundle(model), Path(__file__).parents[1]
    paths = {path.relative_to(bundle): path for pattern in _BUNDLE_FILES for path in bundle.glob(pattern)}
    paths |= {path.relative_to(package.parent): path for pattern in _PACKAGE_FILES for path in package.glob(pattern)}
    files = {name.as_posix(): path.read_bytes() for name, path in paths.items()}
    metadata = read_metadata(model)
    pins = {"monai": metadata["monai_version"], **metadata["required_packages_version"]}
    files["requirements.txt"] = "".join(f"{name}=={version}\n" for name, version in pins.items()).encode()
    return dict(sorted(files.items()))


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make a new `folder` of these files, whole or not at all."""
    if folder.exists():
        raise RunStopped(f"{folder} exists, and may hold your own changes. Move it, or choose another output folder.")
    with tempfile.TemporaryDirectory(dir=make_folder(folder.parent), prefix=".partial") as scratch:
        for name, content in files.items():
            path = Path(scratch, folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        Path(scratch, folder.name).rename(folder)


def copy_bundle(model: str, output_dir: Pathish) -> None:
    """Write `<output_dir>/<model>_bundle`, which runs with or without this package installed."""
    files = bundle_files(model)
    write_folder(folder := make_folder(output_dir) / f"{model}_bundle", files)
    logger.info("Run it with: python -m monai.bundle run --config_file %s", folder / "configs" / "inference.json")
