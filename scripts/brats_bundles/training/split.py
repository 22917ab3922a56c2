"""A run's `split.json`."""

import json
import logging
from functools import partial

from brats_bundles import ranks
from brats_bundles.cases import Study, find_studies, split_studies
from brats_bundles.cases.repeats import find_repeats
from brats_bundles.cases.splitting import brats_subject
from brats_bundles.cases.study import unreadable
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path, replacing
from brats_bundles.training.cache import StudyCache
from brats_bundles.training.checkpoints import CHECKPOINT, run_folder

logger = logging.getLogger(__name__)


def prepare_split(
    dataset_dir: Pathish,
    output_dir: Pathish,
    *,
    cache: StudyCache,
    seed: int,
    val_fraction: float,
    folds: int | None = None,
    fold: int = 0,
    series: str = "auto",
) -> dict[str, list[Study]]:
    """Find the usable studies, split them, and save their names. A resumed run must come to the same split."""
    path = run_folder(output_dir) / "split.json"
    found = ranks.gather(find_studies(dataset_dir, output_dir, series))[0]
    if tests := sum(study.get("part") == "test" for study in found):
        logger.info("Leaving out the dataset's %d test studies.", tests)
    studies = cache.admit([study for study in found if study.get("part") != "test"])
    repeats = list(find_repeats([cache.signature(study) for study in studies]))
    for pair in repeats:
        logger.warning(
            "%s and %s are the same scan; they stay on one side of the split.", *(studies[i]["case"] for i in pair)
        )
    draw = partial(split_studies, seed=seed, val_fraction=val_fraction, folds=folds, fold=fold)
    split = draw(studies, repeats=repeats)
    if (
        path.with_name(CHECKPOINT).exists()
        and path.exists()
        and (saved := json.loads(path.read_bytes())) != _names(split)
    ):
        # A run that knew subjects by their BraTS names alone keeps the split that it has trained on.
        split = draw([study | {"subject": brats_subject(study["case"])} for study in studies])
        if saved != _names(split):
            raise RunStopped(
                f"{path.parent} holds a run on another split. Restore its studies, seed, val_fraction and fold "
                "to resume, or choose another output_dir."
            )
        logger.warning("Resuming on the saved split, which may have one subject on both sides.")
    if not ranks.is_follower():
        with replacing(path) as file:
            file.write(json.dumps(_names(split), indent=2).encode())
    return split


def _names(split: dict[str, list[Study]]) -> dict[str, list[str]]:
    return {part: [study["case"] for study in studies] for part, studies in split.items()}


def held_out_studies(
    dataset_dir: Pathish, output_dir: Pathish, split_file: Pathish | None, series: str = "auto"
) -> list[Study]:
    """The studies that `split_file` holds out for validation; without one, all but unlabelled test studies."""
    studies = find_studies(dataset_dir, output_dir, series)
    if split_file is None:
        return [study for study in studies if "label" in study or study.get("part") != "test"] or studies
    try:
        names = json.loads(as_path(split_file).read_bytes())["validation"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RunStopped(f"Cannot read the validation studies from {split_file}: {error}") from None
    by_name = {study["case"]: study for study in studies}
    return [by_name.get(name, unreadable(name, "not in dataset_dir")) for name in names]
