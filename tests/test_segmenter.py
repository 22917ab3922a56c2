"""The Python interface, against the command line."""

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from brats_bundles import Segmenter
from helpers import cli, table

SUFFIXES = {"t1c": "t1ce", "t1": "t1", "t2": "t2", "flair": "flair"}


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter("residual_se")


def paths(study):
    return {name: study / f"case0_{suffix}.nii.gz" for name, suffix in SUFFIXES.items()}


def test_paths_and_images_give_the_command_lines_mask(segmenter, study, tmp_path):
    assert cli("segment", study, tmp_path / "out", "--model", "residual_se").returncode == 0
    expected, (row,) = nib.load(tmp_path / "out" / "case0.nii.gz"), table(tmp_path / "out" / "cases.csv")
    assert np.any(expected.dataobj)
    images = {name: nib.load(path) for name, path in paths(study).items()}
    stack = nib.concat_images([images[name] for name in ("flair", "t1", "t1c", "t2")])
    # Fractions under a header of whole numbers, as arithmetic on a loaded image leaves them.
    scaled = {name: nib.Nifti1Image(i.get_fdata() / 4096, i.affine, i.header) for name, i in images.items()}
    for result in (
        segmenter(study),
        segmenter(**paths(study)),
        segmenter(**images),
        segmenter(stack),
        segmenter(**scaled),
        segmenter(**paths(study) | {"t2": images["t2"]}),
    ):
        np.testing.assert_array_equal(result.mask.dataobj, expected.dataobj)
        np.testing.assert_array_equal(result.mask.affine, expected.affine)
        assert result.volumes["WT"] == pytest.approx(float(row["wt_ml"]), abs=0.01)
    result.mask.to_filename(tmp_path / "mask.nii.gz")
    assert nib.load(tmp_path / "mask.nii.gz").get_data_dtype() == np.uint8


def test_bad_input_is_a_value_error_and_the_model_stays_usable(segmenter, cohort):
    scans = paths(cohort / "case0")
    for arguments, cause in (
        ({}, "either a study"),
        ({"study": cohort, **scans}, "either a study"),
        ({"study": cohort}, "5 studies"),
        ({"study": cohort / "absent"}, "is not a folder"),
        (scans | {"flair": None}, "missing FLAIR"),
        (scans | {"t1": np.zeros((9, 9, 9))}, "T1 must be a path, or a nibabel image"),
        (scans | {"t1": cohort / "absent.nii"}, "cannot read"),
    ):
        with pytest.raises(ValueError, match=cause):
            segmenter(**arguments)
    assert segmenter(**scans).volumes["WT"] > 0
    with pytest.raises(ValueError, match="Did you mean measegnet"):
        Segmenter("measgnet")


def test_options_reach_the_pipeline(study):
    result = Segmenter("ensemble", allow_missing=True, label_convention="2/1/3")(**paths(study) | {"t1": None})
    assert (result.convention, result.notes) == ("2/1/3", ["without the missing T1"])
    assert 4 not in np.asarray(result.mask.dataobj)


def test_help_imports_no_heavy_library():
    code = "import sys, brats_bundles.cli; print(sorted({'torch', 'monai', 'numpy', 'nibabel'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
