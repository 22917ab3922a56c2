"""The benchmark's parts. Each prints a Markdown table as it goes."""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

from brats_bundles import api
from brats_bundles.benchmark import baselines, floor, interfaces, movement, ranking, registration, scoring, steps
from brats_bundles.benchmark.processes import Measurement, measure_call, measure_python
from brats_bundles.brats import REGIONS, Convention, region_mask
from brats_bundles.bundles import MODELS, installed_bundle
from brats_bundles.cases import Study, find_studies
from brats_bundles.cases.brain import read_brain, read_classes
from brats_bundles.cases.phantom import write_phantom
from brats_bundles.cases.volumes import read_volume
from brats_bundles.distribution.contents import copy_bundle
from brats_bundles.errors import RunStopped
from brats_bundles.files import make_folder
from brats_bundles.hardware import choose_device, choose_dtype
from brats_bundles.metrics import dice

PARTS = (
    "cohort",
    "agreement",
    "cold",
    "interfaces",
    "no_bfloat16",
    "training",
    "scoring",
    "ranking",
    "memory",
    "preparation",
    "movement",
)
_INTERFACES = ("bundle command", "command line", "Python call")
_NO_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "CUDA_VISIBLE_DEVICES": ""}


def run_benchmark(dataset_dir: str | None, *, cases: int, parts: Sequence[str], raw: str | None = None) -> None:
    """Time `parts`, or all of them, on the studies in `dataset_dir`, or on synthetic phantoms.

    `raw` holds studies as they were scanned, whose preparation is timed.
    """
    if unknown := set(parts) - set(PARTS):
        raise RunStopped(f"parts must be among {','.join(PARTS)}, not {','.join(sorted(unknown))}.")
    with tempfile.TemporaryDirectory() as scratch:
        if dataset_dir is None:
            dataset_dir = f"{scratch}/synthetic"
            for seed, scale in enumerate(np.linspace(0.95, 1.1, cases)):
                write_phantom(Path(dataset_dir), case=f"synthetic{seed}", seed=seed, scale=scale)
        studies = [study for study in find_studies(dataset_dir) if _is_plain(study)]
        if len(studies) < cases:
            raise RunStopped(f"The benchmark needs {cases} labelled studies; {dataset_dir} has {len(studies)}.")
        device = choose_device()
        name = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
        print(f"{name}, {torch.get_num_threads()} threads, {choose_dtype(device)}, PyTorch {torch.__version__}")
        suite = _Suite(studies, cases, Path(scratch), raw)
        for part in parts or PARTS:
            getattr(suite, part)()


def _is_plain(study: Study) -> bool:
    """Whether the baselines can read it too: four named files and a label."""
    return (
        {"label", "convention"} <= study.keys() and not {"problem", "channels"} & study.keys() and all(study["image"])
    )


def _table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    _row(*columns)
    _row(*["---"] * len(columns))


def _row(*cells: str | float) -> None:
    print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells), "|", flush=True)


class _Suite:
    def __init__(self, studies: list[Study], cases: int, scratch: Path, raw: str | None) -> None:
        self.studies, self.cases, self.scratch, self.raw = studies, cases, scratch, raw
        self._numbers = itertools.count()
        self._product = cache(self._time_product)
        self._timed_cohort = self._link(studies[:cases])

    def cohort(self) -> None:
        self._race(f"{self.cases} cases, whole process", self._timed_cohort, [baselines.zoo], ["measegnet"])

    def cold(self) -> None:
        by_size = sorted(self.studies, key=lambda study: read_brain(study["image"])[0].size)
        for name, study in (("smallest", by_size[0]), ("largest", by_size[-1])):
            shape = "×".join(map(str, read_brain(study["image"])[1].view_shape))
            peers = [baselines.zoo, baselines.nnunet] if name == "smallest" else [baselines.zoo]
            self._race(f"One case from a cold start: the {name} brain, {shape}", self._link([study]), peers, [])

    def interfaces(self) -> None:
        study, folder = self.studies[0], self._link(self.studies[:1])
        columns = ("Seconds", "Peak GB", "Lowest Dice against the command line")
        _table("One case through each interface", "Bundle", "Interface", *columns)
        for model in MODELS:
            outs: dict[str, Path] = defaultdict(lambda: make_folder(self._new()))
            copy_bundle(model, copy := self._new())
            options = ["segment", folder, outs["command line"], "--model", model]
            runs = {
                "command line": measure_python(["-m", "brats_bundles", *options]),
                "zip": _measure_bundle(copy / f"{model}_bundle", folder, outs["zip"]),
            }
            for name, call in interfaces.LOADED.items():
                runs[name] = measure_call(call, model, folder, outs[name] / _mask_name(study))
            (_, *masks), _ = _read_maps(study, [outs[name] for name in runs])
            for (name, run), mask in zip(runs.items(), masks, strict=True):
                lowest = min(dice(region_mask(mask, region), region_mask(masks[0], region)) for region in REGIONS)
                _row(model, name, run.value or run.seconds, run.peak_bytes / 1e9, f"{lowest:.4f}")

    def no_bfloat16(self) -> None:
        folder = self._link(self.studies[:1])
        _table("One case on the CPU, held to AVX2", "MEASegNet", "Seconds", "Peak GB", "Speed against plain")
        slow = measure_call(baselines.plain_network, "measegnet", folder, self._new(), environment=_NO_BFLOAT16)
        fast = measure_call(api.segment, folder, self._new(), environment=_NO_BFLOAT16)
        for name, run in (("plain", slow), ("Python call", fast)):
            _row(name, run.seconds, run.peak_bytes / 1e9, slow.seconds / run.seconds)

    def memory(self) -> None:
        _table("Peak memory by cohort size", "Bundle", "Cases", "Seconds per case", "Peak GB")
        tenfold = self._link(self.studies[: self.cases] * 10)
        for model, (folder, count) in itertools.product(
            MODELS, ((self._timed_cohort, self.cases), (tenfold, 10 * self.cases))
        ):
            run = self._product(model, "command line", folder)
            _row(model, str(count), run.seconds / count, run.peak_bytes / 1e9)

    def training(self) -> None:
        size = 128 if torch.cuda.is_available() else 64
        columns = ("Plain s", "Ours s", "Speed against plain", "Plain GB", "Ours GB", "Epoch over bare steps")
        _table(f"A training step at {size}³, with the paper's loss and optimiser", "Bundle", *columns)
        for model in MODELS:
            slow, fast = (measure_call(steps.step, model, size, is_plain) for is_plain in (True, False))
            full = measure_call(steps.epoch, model, size, self._timed_cohort, self._new())
            assert slow.value and fast.value and full.value
            peaks = ((run.gpu_bytes or run.peak_bytes) / 1e9 for run in (slow, fast))
            _row(model, slow.value, fast.value, slow.value / fast.value, *peaks, full.value / fast.value)

    def agreement(self) -> None:
        columns = ("Dice between the two", "Plain against labels", "Ours against labels")
        _table(
            f"The default path against plain float32, mean of {len(self.studies)} cases", "Bundle", "Region", *columns
        )
        for model in MODELS:
            folders = [self._masks(model, name) for name in ("plain", "command line")]
            plain_todo = self._unsegmented(folders[0])
            if torch.cuda.is_available():  # The timed plain run was under autocast.
                plain_todo = self.studies
            if plain_todo:
                measure_call(baselines.plain_network, model, self._link(plain_todo), folders[0], True)
            self._segment_the_rest(model, folders[1])
            means = np.mean([_three_way_dice(study, folders) for study in self.studies], axis=0)
            for region, values in zip(REGIONS, means, strict=True):
                _row(model, region, *(f"{value:.4f}" for value in values))

    def scoring(self) -> None:
        folder = self._masks(MODELS[0], "command line")
        self._segment_the_rest(MODELS[0], folder)
        timings, errors = zip(
            *(scoring.time_scoring(*_read_maps(study, [folder])) for study in self.studies), strict=True
        )
        _table(f"Scoring one case, over {len(timings)} cases", "Method", "Mean s", "Longest s", "Time over our HD95")
        for method in timings[0]:
            seconds, ours = (np.array([timing[name] for timing in timings]) for name in (method, "ours"))
            _row(method, f"{seconds.mean():.3f}", f"{seconds.max():.3f}", seconds.sum() / ours.sum())
        print(f"\nThe largest difference from surface-distance is {max(errors):.1e} mm.")

    def ranking(self) -> None:
        cohorts = {"as they are": self._link(self.studies), "degraded": ranking.degrade(self.studies, self._new())}
        _table("Spearman correlation of the expected with the true mean Dice", "Bundle", *cohorts, "both")
        for model in MODELS:
            pairs = [ranking.expected_and_true(model, folder, self._new()) for folder in cohorts.values()]
            _row(
                model,
                *(f"{ranking.correlation(part):.2f} over {len(part)}" for part in (*pairs, np.concatenate(pairs))),
            )

    def preparation(self) -> None:
        studies = self.studies[: self.cases]
        columns = ("Mean s", "Speed against ANTsPy", "Mean error, mm", "Largest error, mm")
        _table(f"Registering one sequence to its T1c, over {len(studies)} studies", "Method", *columns)
        runs = registration.race(studies, self.scratch)
        for name, (seconds, errors) in runs.items():
            speed = runs["ANTsPy"][0].mean() / seconds.mean() if "ANTsPy" in runs else "not installed"
            _row(name, seconds.mean(), speed, errors.mean(), errors.max())
        _table("Preparing one study from a cold start, reading included", "Study", "Seconds", "Peak GB")
        folders = {"moved, without a skull": movement.write_moved(studies[0], self._new(), "moved", 0)[0]}
        for name, folder in (folders | ({"as scanned": Path(self.raw)} if self.raw else {})).items():
            run = measure_call(registration.seconds_to_prepare, folder)
            _row(name, run.value or "", run.peak_bytes / 1e9)

    def movement(self) -> None:
        columns = ("Failed", "Mean error, mm", "Largest error, mm", "Mean Dice", "Largest loss in one study")
        _table(f"{movement.MODEL} on {self.cases} studies that are moved", "Movement", *columns)
        still = None
        for kind in movement.KINDS:
            errors, dices = movement.score_moved(self.studies[: self.cases], self._new(), kind)
            still = dices if still is None else still
            figures = (f"{value:.3f}" for value in (dices.mean(), (still - dices).max()))
            _row(kind, str(np.isnan(errors).any(axis=1).sum()), np.nanmean(errors), np.nanmax(errors), *figures)

    def _race(self, title: str, folder: Path, peers: list[Callable[..., None]], plain_models: list[str]) -> None:
        _table(title, "Pipeline", "Seconds", "Peak GB", "Speed against zoo", "Speed against plain", "Time over floor")
        runs = {peer.__name__: measure_call(peer, folder, self._new()) for peer in peers}
        for model in plain_models:
            runs[f"{model}, plain"] = measure_call(baselines.plain_network, model, folder, self._masks(model, "plain"))
        for name, run in runs.items():
            _row(name, run.seconds, run.peak_bytes / 1e9, runs["zoo"].seconds / run.seconds, "", "")
        for model in MODELS:
            least = floor.floor_seconds(model, str(folder))
            for interface in _INTERFACES:
                run = self._product(model, interface, folder)
                zoo, plain = (runs[n].seconds / run.seconds if n in runs else "" for n in ("zoo", f"{model}, plain"))
                _row(f"{model}, {interface}", run.seconds, run.peak_bytes / 1e9, zoo, plain, run.seconds / least)

    def _time_product(self, model: str, interface: str, folder: Path) -> Measurement:
        out = self._masks(model, interface) if folder == self._timed_cohort else self._new()  # A rerun would skip.
        if interface == "Python call":
            return measure_call(api.segment, folder, out, model=model)
        if interface == "command line":
            return measure_python(["-m", "brats_bundles", "segment", folder, out, "--model", model])
        return _measure_bundle(installed_bundle(model), folder, out)

    def _unsegmented(self, folder: Path) -> list[Study]:
        return [study for study in self.studies if not (folder / _mask_name(study)).exists()]

    def _segment_the_rest(self, model: str, folder: Path) -> None:
        if todo := self._unsegmented(folder):
            measure_call(api.segment, self._link(todo), folder, model=model)

    def _masks(self, model: str, maker: str) -> Path:
        return self.scratch / f"{model}-{maker.split()[0]}"

    def _new(self) -> Path:
        return self.scratch / f"job{next(self._numbers)}"

    def _link(self, studies: Iterable[Study]) -> Path:
        """A cohort made of links."""
        root = self._new()
        for index, study in enumerate(studies):
            folder = root / f"{index:04}"
            folder.mkdir(parents=True)
            for path in map(Path, (*study["image"], study["label"])):
                (folder / path.name).symlink_to(path)
        return root


def _measure_bundle(bundle: Path, folder: Path, out: Path) -> Measurement:
    options = ["--config_file", bundle / "configs" / "inference.json", "--dataset_dir", folder, "--output_dir", out]
    return measure_python(["-m", "monai.bundle", "run", "inference", *options])


def _mask_name(study: Study) -> str:
    return f"{study['case']}.nii.gz"


def _read_maps(study: Study, folders: list[Path]) -> tuple[list[np.ndarray], list[float]]:
    """The classes of a study's label and of its mask in each folder, and their voxel size."""
    grid, named = read_volume(study["label"])[1], Convention(study["convention"])
    paths = [Path(study["label"]), *(folder / _mask_name(study) for folder in folders)]
    return [read_classes(path, grid, named, None)[0] for path in paths], grid.spacing.tolist()


def _three_way_dice(study: Study, folders: list[Path]) -> list[list[float]]:
    maps, _ = _read_maps(study, folders)
    masks = ([region_mask(classes, region) for classes in maps] for region in REGIONS)
    return [[dice(plain, ours), dice(plain, truth), dice(ours, truth)] for truth, plain, ours in masks]
