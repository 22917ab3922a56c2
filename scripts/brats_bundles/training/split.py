"""A run's `split.json`."""

import json

from brats_bundles.cases import Study, find_studies, split_studies
from brats_bundles.cases.discovery import unreadable
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path, replacing
from brats_bundles.training.cache import StudyCache
from brats_bundles.training.checkpoints import CHECKPOINT, run_folder


def prepare_split(
    dataset_dir: Pathish, output_dir: Pathish, *, cache: StudyCache, seed: int, val_fraction: float
) -> dict[str, list[Study]]:
    """Find the usable studies, split them, and save their names. A resumed run must come to the same split."""
    path = run_folder(output_dir) / "split.json"
    split = split_studies(cache.admit(find_studies(dataset_dir, output_dir)), seed=seed, val_fraction=val_fraction)
    names = {part: [study["case"] for study in studies] for part, studies in split.items()}
    if path.with_name(CHECKPOINT).exists() and path.exists() and json.loads(path.read_bytes()) != names:
        raise RunStopped(
            f"{path.parent} holds a run on another split. Restore its studies, seed and val_fraction to resume, "
            "or choose another output_dir."
        )
    with replacing(path) as file:
        file.write(json.dumps(names, indent=2).encode())
    return split


def held_out_studies(dataset_dir: Pathish, output_dir: Pathish, split_file: Pathish | None) -> list[Study]:
    """The studies that `split_file` holds out for validation; without one, all of them."""
    studies = find_studies(dataset_dir, output_dir)
    if split_file is None:
        return studies
    try:
        names = json.loads(as_path(split_file).read_bytes())["validation"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RunStopped(f"Cannot read the validation studies from {split_file}: {error}") from None
    by_name = {study["case"]: study for study in studies}
    return [by_name.get(name, unreadable(name, "not in dataset_dir")) for name in names]
