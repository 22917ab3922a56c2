"""`brats-bundles package`: release assets, and what the model zoo asks of a submission."""

import hashlib
import io
import json
import logging
import zipfile
from collections.abc import Mapping
from urllib.parse import urlsplit

from brats_bundles.bundles import MODELS
from brats_bundles.distribution.contents import WEIGHTS, bundle_files, read_metadata, write_folder
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, make_folder, replacing

logger = logging.getLogger(__name__)


def package_bundles(output_dir: Pathish, url: str | None = None) -> None:
    """Write each bundle's zip and `SHA256SUMS`. With the `url` that they will be served under, add a zoo submission."""
    if url is not None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.netloc or parts.query or parts.fragment:
            raise RunStopped(f"url must be the http or https address of the folder that will hold the zips, not {url}.")
    folder = make_folder(output_dir)
    assets, model_info = {}, {}
    submission: dict[str, bytes] = {}
    for model in MODELS:
        name, files = f"{model}_bundle", bundle_files(model)
        release = f"{name}_v{read_metadata(model)['version']}"
        assets[f"{release}.zip"] = archive = _zip(name, files)
        if url is not None:
            address = f"{url.rstrip('/')}/{release}"
            assets[f"{release}_model.pt"] = weights = files.pop(WEIGHTS)
            files["large_files.yml"] = _large_files(f"{address}_model.pt", weights)
            submission |= {f"models/{name}/{path}": content for path, content in files.items()}
            model_info[release] = {"checksum": hashlib.sha1(archive).hexdigest(), "source": f"{address}.zip"}
    if url is not None:
        write_folder(folder / "zoo", submission | {"model_info.json": f"{json.dumps(model_info, indent=4)}\n".encode()})
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in assets.items())
    for name, content in (assets | {"SHA256SUMS": sums.encode()}).items():
        with replacing(folder / name) as file:
            file.write(content)
        logger.info("%s", folder / name)
    if url is None:
        logger.info("For a model-zoo submission, add --url with the address that the zips will have.")


def _zip(root: str, files: Mapping[str, bytes]) -> bytes:
    """The same bytes on any day and system: `ZipInfo` has a fixed date."""
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                entry = zipfile.ZipInfo(f"{root}/{name}")
                entry.create_system, entry.external_attr = 3, 0o100644 << 16  # A plain Unix file.
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()


def _large_files(url: str, weights: bytes) -> bytes:
    entry = {"path": WEIGHTS, "url": url, "hash_val": hashlib.md5(weights).hexdigest(), "hash_type": "md5"}
    fields = "\n    ".join(f"{key}: {json.dumps(value)}" for key, value in entry.items())  # JSON text is YAML text.
    return f"large_files:\n  - {fields}\n".encode()
