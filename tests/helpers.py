"""Running the commands that users type, and reading what they write."""

import csv
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import torch

from brats_bundles.benchmark.plain import Weights
from brats_bundles.cases import find_studies
from brats_bundles.transforms import LoadBraind, NormalizeBraind

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
SMALL = 0.3
"""A phantom scale at which a run takes a moment."""


def config(model, name):
    return str(ROOT / f"{model}_bundle" / "configs" / f"{name}.json")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    done.text = done.stdout + done.stderr
    assert "Traceback" not in done.text, done.text
    return done


def cli(*arguments, cwd=None):
    return run(Path(sys.executable).with_name("brats-bundles"), *arguments, cwd=cwd)


def bundle(run_id, config_file, cwd, **settings):
    options = [part for key, value in settings.items() for part in (f"--{key}", value)]
    return run(sys.executable, "-m", "monai.bundle", "run", *run_id, "--config_file", config_file, *options, cwd=cwd)


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def load(source, series="auto", **options):
    """The only study in `source`, as the network gets it."""
    (study,) = find_studies(source, series=series)
    return NormalizeBraind(clip_percentiles=[1, 99])(LoadBraind(**options)(study))


def rewrite(path, change):
    """Replace a NIfTI file by `change(image)`: an image, or an array for the same affine."""
    image = nib.load(path)
    new = change(nib.Nifti1Image(np.asarray(image.dataobj), image.affine))
    nib.save(nib.Nifti1Image(new, image.affine) if isinstance(new, np.ndarray) else new, path)


def to_2023(folder):
    """Give the phantom in `folder` the names and labels of BraTS 2023."""
    rewrite(next(folder.glob("*_seg.nii.gz")), lambda image: np.minimum(image.dataobj, 3))
    for old, new in {"t1ce": "t1c", "t1": "t1n", "t2": "t2w", "flair": "t2f", "seg": "seg"}.items():
        path = next(folder.glob(f"*_{old}.nii.gz"))
        path.rename(path.with_name(path.name.replace(f"_{old}.", f"-{new}.")))


def shaken(module):
    """`module` with no parameter left at a neutral 0 or 1."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def weights_of(module):
    return Weights(dict(module.named_parameters()))


def relative_error(found, expected):
    return float((found.detach().double() - expected.detach().double()).norm() / expected.detach().double().norm())
