"""`brats-bundles label`: MONAI Label's own `monaibundle` app, with both bundles in it."""

import json
import os
import shutil
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from monai.bundle import ConfigParser

from brats_bundles.bundles import MODELS, installed_bundle
from brats_bundles.distribution.contents import WEIGHTS, bundle_files, write_folder
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path, make_folder
from brats_bundles.label.serving import serve_weights

SHIPPED = "models/shipped.pt"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
LOOPBACK_ONLY = "BRATS_BUNDLES_LOOPBACK_ONLY"
"""The environment variable that tells the server process where it listens."""


def start_server(store: Pathish, app_dir: Pathish, *, host: str, port: str, reset: bool) -> None:
    """Set up the app where it is not yet, and become its server. With `reset`, it serves the shipped weights again."""
    if find_spec("monailabel") is None:
        raise RunStopped(
            'MONAI Label is not installed. In a clone, "make label STORE=..." gives it an environment of its own, '
            'with the extra "label".'
        )
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise RunStopped(f"port must be a number from 1 to 65535, not {port}.")
    if not as_path(store).is_dir():
        raise RunStopped(f"There is no data store at {store}. Make one with: brats-bundles datastore STUDIES {store}")
    app = make_folder(app_dir)
    if not (app / "main.py").exists():
        stock = next(file for file in metadata.files("monailabel") or () if file.match("*-apps/monaibundle/main.py"))
        shutil.copyfile(stock.locate(), app / "main.py")
    for model in MODELS:
        if not (bundle := app / "model" / f"{model}_bundle").exists():
            install_bundle(model, bundle)
        if reset:
            serve_weights(bundle / SHIPPED, bundle)
    models = ",".join(sorted(path.parents[1].name for path in app.glob("model/[!.]*/configs/metadata.json")))
    # With any source but its default, the app does not ask the online zoo about bundles that it already has.
    settings = {"models": models, "zoo_source": "ngc", "sam2": "false"}
    options = [f"--app={app}", f"--studies={as_path(store)}", f"--host={host}", f"--port={port}"]
    options += ["--uvicorn_app=brats_bundles.label.asgi:app"]
    options += [word for setting in settings.items() for word in ("--conf", *setting)]
    os.environ.setdefault("MONAI_LABEL_INFER_CONCURRENCY", "1")  # Requests share one parsed config, and the memory.
    os.environ[LOOPBACK_ONLY] = "1" if host in LOOPBACK else ""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # It calls torchrun.
    os.execv(sys.executable, [sys.executable, "-m", "monailabel.main", "start_server", *options])


def install_bundle(model: str, folder: Path) -> None:
    """Copy a bundle into an app. MONAI Label reads `train.json` alone, so its overlays are merged into that."""
    configs = installed_bundle(model) / "configs"
    names = ("train", "train_release", "train_monailabel")
    merged = ConfigParser.load_config_files([configs / f"{name}.json" for name in names])
    files = bundle_files(model)
    write_folder(folder, files | {"configs/train.json": json.dumps(merged, indent=2).encode(), SHIPPED: files[WEIGHTS]})
