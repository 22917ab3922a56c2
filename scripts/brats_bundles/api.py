"""The bundles' inference configs as a Python call."""

from pathlib import Path

from monai.bundle import ConfigParser

from brats_bundles.bundles import installed_bundle
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path
from brats_bundles.inference.cohort import StudiesFailed
from brats_bundles.reports.tables import Outcome


def run_inference(
    dataset_dir: Pathish, output_dir: Pathish, model: str, weights: Pathish | None, **settings: str
) -> list[Outcome]:
    """Run a bundle's `inference.json` with these settings. It ends as the bundle command does, with `RunStopped`."""
    root = installed_bundle(model)
    parser = ConfigParser(ConfigParser.load_config_file(root / "configs" / "inference.json"))
    # As `Path` objects, names that start with $, @ or % are not taken for config expressions.
    paths: dict[str, Path] = {"bundle_root": root, "dataset_dir": as_path(dataset_dir), "output_dir": as_path(output_dir)}
    parser.update(paths | ({} if weights is None else {"weights": as_path(weights)}))
    for name, value in settings.items():
        if value.startswith(("$", "@", "%")):
            raise RunStopped(f"{name} cannot be {value}.")
        parser[name] = value
    evaluator = parser.get_parsed_content("evaluator")
    evaluator.run()
    return evaluator.outcomes


def segment(
    input: Pathish,
    output: Pathish,
    *,
    model: str = "measegnet",
    weights: Pathish | None = None,
    label_convention: str = "auto",
    device: str = "auto",
    precision: str = "auto",
) -> list[Outcome]:
    """Segment one study, or a folder of studies, into `output`. The options are those of `brats-bundles segment`.

    Returns one outcome per study, failed ones included. Raises `ValueError` if the run cannot start.
    """
    try:
        return run_inference(
            input, output, model, weights, label_convention=label_convention, device=device, precision=precision
        )
    except StudiesFailed as failure:
        return failure.outcomes
    except RunStopped as stop:
        raise ValueError(str(stop)) from None
