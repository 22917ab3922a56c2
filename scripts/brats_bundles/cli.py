"""The `brats-bundles` command. PyTorch is imported only once the arguments are known to be good."""

import logging
import sys
from collections.abc import Callable, Mapping
from functools import partial

import fire
from fire.decorators import SetParseFn


class Commands:
    """Segment brain tumours in MRI. For research, not for clinical use."""

    def __init__(self) -> None:
        # Fire calls a command before it objects to a mistyped flag, so a command only notes its job.
        self._job: Callable[[], object] | None = None

    @SetParseFn(str)
    def segment(
        self,
        input: str,
        output: str,
        *,
        model: str = "measegnet",
        weights: str | None = None,
        tta: bool = False,
        cleanup: bool = True,
        probabilities: bool = False,
        allow_missing: bool = False,
        label_convention: str = "auto",
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        """Write one mask per study, and cases.csv.

        Args:
            input: one study's folder, or a folder of studies at any depth.
            output: the folder for the results.
            model: measegnet, residual_se, or ensemble for the mean of both.
            weights: the model.pt of a training run, in place of the shipped weights; in the ensemble, MEASegNet's.
            tta: average over all eight flips, in eight times the time.
            cleanup: false keeps stray parts and traces of enhancement.
            probabilities: also write each region's probability map.
            allow_missing: segment studies that lack some of the four sequences.
            label_convention: auto, 1/2/4 or 1/2/3.
            device: auto, cpu, cuda, or a numbered GPU.
            precision: auto, float32, bfloat16 or float16.
        """
        settings = {"label_convention": label_convention, "device": device, "precision": precision}
        switches = {"tta": tta, "cleanup": cleanup, "probabilities": probabilities, "allow_missing": allow_missing}
        self._job = partial(_segment, input, output, model, weights, {**settings, **switches})

    @SetParseFn(str)
    def demo(self, output: str = "demo", *, model: str = "measegnet") -> None:
        """Generate a synthetic brain, segment it with the shipped weights, and draw the result.

        Args:
            output: the folder for the phantom, its mask and the picture.
            model: measegnet or residual_se.
        """
        self._job = partial(_demo, output, model)

    @SetParseFn(str, "input", "parts")
    def benchmark(self, input: str | None = None, *, cases: int = 10, parts: str | None = None) -> None:
        """Time both bundles and their baselines side by side. On two cores, all parts take about 50 minutes.

        Args:
            input: a folder of labelled studies. Without one, synthetic phantoms are used.
            cases: the size of the timed cohort.
            parts: some of cohort,agreement,cold,no_bfloat16,training,memory.
        """
        self._job = partial(_benchmark, input, cases, parts)


def _segment(input: str, output: str, model: str, weights: str | None, settings: Mapping[str, object]) -> None:
    from brats_bundles.api import run_inference

    run_inference(input, output, model, weights, **settings)


def _demo(output: str, model: str) -> None:
    from brats_bundles.demo import run_demo

    run_demo(output, model)


def _benchmark(input: str | None, cases: int, parts: str | None) -> None:
    from brats_bundles.benchmark.suite import PARTS, run_benchmark

    run_benchmark(input, cases=cases, parts=parts.split(",") if parts else PARTS)


def main() -> None:
    """Run the command line."""
    logger = logging.getLogger("brats_bundles")
    logger.addHandler(logging.StreamHandler(sys.stdout))
    logger.setLevel(logging.INFO)
    commands = Commands()
    fire.Fire(commands, name="brats-bundles")
    if commands._job:
        commands._job()
