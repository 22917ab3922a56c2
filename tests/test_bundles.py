"""What MONAI's tools ask of a bundle."""

import json
import shutil
import sys
from pathlib import Path

import onnxruntime
import pytest
import torch
from monai.bundle import ConfigWorkflow, verify_metadata, verify_net_in_out

from brats_bundles.bundles import MODELS, read_config
from helpers import ROOT, config, relative_error, run

pytestmark = pytest.mark.parametrize("model", MODELS)


def read(model, name):
    return json.loads(Path(config(model, name)).read_text())


@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize(("name", "kind"), [("train", "train"), ("inference", "infer")])
def test_ids_and_an_initialize_that_needs_no_data(model, name, kind, phantoms, tmp_path):
    workflow = ConfigWorkflow(config(model, name), logging_file=False, workflow_type=kind, output_dir=tmp_path)
    workflow.initialize()
    workflow.dataset_dir = phantoms
    workflow.initialize()
    assert workflow.check_properties() == []


def test_repeats_are_equal(model):
    train, inference = read(model, "train"), read(model, "inference")
    inference |= inference["displayable_configs"]
    del train["preprocessing"]["transforms"][0]["labelled"]
    for key in ("network_def", "preprocessing", "normalization", "weights", "bundle_root", "allow_missing"):
        assert train[key] == inference[key]
    assert train["initialize"][:1] == inference["initialize"]
    assert (train["width"], train["window"]) == (inference["width"], inference["window"])
    assert train["validate"]["inferer"] | {"tta": "@tta"} == inference["inferer"]
    assert (
        read(model, "evaluate")["validate#postprocessing"]["transforms"][:-1]
        == inference["postprocessing"]["transforms"]
    )


def test_defaults_are_the_papers(model):
    parser = read_config(model, "train")
    optimizer = parser.get_parsed_content("optimizer")
    found = (type(optimizer).__name__, optimizer.defaults["lr"], parser["epochs"])
    assert found == {"measegnet": ("Ranger", 3e-4, 150), "residual_se": ("Adam", 1e-3, 100)}[model]
    assert (parser["patch_size"], parser["batch_size"], parser["val_fraction"]) == (128, 1, 0.2)


def test_files_and_flat_float16_weights(model):
    root = ROOT / f"{model}_bundle"
    assert (root / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    for name in ("README.md", "data_license.txt"):
        assert "non-commercial" in (root / "docs" / name).read_text()
    assert {tensor.dtype for tensor in torch.load(root / "models" / "model.pt").values()} == {torch.float16}


def test_metadata_fits_the_zoos_schema(model, shared, tmp_path):
    verify_metadata(config(model, "metadata"), shutil.copy(shared / "meta_schema_20240725.json", tmp_path))
    metadata = read(model, "metadata")
    assert metadata["version"] in metadata["changelog"]


def test_verify_net_in_out_at_its_default_size(model):
    verify_net_in_out("network_def", config(model, "metadata"), config(model, "inference"))


def test_torchscript_export(model, tmp_path):
    files = {
        "filepath": tmp_path / "model.ts",
        "ckpt_file": ROOT / f"{model}_bundle" / "models" / "model.pt",
        "meta_file": config(model, "metadata"),
        "config_file": config(model, "inference"),
    }
    options = [f"--{key}={path}" for key, path in files.items()]
    done = run(sys.executable, "-m", "monai.bundle", "ckpt_export", "network_def", *options)
    assert done.returncode == 0, done.text
    network, x = read_config(model, "inference").get_parsed_content("network").eval(), torch.randn(1, 4, 37, 40, 26)
    with torch.no_grad():
        assert relative_error(torch.jit.load(files["filepath"])(x), network(x)) < 1e-4


def test_onnx_export_takes_any_size(model, tmp_path):
    files = {
        "args_file": config(model, "onnx"),
        "config_file": config(model, "inference"),
        "ckpt_file": ROOT / f"{model}_bundle" / "models" / "model.pt",
        "filepath": tmp_path / "model.onnx",
    }
    done = run(sys.executable, "-m", "monai.bundle", "onnx_export", *(f"--{key}={path}" for key, path in files.items()))
    assert done.returncode == 0, done.text
    session = onnxruntime.InferenceSession(files["filepath"])
    network = read_config(model, "inference").get_parsed_content("network").eval()
    for shape in ((37, 40, 26), (16, 65, 9)):
        x = torch.randn(1, 4, *shape)
        (logits,) = session.run(["pred"], {"image": x.numpy()})
        with torch.no_grad():
            assert relative_error(torch.from_numpy(logits), network(x)) < 1e-4


def test_the_ensemble_holds_this_bundles_network_and_normalisation(model):
    own, index = read_config(model, "inference"), MODELS.index(model)
    both = read_config("measegnet", "inference", "ensemble")
    assert both["normalization"]["transforms"][index] == own["normalization"]
    member, network = both.get_parsed_content("network")[index], own.get_parsed_content("network")
    torch.testing.assert_close(member.state_dict(), network.state_dict(), rtol=0, atol=0)
