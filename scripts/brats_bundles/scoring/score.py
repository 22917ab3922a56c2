"""`brats-bundles score`: masks and labels in, tables and a report out."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from brats_bundles.brats import NECROSIS, OEDEMA, SEQUENCES, Convention, decode_labels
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
from brats_bundles.scoring.pairing import described_convention, find_predictions, find_truths
from brats_bundles.transforms import LoadBraind, SavePictured
from brats_bundles.transforms.pictures import SHOWN

logger = logging.getLogger(__name__)

_NO_PREDICTION = "no prediction"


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
    truths = find_truths(truth_root)
    scorer = _Scorer(masks_root, find_predictions(masks_root, truths), output, label_convention, pred_convention)
    check_ours(scorer.folder, REPORT, *SCORE_FILES)
    outcomes = [job.result() for job in read_ahead(scorer, truths, min(8, torch.get_num_threads()))]
    scorer.check_assumptions()
    for outcome in outcomes:
        if not outcome.ok:
            logger.warning("%s counts as a miss: %s", outcome.case, outcome.message)
    logger.info(write_report(scorer.folder, outcomes))
    if faulty := [outcome for outcome in outcomes if not outcome.ok and outcome.message != _NO_PREDICTION]:
        raise RunStopped(f"{len(faulty)} of {len(outcomes)} cases could not be scored. First, {faulty[0]}")
    return outcomes


class _Scorer:
    def __init__(
        self, root: Path, masks: dict[str, list[str]], output: Pathish, label_convention: str, pred_convention: str
    ) -> None:
        self.masks = masks
        self.forced_truth = Convention.from_option(label_convention)
        self.forced_pred = Convention.from_option(pred_convention, "pred_convention")
        self.described = described_convention(root)
        self.listed: dict[str, dict[str, str]] = {}
        with suppress(OSError, ValueError, KeyError):  # Only our own runs leave this table.
            self.listed = {row["case"]: row for row in read_csv(root / "cases.csv") if row["status"] == "ok"}
        self.folder = make_folder(output)
        self.assumed: list[tuple[Convention, np.ndarray]] = []

    def __call__(self, study: Study) -> Outcome:
        try:
            return self._score(study)
        except Exception as error:
            return Outcome(study["case"], False, describe(error), scores=missed())

    def _score(self, study: Study) -> Outcome:
        case = study["case"]
        if "label" not in study:
            raise StudyError(study.get("problem", "its label file could not be matched to its scans"))
        if len(paths := self.masks.get(case, [])) != 1:
            raise StudyError(f"more than one prediction: {', '.join(paths)}" if paths else _NO_PREDICTION)
        (labels, grid), (values, own_grid) = read_volume(study["label"]), read_volume(paths[0])
        if not own_grid.matches(grid):
            raise StudyError(f"{Path(paths[0]).name} is on another grid: it has {own_grid}, and the label has {grid}")
        named = Convention.of_layout(study.get("convention", ""), grid.shape)
        if named is None and not (labels == 3).any():  # Only the default has no 3.
            named = Convention.UNTIL_2021
        truth, convention = decode_labels(labels[..., 0], named, self.forced_truth)
        classes, convention = self._decode(case, values[..., 0], truth, convention)
        scores = score_regions(classes, truth, grid.spacing.tolist())
        done: dict[str, Any] = {"case": case, "convention": convention, "classes": classes, "truth": truth}
        done["scores"] = scores
        done["volumes"] = {region: figures["pred_ml"] for region, figures in scores.items()}
        with suppress(KeyError, ValueError):
            done["expected_dice"] = float(self.listed[case]["expected_dice"])
        return Outcome.from_study(case, SavePictured(self.folder)({**done, **_backdrop(study, grid)}))

    def _decode(
        self, case: str, values: np.ndarray, truth: np.ndarray, of_truth: Convention
    ) -> tuple[np.ndarray, Convention]:
        """Where nothing states a mask's convention, it is the label's, or BraTS's with the other enhancing value."""
        listed = Convention.parse(self.listed.get(case, {}).get("label_convention", ""))
        stated = self.forced_pred or listed or self.described
        convention = stated or of_truth
        if not stated and not np.isin(present := np.unique(values[values != 0]).round(), convention.values).all():
            convention = Convention.UNTIL_2021 if 4 in present else Convention.SINCE_2023
        try:
            classes = decode_labels(values, None, convention)[0]
        except StudyError as error:
            raise StudyError(f"its prediction has an {error}; set --pred_convention") from None
        if not stated:
            counts = [
                np.bincount(classes[truth == value], minlength=3)[[NECROSIS, OEDEMA]] for value in (NECROSIS, OEDEMA)
            ]
            self.assumed.append((convention, np.array(counts)))
        return classes, convention

    def check_assumptions(self) -> None:
        """Stop if the masks' unstated convention is in doubt: 1 and 2 are swapped between BraTS and the Decathlon."""
        if self.assumed:
            (necrosis, as_oedema), (as_necrosis, oedema) = np.sum([counts for _, counts in self.assumed], axis=0)
            mixed = len({convention.values[NECROSIS] for convention, _ in self.assumed}) > 1
            if mixed or (as_necrosis > oedema and as_oedema >= necrosis):
                raise RunStopped(
                    "The predictions' values for necrosis and oedema may be the other way round from the labels'. "
                    "Set --pred_convention to their values of necrosis/oedema/enhancing, such as 1/2/4, 1/2/3 or 2/1/3."
                )


def _backdrop(study: Study, grid: Grid) -> dict[str, Any]:
    """The scans for the picture, where the study has them on the label's grid. Scoring needs none."""
    with suppress(StudyError):
        if any(study["image"]):
            if channels := study.get("channels", SEQUENCES):
                image, placement = read_brain(study["image"], [name if name in SHOWN else "" for name in channels])
            else:
                loaded = LoadBraind(allow_missing=True)({"image": study["image"], "channels": []})
                image, placement = loaded["image"], loaded["placement"]
            if placement.grid.matches(grid):
                return {"image": image, "placement": placement}
    return {"image": (), "placement": Placement(grid, (slice(None),) * 3, np.ones(grid.shape, bool))}
