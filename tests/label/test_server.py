"""A real MONAI Label server on loopback. `make test-label` has the environment for it."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from brats_bundles.bundles import MODELS
from helpers import SHARED, cli, voxels

pytest.importorskip("monailabel", reason="MONAI Label has its own environment: run make test-label")
httpx = pytest.importorskip("httpx")

LABELS = {"necrosis": 1, "oedema": 2, "enhancing tumour": 3}
CLOSE = {"Connection": "close"}
GZIP = {"result_extension": ".nii.gz"}
REAL = "BraTS2021_01478"


@contextmanager
def serving(store, app, *options):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("brats-bundles"), "label", store, "--app", app, "--port", port, *options]
    with (
        subprocess.Popen(list(map(str, command))) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=900, trust_env=False, headers=CLOSE) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/info/").raise_for_status()
                    break
                time.sleep(0.5)
            assert process.poll() is None
            yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def home(phantoms, tmp_path_factory):
    """A store of two unlabelled phantoms. Their labels wait in `drawn`."""
    home = tmp_path_factory.mktemp("label")
    for case in ("case0", "case1"):
        assert cli("datastore", phantoms / case, home / "store").returncode == 0
    (home / "store" / "labels" / "final").rename(home / "drawn")
    return home


@pytest.fixture(scope="module")
def server(home):
    with serving(home / "store", home / "app") as client:
        yield client


def infer(server, folder, model, image, **params):
    """The mask for a study in the store, or for a file that is sent along."""
    files = {"file": (image.name, image.read_bytes())} if isinstance(image, Path) else None
    query = {"output": "image"} | ({} if files else {"image": image})
    response = server.post(
        f"/infer/{model}_bundle", params=query, data={"params": json.dumps(params | GZIP)}, files=files
    )
    response.raise_for_status()
    (path := folder / f"answer{time.monotonic_ns()}.nii.gz").write_bytes(response.content)
    return nib.load(path)


def assert_as_command_line(answer, study, folder, model, *options):
    done = cli("segment", study, folder / "masks", "--model", model, "--label_convention", "1/2/3", *options)
    assert done.returncode == 0, done.text
    expected = nib.load(folder / "masks" / study.name)
    assert np.any(expected.dataobj)
    np.testing.assert_array_equal(answer.dataobj, expected.dataobj)
    np.testing.assert_allclose(answer.affine, expected.affine, atol=1e-4)


def test_info_has_both_models_with_their_labels_and_options(server):
    for header in ({"Origin": "http://elsewhere.invalid"}, {"Host": "elsewhere.invalid"}):
        assert server.post("/infer/residual_se_bundle?image=case0", headers=header).status_code == 403
    info = server.get("/info/", headers={"Origin": str(server.base_url).rstrip("/")}).json()
    assert set(info["models"]) == set(info["trainers"]) == {f"{model}_bundle" for model in MODELS}
    for model in info["models"].values():
        assert model["labels"] == LABELS
        assert model["config"]["tta"] is False
        assert model["config"]["model_filename"] == ["model.pt", "shipped.pt"]


@pytest.mark.parametrize("model", MODELS)
def test_a_real_study_gets_the_command_lines_mask_however_it_is_stored(model, server, shared, tmp_path):
    assert cli("datastore", next((SHARED / "originals").rglob(f"{REAL}_t1.nii*")).parent, tmp_path).returncode == 0
    study = tmp_path / f"{REAL}.nii.gz"
    answer = infer(server, tmp_path, model, study)
    assert_as_command_line(answer, study, tmp_path, model)
    assert np.unique(answer.dataobj).tolist() == [0, *LABELS.values()]

    turned = nib.load(study).as_reoriented([[2, -1], [0, 1], [1, -1]])
    nib.Nifti1Image(np.asarray(turned.dataobj)[..., [3, 1, 0, 2]], turned.affine).to_filename(tmp_path / "other.nii")
    other = infer(server, tmp_path, model, tmp_path / "other.nii")
    np.testing.assert_allclose(other.affine, turned.affine, atol=1e-4)
    np.testing.assert_array_equal(*(nib.as_closest_canonical(mask).dataobj for mask in (answer, other)))


def test_flips_are_an_option_of_each_request(server, home, tmp_path):
    plain, flipped, again = (infer(server, tmp_path, "residual_se", "case0", tta=tta) for tta in (False, True, False))
    assert_as_command_line(flipped, home / "store" / "case0.nii.gz", tmp_path, "residual_se", "--tta")
    assert not np.array_equal(plain.dataobj, flipped.dataobj)
    np.testing.assert_array_equal(plain.dataobj, again.dataobj)


def test_a_bad_request_fails_alone(server, home, tmp_path):
    with pytest.raises(httpx.HTTPStatusError) as refusal:
        infer(server, tmp_path, "residual_se", home / "drawn" / "case0.nii.gz")
    assert "expected 4 volumes" in refusal.value.response.json()["detail"]
    with pytest.raises(httpx.HTTPStatusError) as refusal:
        infer(server, tmp_path, "residual_se", "case0", tta="maybe")
    assert refusal.value.response.json()["detail"] == "tta must be true or false, not maybe."
    assert np.any(infer(server, tmp_path, "residual_se", "case0").dataobj)


def train(server, model):
    server.post(f"/train/{model}_bundle", json={"max_epochs": 1}).raise_for_status()
    while (task := server.get("/train/").json())["status"] in ("SUBMITTED", "RUNNING"):
        time.sleep(1)
    assert task["status"] == "DONE", task["details"]


def test_training_on_submitted_labels_changes_the_masks_until_a_reset(server, home, tmp_path):
    before = {model: infer(server, tmp_path, model, "case0") for model in MODELS}
    for case, enhancing in (("case0", 3), ("case1", 4)):
        drawn = nib.load(home / "drawn" / f"{case}.nii.gz")
        values = np.where(voxels(drawn.get_filename()) == 3, enhancing, drawn.dataobj).astype(np.uint8)
        nib.Nifti1Image(values, drawn.affine).to_filename(path := tmp_path / "label.nii.gz")
        files = {"label": (path.name, path.read_bytes())}
        server.put("/datastore/label", params={"image": case, "tag": "final"}, files=files).raise_for_status()
    for model in MODELS:
        train(server, model)
        bundle = home / "app" / "model" / f"{model}_bundle"
        (run,) = (bundle / "runs").iterdir()
        assert torch.load(run / "checkpoint.pt")["settings"]["steps per epoch"] == 2
        tuned, shipped = (torch.load(bundle / "models" / name) for name in ("model.pt", "shipped.pt"))
        assert 0 < max((tuned[name] - shipped[name]).abs().max() for name in shipped) < 0.01
        assert not np.array_equal(infer(server, tmp_path, model, "case0").dataobj, before[model].dataobj)
        chosen = infer(server, tmp_path, model, "case0", model_filename="shipped.pt")
        np.testing.assert_array_equal(chosen.dataobj, before[model].dataobj)

    with serving(home / "store", home / "app", "--reset") as restarted:
        for model in MODELS:
            np.testing.assert_array_equal(infer(restarted, tmp_path, model, "case0").dataobj, before[model].dataobj)
    assert (run / "model.pt").exists()
