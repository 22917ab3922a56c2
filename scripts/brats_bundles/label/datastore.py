"""`brats-bundles datastore`: studies as MONAI Label keeps them, one 4D file each."""

import logging
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch

from brats_bundles.cases import Study, find_studies
from brats_bundles.cases.nifti import file_affine, to_file_order, write_image
from brats_bundles.cases.reading import read_ahead
from brats_bundles.errors import RunStopped, describe
from brats_bundles.files import Pathish, make_folder, mask_path
from brats_bundles.label.exchange import LABELS
from brats_bundles.transforms import LoadBraind

logger = logging.getLogger(__name__)


def make_datastore(dataset_dir: Pathish, store_dir: Pathish, *, series: str = "auto", **reading: Any) -> None:
    """Add each study as `<case>.nii.gz`, and its label under `labels/final`. What the store has is never replaced."""
    studies, store = find_studies(dataset_dir, store_dir, series), make_folder(store_dir)
    readers = {labelled: LoadBraind(labelled=labelled, **reading) for labelled in (False, True)}

    def add(study: Study) -> str:
        if mask_path(store, study["case"]).exists():
            return "the store has a study of this name; left as it is"
        _write(store, study["case"], readers["label" in study](dict(study)))
        return "added, with its label" if "label" in study else "added"

    failed = 0
    for study, job in zip(studies, read_ahead(add, studies, min(8, torch.get_num_threads())), strict=True):
        error = job.exception()
        logger.info("%s: %s", study["case"], f"failed: {describe(error)}" if error else job.result())
        failed += error is not None
    if failed:
        raise RunStopped(f"{failed} of {len(studies)} studies are not in {store}.")


def _write(store: Path, case: str, study: dict[str, Any]) -> None:
    label = mask_path(make_folder(store / "labels" / "final"), case)
    if "truth" in study and not label.exists():  # First, so that a study is in the store only once it is whole.
        _save(label, LABELS.to_labels(study["label"][0]), study)
    image = np.moveaxis(study["image"], 0, -1)
    whole_numbers = np.abs(image).max() < 2**15 and np.array_equal(image, np.rint(image))
    _save(mask_path(store, case), image.astype(np.int16) if whole_numbers else image, study)


def _save(path: Path, view: np.ndarray, study: dict[str, Any]) -> None:
    """On the study's own grid if that is at 1 mm; otherwise on the 1 mm grid that the networks see."""
    placement = study["placement"]
    if placement.view_shape == placement.mask.shape:
        values = np.zeros((*placement.grid.shape, *view.shape[3:]), view.dtype, order="F")
        values[placement.box] = view
        image = nib.Nifti1Image(to_file_order(values, placement.grid), file_affine(placement.grid))
    else:
        image = nib.Nifti1Image(view, placement.affine(placement.view_shape))
    write_image(path, image)
