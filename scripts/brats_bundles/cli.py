"""The `brats-bundles` command. PyTorch is imported only once the arguments are known to be good."""

import inspect
import logging
import sys
from collections.abc import Callable, Mapping
from functools import partial
from itertools import takewhile

import fire
from fire.decorators import SetParseFn

from brats_bundles.errors import suggestion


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
        channel_order: str = "auto",
        trust_names: bool = False,
        label_convention: str = "auto",
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        """Write one mask per study, and cases.csv.

        Args:
            input: a study's folder or 4D file, a folder of studies at any depth, or a JSON or CSV list.
            output: the folder for the results.
            model: measegnet, residual_se, or ensemble for the mean of both.
            weights: the model.pt of a training run, in place of the shipped weights; in the ensemble, MEASegNet's.
            tta: average over all eight flips, in eight times the time.
            cleanup: false keeps stray parts and traces of enhancement.
            probabilities: also write each region's probability map.
            allow_missing: segment studies that lack some of the four sequences.
            channel_order: for volumes that nothing names, such as FLAIR,T1,T1c,T2. By default their voxels decide.
            trust_names: segment a study even if its voxels contradict its sequences' names.
            label_convention: auto, or the values of necrosis/oedema/enhancing, such as 1/2/4, 1/2/3 or 2/1/3.
            device: auto, cpu, cuda, or a numbered GPU.
            precision: auto, float32, bfloat16 or float16.
        """
        reading = _reading(allow_missing, channel_order, trust_names, label_convention)
        running = {
            "tta": tta,
            "cleanup": cleanup,
            "probabilities": probabilities,
            "device": device,
            "precision": precision,
        }
        self._job = partial(_segment, input, output, model, weights, {**reading, **running})

    @SetParseFn(str)
    def check(
        self,
        input: str,
        *,
        allow_missing: bool = False,
        channel_order: str = "auto",
        trust_names: bool = False,
        label_convention: str = "auto",
    ) -> None:
        """Show the studies that are found and what is wrong with them, without segmenting or writing anything.

        Args:
            input: as for segment.
            allow_missing: as for segment.
            channel_order: as for segment.
            trust_names: as for segment.
            label_convention: as for segment.
        """
        self._job = partial(_check, input, _reading(allow_missing, channel_order, trust_names, label_convention))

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


def _reading(allow_missing: bool, channel_order: str, trust_names: bool, label_convention: str) -> dict[str, object]:
    return {
        "allow_missing": allow_missing,
        "channel_order": channel_order,
        "trust_names": trust_names,
        "label_convention": label_convention,
    }


def _check(input: str, settings: Mapping[str, object]) -> None:
    from brats_bundles.checking import check_studies

    check_studies(input, **settings)


def _segment(input: str, output: str, model: str, weights: str | None, settings: Mapping[str, object]) -> None:
    from brats_bundles.api import run_inference

    run_inference(input, output, model, weights, **settings)


def _demo(output: str, model: str) -> None:
    from brats_bundles.demo import run_demo

    run_demo(output, model)


def _benchmark(input: str | None, cases: int, parts: str | None) -> None:
    from brats_bundles.benchmark.suite import PARTS, run_benchmark

    run_benchmark(input, cases=cases, parts=parts.split(",") if parts else PARTS)


def _mistake(commands: Commands, arguments: list[str]) -> str | None:
    """A message on the first word that is no command, or no option of the command. Fire would suggest nothing."""
    name, *rest = list(takewhile("--".__ne__, arguments)) or ["--help"]
    if name.startswith("-"):
        return None
    if name not in (known := [word for word in dir(commands) if not word.startswith("_")]):
        return f"There is no command {name}.{suggestion(name, known)}"
    options = [f"--{option}" for option in (*inspect.signature(getattr(commands, name)).parameters, "help")]
    for flag in (word.partition("=")[0] for word in rest if word.startswith("--")):
        spelt = flag[2:].replace("-", "_")
        if f"--{spelt}" not in options and f"--{spelt.removeprefix('no')}" not in options:
            return f"{name} has no option {flag}.{suggestion(flag, options)}"
    return None


def main() -> None:
    """Run the command line."""
    logger = logging.getLogger("brats_bundles")
    logger.addHandler(logging.StreamHandler(sys.stdout))
    logger.setLevel(logging.INFO)
    commands = Commands()
    if mistake := _mistake(commands, sys.argv[1:]):
        print(mistake, file=sys.stderr)
        sys.exit(2)
    fire.Fire(commands, name="brats-bundles")
    if commands._job:
        commands._job()
