"""The package as pip installs it, with no extra and no checkout in sight."""

import sys
import tomllib

import pytest

from brats_bundles import __version__
from brats_bundles.bundles import MODELS
from brats_bundles.distribution.contents import read_metadata
from helpers import ROOT, run, voxels

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(autouse=True)
def no_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def installed(bare_python, tmp_path_factory):
    """The folder of the new environment's commands."""
    python, wheels = bare_python(PROJECT["dependencies"]), tmp_path_factory.mktemp("wheels")
    pip = (sys.executable, "-m", "pip")
    assert run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", wheels, ROOT).returncode == 0
    done = run(*pip, "--python", python, "install", "--no-deps", "--no-index", *wheels.iterdir())
    assert done.returncode == 0, done.text
    return python.parent


def test_it_segments_and_a_copied_bundle_runs(installed, study, tmp_path):
    command = installed / "brats-bundles"
    done = run(command, "segment", study, "masks", cwd=tmp_path)
    assert (done.returncode, str(ROOT) in done.text) == (0, False), done.text
    assert run(command, "copy", "mine", cwd=tmp_path).returncode == 0
    options = ["--config_file", "mine/measegnet_bundle/configs/inference.json", "--dataset_dir", study]
    done = run(installed / "python", "-m", "monai.bundle", "run", *options, cwd=tmp_path)
    assert f"Weights: {tmp_path / 'mine'}" in done.text
    first, second = (voxels(tmp_path / folder / "case0.nii.gz") for folder in ("masks", "output/masks"))
    assert first.any()
    assert (first == second).all()
    done = run(command, "copy", "mine", cwd=tmp_path)
    assert (done.returncode, "may hold your own changes" in done.text) == (1, True)


def test_a_missing_extra_is_named(installed, tmp_path):
    command, train = installed / "brats-bundles", ROOT / "measegnet_bundle" / "configs" / "train.json"
    for extra, arguments in {
        "plots": (command, "compare", "a", "b"),
        "train": (installed / "python", "-m", "monai.bundle", "run", "--config_file", train),
        "label": (command, "label", tmp_path),
    }.items():
        done = run(*arguments, cwd=tmp_path)
        assert (done.returncode, f'extra "{extra}"' in done.text) == (1, True), done.text
        assert extra in PROJECT["optional-dependencies"]


@pytest.mark.parametrize("model", MODELS)
def test_the_bundles_have_the_packages_version(model):
    assert read_metadata(model)["version"] == __version__
