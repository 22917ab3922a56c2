"""The bundles' inference configs as a Python call."""

from brats_bundles.bundles import inference_config
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path
from brats_bundles.inference.cohort import StudiesFailed
from brats_bundles.reports.outcome import Outcome


def run_inference(
    dataset_dir: Pathish, output_dir: Pathish, model: str, weights: Pathish | None, **settings: object
) -> list[Outcome]:
    """Run a bundle's `inference.json` with these settings. It ends as the bundle command does, with `RunStopped`."""
    config = inference_config(
        model, weights, dataset_dir=as_path(dataset_dir), output_dir=as_path(output_dir), **settings
    )
    evaluator = config.get_parsed_content("evaluator")
    evaluator.run()
    return evaluator.outcomes


def segment(
    input: Pathish,
    output: Pathish,
    *,
    model: str = "measegnet",
    weights: Pathish | None = None,
    tta: bool = False,
    cleanup: bool = True,
    probabilities: bool = False,
    uncertainty: bool = False,
    allow_missing: bool = False,
    channel_order: str = "auto",
    trust_names: bool = False,
    series: str = "auto",
    label_convention: str = "auto",
    device: str = "auto",
    precision: str = "auto",
) -> list[Outcome]:
    """Segment one study, or a folder or list of them, into `output`. The options are those of `brats-bundles segment`.

    Returns one outcome per study, failed ones included. Raises `ValueError` if the run cannot start.
    """
    try:
        return run_inference(
            input,
            output,
            model,
            weights,
            tta=tta,
            cleanup=cleanup,
            probabilities=probabilities,
            uncertainty=uncertainty,
            allow_missing=allow_missing,
            channel_order=channel_order,
            trust_names=trust_names,
            series=series,
            label_convention=label_convention,
            device=device,
            precision=precision,
        )
    except StudiesFailed as failure:
        return failure.outcomes
    except RunStopped as stop:
        raise ValueError(str(stop)) from None
