"""`brats-bundles check`: the configs' reading, without their networks."""

import logging
from typing import Any

import torch

from brats_bundles.brats import SEQUENCES
from brats_bundles.bundles import MODELS, read_config
from brats_bundles.cases import Study, find_studies
from brats_bundles.cases.reading import read_ahead
from brats_bundles.cases.repeats import find_repeats
from brats_bundles.cases.study import files_of
from brats_bundles.errors import RunStopped, describe
from brats_bundles.files import Pathish
from brats_bundles.options import is_on

logger = logging.getLogger(__name__)

_EXTRAS = ("label", "brain_mask")


def check_studies(dataset_dir: Pathish, *, show_sources: bool = False, series: str = "auto", **settings: Any) -> None:
    """Log each study's files and faults. Stops with exit code 1 if any cannot be segmented, or has a bad label.

    The paths of DICOM files may name the patient, so only `show_sources` logs them.
    """
    studies = find_studies(dataset_dir, series=series)
    if is_on("show_sources", show_sources):
        for study in studies:
            logger.info("%s comes from %s", study["case"], _source(study))
    segmenting, training = (
        read_config(MODELS[0], name, **settings).get_parsed_content("preprocessing") for name in ("inference", "train")
    )

    def examine(study: Study) -> tuple[str, dict[str, Any]]:
        """The verdict, and the study as it was read. One with a label is first read as for training."""
        verdict = "ok"
        if "label" in study:
            try:
                return verdict, training(study)
            except Exception as error:
                verdict = f"can be segmented, but not scored or trained on: {describe(error)}"
        try:
            return verdict, segmenting(study)
        except Exception as error:
            return f"failed: {describe(error)}", {}

    signatures, bad = [], 0
    for study, read in zip(studies, read_ahead(examine, studies, min(8, torch.get_num_threads())), strict=True):
        verdict, loaded = read.result()
        found = [f"{loaded['placement'].grid}; labels {loaded['convention']}", *loaded["notes"]] if loaded else []
        logger.info("%s: %s", study["case"], "\n    ".join([verdict, *_files(study), *found]))
        signatures.append(loaded.get("signature"))
        bad += verdict != "ok"
    for pair in find_repeats(signatures):
        logger.warning("%s and %s are the same scan.", *(studies[index]["case"] for index in pair))
    if bad:
        raise RunStopped(f"{bad} of {len(studies)} studies have a problem.")
    logger.info("All %d studies are usable.", len(studies))


def _source(study: Study) -> str:
    files = files_of(study)
    return f"{len(files)} files, such as {files[0]}" if files else study.get("folder", "no file")


def _files(study: Study) -> list[str]:
    if study.get("dicom"):
        return [f"{len(study['image'])} DICOM files", *(f"its own {key}" for key in _EXTRAS if key in study)]
    channels = study.get("channels", SEQUENCES)
    names = [", ".join(channels)] if len(study["image"]) == 1 else channels
    roles = zip([*names, *[""] * len(study["image"])], study["image"], strict=False)
    return [
        f"{role or 'unnamed'}: {path}" for role, path in (*roles, *((key, study.get(key)) for key in _EXTRAS)) if path
    ]
