"""The `brats-bundles` command. PyTorch is imported only once the arguments are known to be good."""

import inspect
import logging
import sys
from collections.abc import Callable
from itertools import takewhile
from pkgutil import resolve_name

import fire
from fire.decorators import SetParseFn

from brats_bundles.errors import suggestion
from brats_bundles.extras import check_extra
from brats_bundles.options import is_on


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
        uncertainty: bool = False,
        allow_missing: bool = False,
        channel_order: str = "auto",
        trust_names: bool = False,
        series: str = "auto",
        label_convention: str = "auto",
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        """Write one mask per study, cases.csv and report.html.

        Args:
            input: a study's folder or 4D file, a folder of studies at any depth, or a JSON or CSV list.
            output: the folder for the results.
            model: measegnet, residual_se, or ensemble for the mean of both.
            weights: a run's model.pt, or a folder of folds, in place of the shipped ones; in the ensemble, MEASegNet's.
            tta: average over all eight flips, in eight times the time.
            cleanup: false keeps stray parts and traces of enhancement.
            probabilities: also write each region's probability map.
            uncertainty: also write each voxel's uncertainty.
            allow_missing: segment studies that lack some of the four sequences.
            channel_order: for volumes that nothing names, such as FLAIR,T1,T1c,T2. By default their voxels decide.
            trust_names: segment a study even if its voxels contradict its sequences' names.
            series: DICOM series by number, such as T1c=13,FLAIR=5, or CASE:T1c=13 for one study.
            label_convention: auto, or the values of necrosis/oedema/enhancing, such as 1/2/4, 1/2/3 or 2/1/3.
            device: auto, cpu, cuda, or a numbered GPU.
            precision: auto, float32, bfloat16 or float16.
        """
        reading = _reading(allow_missing, channel_order, trust_names, series, label_convention)
        running = {
            "tta": tta,
            "cleanup": cleanup,
            "probabilities": probabilities,
            "uncertainty": uncertainty,
            "device": device,
            "precision": precision,
        }
        segment = _later("api:run_inference", input, output, model, weights, **reading, **running)
        self._job = lambda: (_later("ranks:join")(), segment())

    @SetParseFn(str)
    def check(
        self,
        input: str,
        *,
        allow_missing: bool = False,
        channel_order: str = "auto",
        trust_names: bool = False,
        series: str = "auto",
        label_convention: str = "auto",
        show_sources: bool = False,
    ) -> None:
        """Show the studies that are found and what is wrong with them, without segmenting or writing anything.

        Args:
            input: as for segment.
            allow_missing: as for segment.
            channel_order: as for segment.
            trust_names: as for segment.
            series: as for segment.
            label_convention: as for segment.
            show_sources: first print a file of each study. The paths of DICOM files may name the patient.
        """
        reading = _reading(allow_missing, channel_order, trust_names, series, label_convention)
        self._job = _later("checking:check_studies", input, show_sources=show_sources, **reading)

    @SetParseFn(str)
    def prepare(
        self,
        input: str,
        output: str,
        *,
        allow_missing: bool = False,
        channel_order: str = "auto",
        trust_names: bool = False,
        series: str = "auto",
        label_convention: str = "auto",
    ) -> None:
        """Write each study, with any label, co-registered, skull-stripped and at 1 mm, for training.

        Args:
            input: as for segment.
            output: the folder for the prepared studies and their report.
            allow_missing: as for segment.
            channel_order: as for segment.
            trust_names: as for segment.
            series: as for segment.
            label_convention: the values in the input's label files, as for segment.
        """
        reading = _reading(allow_missing, channel_order, trust_names, series, label_convention)
        self._job = _later("preparing:prepare_studies", input, output, **reading)

    @SetParseFn(str)
    def score(
        self,
        predictions: str,
        truth: str,
        output: str,
        *,
        label_convention: str = "auto",
        pred_convention: str = "auto",
    ) -> None:
        """Score any tool's masks by the BraTS rules. Writes scores.csv, its summary and report.html.

        Args:
            predictions: a folder of masks, each named after its case.
            truth: labelled studies, as for segment, or a folder of label files.
            output: the folder for the results.
            label_convention: auto, or the labels' values of necrosis/oedema/enhancing, such as 1/2/4 or 2/1/3.
            pred_convention: the same for the predictions.
        """
        conventions = {"label_convention": label_convention, "pred_convention": pred_convention}
        self._job = _later("scoring.score:score_masks", predictions, truth, output, **conventions)

    @SetParseFn(str)
    def compare(self, *runs: str, output: str = "comparison") -> None:
        """Test the first scored run against each other one, case by case. Writes tables and box plots.

        Args:
            runs: two or more scores.csv files, or their folders.
            output: the folder for the results.
        """
        check_extra("plots")
        self._job = _later("scoring.compare:compare_files", runs, output)

    @SetParseFn(str, "table", "input", "output", "rows", "overlay")
    def reproduce(
        self,
        table: str,
        input: str,
        output: str,
        *,
        rows: str | None = None,
        folds: int | None = None,
        epochs: int | None = None,
        minutes: float | None = None,
        width: int | None = None,
        patch_size: int | None = None,
        release: bool = False,
        overlay: str | None = None,
    ) -> None:
        """Train and score the rows of one of the papers' tables, and print it. Run it again to resume.

        Args:
            table: table7 to table11, motion, baselines or residual_se.
            input: labelled studies.
            output: the folder for the runs and the tables.
            rows: only these rows, by name and with commas between.
            folds: cross-validate over this many folds, in place of the paper's one split.
            epochs: in place of the paper's.
            minutes: a time budget for each training run.
            width: channels at full size, in place of each network's own.
            patch_size: in place of 128.
            release: train with the release recipe, in place of the paper's.
            overlay: a JSON file of more settings for train.json.
        """
        check_extra("train")
        given = {"folds": folds, "epochs": epochs, "schedule_epochs": epochs, "minutes": minutes}
        given |= {"width": width, "patch_size": patch_size}
        self._job = _later(
            "experiments.reproduce:reproduce",
            table,
            input,
            output,
            rows=rows.split(",") if rows else (),
            release=is_on("release", release),
            overlay=overlay,
            settings={key: value for key, value in given.items() if value is not None},
        )

    @SetParseFn(str)
    def demo(self, output: str = "demo", *, model: str = "measegnet") -> None:
        """Generate a synthetic brain, segment it with the shipped weights, and write the report.

        Args:
            output: the folder for the phantom, its mask and the report.
            model: measegnet or residual_se.
        """
        self._job = _later("demo:run_demo", output, model)

    @SetParseFn(str)
    def copy(self, output: str = ".", *, model: str = "measegnet") -> None:
        """Copy a bundle out, with its weights and code, for python -m monai.bundle run.

        Args:
            output: the folder in which to make <model>_bundle.
            model: measegnet or residual_se.
        """
        self._job = _later("distribution.contents:copy_bundle", model, output)

    @SetParseFn(str)
    def package(self, output: str, *, url: str | None = None) -> None:
        """Build each bundle's self-contained zip, and their checksums.

        Args:
            output: the folder for the zips.
            url: the address under which you will serve them. It adds the files of a model-zoo submission.
        """
        self._job = _later("distribution.release:package_bundles", output, url)

    @SetParseFn(str)
    def datastore(
        self,
        input: str,
        store: str,
        *,
        allow_missing: bool = False,
        channel_order: str = "auto",
        trust_names: bool = False,
        series: str = "auto",
        label_convention: str = "auto",
    ) -> None:
        """Add studies, with any labels, to a MONAI Label data store.

        Args:
            input: as for segment.
            store: the store's folder.
            allow_missing: as for segment.
            channel_order: as for segment.
            trust_names: as for segment.
            series: as for segment.
            label_convention: that of the studies' labels. The store's are 1/2/3.
        """
        reading = _reading(allow_missing, channel_order, trust_names, series, label_convention)
        self._job = _later("label.datastore:make_datastore", input, store, **reading)

    @SetParseFn(str)
    def label(
        self, store: str, *, app: str = "label-app", host: str = "127.0.0.1", port: str = "8000", reset: bool = False
    ) -> None:
        """Start a MONAI Label server with both models.

        Args:
            store: a data store, from the datastore command.
            app: the folder for the app, its bundles and their fine-tuned weights.
            host: the address to listen on. The server has no login.
            port: the port to listen on.
            reset: serve the shipped weights again. Fine-tuned ones stay in each bundle's runs folder.
        """
        self._job = _later("label.server:start_server", store, app, host=host, port=port, reset=is_on("reset", reset))

    @SetParseFn(str, "input", "parts", "raw")
    def benchmark(
        self, input: str | None = None, *, cases: int = 10, parts: str | None = None, raw: str | None = None
    ) -> None:
        """Time both bundles and their baselines side by side. On two cores, all parts take over an hour.

        Args:
            input: a folder of labelled studies. Without one, synthetic phantoms are used.
            cases: the size of the timed cohort.
            parts: some of cohort, agreement, cold, interfaces, no_bfloat16, training, scoring, ranking, memory,
                preparation and movement, with commas between.
            raw: a study as it was scanned, whose preparation is timed.
        """
        check_extra("train")
        self._job = _later(
            "benchmark.suite:run_benchmark", input, cases=cases, raw=raw, parts=parts.split(",") if parts else ()
        )


def _reading(
    allow_missing: bool, channel_order: str, trust_names: bool, series: str, label_convention: str
) -> dict[str, object]:
    return {
        "allow_missing": allow_missing,
        "channel_order": channel_order,
        "trust_names": trust_names,
        "series": series,
        "label_convention": label_convention,
    }


def _later(function: str, /, *args: object, **kwargs: object) -> Callable[[], object]:
    """A call of one of this package's functions, whose module is imported only then."""
    return lambda: resolve_name(f"brats_bundles.{function}")(*args, **kwargs)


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
