"""The zips, as someone who has nothing else of this project uses them."""

import hashlib
import json
import os
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from monai.bundle import download_large_files

from brats_bundles import Segmenter
from brats_bundles.bundles import MODELS
from brats_bundles.distribution.contents import read_metadata
from helpers import ROOT, cli, run, voxels


def release(model):
    return f"{model}_bundle_v{read_metadata(model)['version']}"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The folder of a release, and its address on loopback."""
    folder = tmp_path_factory.mktemp("release")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert cli("package", folder, "--url", f"{url}/").returncode == 0
        yield folder, url
        server.shutdown()


@pytest.fixture(scope="module")
def downloaded(served, bare_python, tmp_path_factory):
    """A Python with the metadata's packages alone, and the folder that it has downloaded both bundles to."""
    python = bare_python(["monai", *read_metadata(MODELS[0])["required_packages_version"]])
    zoo = tmp_path_factory.mktemp("zoo")
    for model in MODELS:
        options = ["--name", f"{model}_bundle", "--url", f"{served[1]}/{release(model)}.zip", "--bundle_dir", zoo]
        done = run(python, "-m", "monai.bundle", "download", *options)
        assert done.returncode == 0, done.text
    return python, zoo


@pytest.fixture(autouse=True)
def no_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_a_release_is_reproducible_and_its_checksums_hold(served, tmp_path):
    folder, url = served
    assert cli("package", tmp_path).returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == {"SHA256SUMS", *(f"{release(model)}.zip" for model in MODELS)}
    sums = [line.split("  ") for line in (folder / "SHA256SUMS").read_text().splitlines()]
    assert [hashlib.sha256((folder / name).read_bytes()).hexdigest() for _, name in sums] == [s for s, _ in sums]
    info = json.loads((folder / "zoo" / "model_info.json").read_text())
    for model in MODELS:
        name = f"{release(model)}.zip"
        archive = (folder / name).read_bytes()
        assert (tmp_path / name).read_bytes() == archive
        assert {entry.date_time for entry in zipfile.ZipFile(folder / name).infolist()} == {(1980, 1, 1, 0, 0, 0)}
        assert info[release(model)] == {"checksum": hashlib.sha1(archive).hexdigest(), "source": f"{url}/{name}"}
        submitted = folder / "zoo" / "models" / f"{model}_bundle"
        assert not (submitted / "models").exists()
        download_large_files(str(submitted))
        weights = "models/model.pt"
        assert (submitted / weights).read_bytes() == (ROOT / f"{model}_bundle" / weights).read_bytes()


def test_no_address_is_made_up(tmp_path):
    done = cli("package", tmp_path / "out", "--url", "my-releases")
    assert (done.returncode, "url must be" in done.text, (tmp_path / "out").exists()) == (1, True, False)


def segment(downloaded, model, study, folder):
    python, zoo = downloaded
    config = zoo / f"{model}_bundle" / "configs" / "inference.json"
    options = ["--config_file", config, "--dataset_dir", study, "--output_dir", folder / "masks"]
    done = run(python, "-m", "monai.bundle", "run", *options, cwd=folder)
    assert done.returncode == 0, done.text
    assert f"Weights: {zoo}" in done.text
    return voxels(folder / "masks" / f"{study.name}.nii.gz")


@pytest.mark.parametrize("model", MODELS)
def test_a_download_segments_as_the_package_does(model, downloaded, study, tmp_path):
    mask = segment(downloaded, model, study, tmp_path)
    assert mask.any()
    np.testing.assert_array_equal(mask, Segmenter(model)(study).mask.dataobj)


def test_a_download_segments_a_real_case(downloaded, shared, tmp_path):
    study = shared / "originals" / "BraTS2021_01478"
    mask, truth = segment(downloaded, "residual_se", study, tmp_path) > 0, voxels(next(study.glob("*_seg.*"))) > 0
    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.75


ONE_PROCESS = """
import sys
from importlib.util import find_spec
import torch
from monai import bundle

zoo, study, out = sys.argv[1:]
assert find_spec("brats_bundles") is None
for name in ("measegnet_bundle", "other_bundle", "residual_se_bundle"):
    configs = f"{zoo}/{name}/configs"
    if name == "other_bundle":
        bundle.run(config_file=f"{out}/{name}/configs/inference.json")
        continue
    loaded, saved = bundle.load(name, bundle_dir=zoo).state_dict(), torch.load(f"{zoo}/{name}/models/model.pt")
    torch.testing.assert_close(loaded, saved, check_dtype=False, rtol=0, atol=0)
    bundle.verify_net_in_out("network_def", f"{configs}/metadata.json", f"{configs}/inference.json", n=24)
    settings = {"dataset_dir": study, "output_dir": f"{out}/{name}"}
    workflow = bundle.create_workflow(config_file=f"{configs}/inference.json", workflow_type="infer", **settings)
    assert workflow.check_properties() == []
    workflow.run()
assert sys.modules["brats_bundles"].__file__.startswith(zoo)
"""


def test_both_bundles_and_one_with_its_own_scripts_load_and_run_in_one_process(downloaded, study, tmp_path):
    other = tmp_path / "other_bundle"
    for name, text in {
        "scripts/__init__.py": "def greet():\n    print('the other bundle ran')\n",
        "configs/inference.json": '{"run": [{"_target_": "scripts.greet"}]}',
        "configs/metadata.json": "{}",
    }.items():
        (other / name).parent.mkdir(parents=True, exist_ok=True)
        (other / name).write_text(text)
    python, zoo = downloaded
    done = run(python, "-c", ONE_PROCESS, zoo, study, tmp_path, cwd=os.sep)
    assert done.returncode == 0, done.text
    assert "the other bundle ran" in done.text
    for model in MODELS:
        assert f"Weights: {zoo / f'{model}_bundle'}" in done.text
        assert voxels(tmp_path / f"{model}_bundle" / "case0.nii.gz").any()
