"""`brats-bundles score`: masks and labels in, tables and a report out."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from brats_bundles.brats import SEQUENCES, Convention
from brats_bundles.cases import Study
from brats_bundles.cases.brain import Placement, read_brain
from brats_bundles.cases.nifti import Grid
from brats_bundles.cases.reading import read_ahead
from brats_bundles.cases.volumes import read_volume
from brats_bundles.errors import RunStopped, StudyError, describe
from brats_bundles.files import Pathish, as_path, make_folder
from brats_bundles.metrics.scores import missed, score_regions
from brats_bundles.reports.cohort import write_report
from brats_bundles.reports.documents import check_ours, read_csv
from brats_bundles.reports.outcome import Outcome
from brats_bundles.reports.page import REPORT
from brats_bundles.reports.tables import SCORE_FILES
from brats_bundles.scoring.numbering import Numbering
from brats_bundles.scoring.pairing import described_convention, find_cases, find_predictions
from brats_bundles.transforms import LoadBraind, SavePictured
from brats_bundles.transforms.pictures import SHOWN

logger = logging.getLogger(__name__)


def score_masks(
    predictions: Pathish,
    truth: Pathish,
    output: Pathish,
    *,
    label_convention: str = "auto",
    pred_convention: str = "auto",
) -> list[Outcome]:
    """Score every labelled case. One without a usable mask counts as a miss; a faulty file ends in exit code 1."""
    masks_root, truth_root = (Path(os.path.abspath(as_path(path))) for path in (predictions, truth))  # noqa: PTH100
    studies = find_cases(truth_root)
    if not (truths := [study for study in studies if "label" in study]):
        raise RunStopped(
            f"No labels in {truth_root}: expected studies with a file like CASE_seg, or one mask per case."
        )
    if unlabelled := len(studies) - len(truths):
        logger.warning("Passing over %d studies that have no label.", unlabelled)
    scorer = _Scorer(masks_root, find_predictions(masks_root, studies), output, label_convention, pred_convention)
    check_ours(scorer.folder, REPORT, *SCORE_FILES)
    outcomes = [job.result() for job in read_ahead(scorer, truths, min(8, torch.get_num_threads()))]
    scorer.numbering.check()
    for outcome in outcomes:
        if not outcome.ok:
            logger.warning("%s counts as a miss: %s", outcome.case, outcome.message)
    logger.info(write_report(scorer.folder, outcomes))
    absent = {study["case"] for study in truths if not scorer.masks.get(study["case"]) and "doubled_label" not in study}
    if faulty := [outcome for outcome in outcomes if not outcome.ok and outcome.case not in absent]:
        raise RunStopped(f"{len(faulty)} of {len(outcomes)} cases could not be scored. First, {faulty[0]}")
    return outcomes


class _Scorer:
    def __init__(
        self, root: Path, masks: dict[str, list[Path]], output: Pathish, label_convention: str, pred_convention: str
    ) -> None:
        self.masks = masks
        self.numbering = Numbering(label_convention, pred_convention)
        self.described = described_convention(root)
        self.listed: dict[str, dict[str, str]] = {}
        with suppress(OSError, ValueError, KeyError):  # Only our own runs leave this table.
            self.listed = {row["case"]: row for row in read_csv(root / "cases.csv") if row["status"] == "ok"}
        self.folder = make_folder(output)

    def __call__(self, study: Study) -> Outcome:
        try:
            return self._score(study)
        except Exception as error:
            return Outcome(study["case"], False, describe(error), scores=missed())

    def _score(self, study: Study) -> Outcome:
        case = study["case"]
        if "doubled_label" in study:  # Faults of the scans alone do not matter here.
            raise StudyError(study["problem"])
        if len(paths := self.masks.get(case, [])) != 1:
            raise StudyError(f"more than one prediction: {', '.join(map(str, paths))}" if paths else "no prediction")
        (labels, grid), (values, own_grid) = read_volume(study["label"]), read_volume(paths[0])
        if not own_grid.matches(grid):
            raise StudyError(f"{paths[0].name} is on another grid: it has {own_grid}, and the label has {grid}")
        truth, of_truth = self.numbering.read_truth(labels[..., 0], study.get("convention", ""))
        stated = Convention.parse(self.listed.get(case, {}).get("label_convention", "")) or self.described
        classes, convention = self.numbering.read_prediction(values[..., 0], stated, truth, of_truth)
        scores = score_regions(classes, truth, grid.spacing.tolist())
        done: dict[str, Any] = {"case": case, "convention": convention, "classes": classes, "truth": truth}
        done["scores"] = scores
        done["volumes"] = {region: figures["pred_ml"] for region, figures in scores.items()}
        with suppress(KeyError, ValueError):
            done["expected_dice"] = float(self.listed[case]["expected_dice"])
        return Outcome.from_study(case, SavePictured(self.folder)({**done, **_backdrop(study, grid)}))


def _backdrop(study: Study, grid: Grid) -> dict[str, Any]:
    """The scans for the picture, where the study has them on the label's grid. Scoring needs none."""
    with suppress(StudyError):
        if any(study["image"]):
            channels = [name if name in SHOWN else "" for name in study.get("channels", SEQUENCES)]
            if any(channels) and all(study["image"]):
                image, placement = read_brain(study["image"], channels)
            else:
                loaded = LoadBraind(allow_missing=True, trust_names=True)(
                    {k: v for k, v in study.items() if k != "label"}
                )
                image, placement = loaded["image"], loaded["placement"]
            if placement.grid.matches(grid):
                return {"image": image, "placement": placement}
    return {"image": (), "placement": Placement(grid, (slice(None),) * 3, np.ones(grid.shape, bool))}
