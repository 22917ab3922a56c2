"""`brats-bundles prepare`: the configs' reading, with its result written as studies to train on."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from brats_bundles.brats import LABEL, SEQUENCES, SUFFIXES, Convention
from brats_bundles.bundles import MODELS, read_config
from brats_bundles.cases import Study, find_studies
from brats_bundles.cases.names import named_convention
from brats_bundles.cases.nifti import header_for, to_lps, write_prepared
from brats_bundles.cases.reading import read_ahead
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path, make_folder
from brats_bundles.inference.cohort import StudiesFailed
from brats_bundles.inference.fingerprint import fingerprint
from brats_bundles.inference.ledger import Ledger
from brats_bundles.reports.documents import check_ours, write_text
from brats_bundles.reports.outcome import Outcome
from brats_bundles.reports.page import REPORT, write_page
from brats_bundles.reports.pictures import save_review
from brats_bundles.reports.tables import write_cases

logger = logging.getLogger(__name__)

DATALIST = "datalist.json"

_MARGIN = 8
"""Voxels of background around the brain."""


def prepare_studies(
    dataset_dir: Pathish, output_dir: Pathish, *, series: str = "auto", **settings: Any
) -> list[Outcome]:
    """Write each study as BraTS 2021 would have it, in a folder of its own. Stops with exit code 1 if any failed."""
    if as_path(output_dir).resolve().is_relative_to(as_path(dataset_dir).resolve()):
        raise RunStopped("The output folder cannot lie in the input, where each study would then be found twice.")
    studies = find_studies(dataset_dir, series=series)
    unlabelled, labelled = (
        read_config(MODELS[0], name, **settings).get_parsed_content("preprocessing#transforms#0")
        for name in ("inference", "train")
    )
    folder = make_folder(output_dir)
    check_ours(folder, "cases.csv", REPORT, DATALIST)
    ledger = Ledger(folder, fingerprint(unlabelled, labelled), studies, ".prepared")

    def prepare(study: Study) -> Outcome:
        try:
            return _prepare(study, labelled if "label" in study else unlabelled, ledger)
        except Exception as error:
            ledger.withdraw(study)
            return Outcome.from_error(study["case"], error, folder)

    outcomes = []
    for number, job in enumerate(read_ahead(prepare, studies, 2), start=1):
        outcomes.append(job.result())
        logger.log(logging.INFO if outcomes[-1].ok else logging.ERROR, "[%d/%d] %s", number, len(studies), outcomes[-1])
    write_cases(folder, outcomes)
    write_page(folder, outcomes, None, "Preparation")
    _write_datalist(folder, studies, outcomes)
    finished = sum(outcome.ok for outcome in outcomes)
    logger.info("Prepared %d of %d studies into %s\nReport: %s", finished, len(studies), folder, folder / REPORT)
    if finished < len(studies):
        raise StudiesFailed(outcomes)
    return outcomes


def _prepare(study: Study, load: Callable[[Study], dict[str, Any]], ledger: Ledger) -> Outcome:
    case, job = study["case"], ledger.job(study)
    if earlier := ledger.finished(study, job):
        return earlier
    loaded = load(study)
    volumes = {ledger.folder / _name(case, role): values for role, values in _volumes(loaded)}
    for path in volumes:
        ledger.check_room(study, loaded, path)
    shape = loaded["image"].shape[1:]
    affine = loaded["placement"].affine(shape) @ nib.affines.from_matvec(np.eye(3), [-_MARGIN] * 3)
    make_folder(ledger.folder / case)
    for path, values in volumes.items():
        padded = np.pad(values, _MARGIN)
        write_prepared(path, *to_lps(padded, header_for(padded.shape, np.diag([-1, -1, 1, 1]) @ affine)))
    done = {**loaded, "outputs": list(volumes), "convention": _convention(case)}
    if "review" in loaded:
        done["preparation_picture"] = save_review(loaded["review"], ledger.folder, case)
        done["outputs"].append(ledger.folder / done["preparation_picture"])
    outcome = Outcome.from_study(case, done)
    ledger.enter(study, job, done, outcome)
    return outcome


def _volumes(loaded: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in zip(SEQUENCES, loaded["image"], strict=True):
        if name not in loaded["missing"]:
            yield name, values
    if "truth" in loaded:
        yield LABEL, _convention(loaded["case"]).to_labels(loaded["label"][0])


def _convention(case: str) -> Convention:
    """The one in which the files will be read: a case that is named as in BraTS 2023 keeps that edition's values."""
    return named_convention(case, SUFFIXES.values()) or Convention.UNTIL_2021


def _name(case: str, role: str) -> str:
    return f"{case}/{case}_{SUFFIXES[role]}.nii.gz"


def _write_datalist(folder: Path, studies: Sequence[Study], outcomes: Sequence[Outcome]) -> None:
    """The folders alone would lose whose study each is, and which the dataset sets aside."""
    content: dict[str, Any] = {"generator": "brats-bundles"}
    for study, outcome in zip(studies, outcomes, strict=True):
        if outcome.ok:
            roles = [name for name in SEQUENCES if name not in outcome.missing] + [LABEL] * ("label" in study)
            entry = {key: value for key, value in study.items() if key in ("case", "subject")}
            entry |= {role: _name(study["case"], role) for role in roles}
            content.setdefault(study.get("part", "training"), []).append(entry)
    write_text(folder / DATALIST, json.dumps(content, indent=2) + "\n")
