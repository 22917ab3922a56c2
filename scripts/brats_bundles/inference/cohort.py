"""The engine that takes a cohort from files to files."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import SupervisedEvaluator
from monai.inferers import Inferer
from torch import nn

from brats_bundles import ranks
from brats_bundles.brats import REGIONS
from brats_bundles.cases.reading import read_ahead
from brats_bundles.cases.study import Study
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, make_folder
from brats_bundles.hardware import choose_device
from brats_bundles.inference.fingerprint import fingerprint
from brats_bundles.inference.ledger import Ledger
from brats_bundles.metrics.scores import dice_metrics, missed
from brats_bundles.reports.cohort import write_report
from brats_bundles.reports.documents import check_ours
from brats_bundles.reports.outcome import Outcome
from brats_bundles.reports.page import REPORT
from brats_bundles.reports.tables import write_cases

logger = logging.getLogger(__name__)


class StudiesFailed(RunStopped):
    """The cohort is finished, but not every study has a mask."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        failed = [outcome for outcome in outcomes if not outcome.ok]
        super().__init__(f"{len(failed)} of {len(outcomes)} studies failed; cases.csv lists them. First, {failed[0]}")
        self.outcomes = outcomes


class CohortEvaluator(SupervisedEvaluator):
    """Segment every study of `dataset`. One that fails is reported, and the others are finished.

    Threads read the next studies and postprocess the last ones while the network runs. `run` writes `cases.csv`, the
    report, and `scores.csv` if the postprocessing scores. `outcomes` then holds one entry per study. A study that an
    earlier run finished is skipped, unless its files, its results or any part of this pipeline have changed.

    Several processes take the studies in turns, and the first writes the tables for all.
    """

    def __init__(
        self,
        *,
        device: str | torch.device,
        network: nn.Module,
        dataset: Dataset,
        inferer: Inferer,
        postprocessing: Callable[[dict[str, Any]], Any],
        output_dir: Pathish,
        val_handlers: Sequence[Any] | None = None,
    ) -> None:
        device = choose_device(device)
        dataset.data = ranks.gather(dataset.data)[0]  # A late rank may already see an early one's output.
        share = ranks.share(range(len(dataset)))
        super().__init__(device, share, network.to(device), inferer=inferer, val_handlers=val_handlers, decollate=False)
        self.dataset = dataset
        self.postprocessing = postprocessing
        self.output_dir = output_dir
        self.outcomes: list[Outcome] = []
        # On the CPU the network needs the cores; a GPU waits for gzip unless many studies are in flight.
        self._threads = 1 if device.type == "cpu" else min(12, torch.get_num_threads())
        self._unfinished: deque[Future[Outcome]] = deque()

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Segment the cohort, and stop with exit code 1 if any study failed."""
        folder = make_folder(self.output_dir)
        self.outcomes = []
        check_ours(folder, "cases.csv", REPORT)
        # Taken now, because a federated client changes the weights between runs.
        parts = (self.state.device.type, self.network, self.dataset.transform, self.inferer, self.postprocessing)
        self._ledger = Ledger(folder, fingerprint(*parts), self.dataset.data)
        self._reads = read_ahead(self._read, self.data_loader, self._threads)
        try:
            self._segment_share(global_epoch)
        except BaseException:
            if ranks.count() == 1:
                self._write_tables(folder)
            raise
        self.outcomes = ranks.unshare(self.outcomes)
        if ranks.is_follower():  # Were it to fail first, torchrun would kill the leader among its tables.
            return
        summary = self._write_tables(folder)
        finished = sum(outcome.ok for outcome in self.outcomes)
        logger.info("Segmented %d of %d studies into %s\n%s", finished, len(self.outcomes), folder, summary)
        if not all(outcome.ok for outcome in self.outcomes):
            raise StudiesFailed(self.outcomes)

    def _segment_share(self, global_epoch: int) -> None:
        try:
            with ThreadPoolExecutor(self._threads) as self._writers, self.mode(self.network):
                if self.data_loader:
                    super().run(global_epoch)
        finally:
            self._collect(leave=0)

    def _write_tables(self, folder: Path) -> str:
        self._count_misses()
        if scores := [outcome.scores for outcome in self.outcomes if outcome.scores]:
            self.state.metrics |= dice_metrics([[case[region]["dice"] for region in REGIONS] for case in scores])
        write_cases(folder, self.outcomes)
        return write_report(folder, self.outcomes)

    def _count_misses(self) -> None:
        """In a run that scores, a failed study stays in the means, unless it has scans and no label."""
        if any(outcome.scores for outcome in self.outcomes):
            self.outcomes = [
                replace(outcome, scores=missed())
                if not outcome.ok and ("label" in study or not study["image"])
                else outcome
                for study, outcome in zip(self.dataset.data, self.outcomes, strict=False)
            ]

    def _read(self, index: int) -> dict[str, Any]:
        study = self.dataset.data[index]
        job = self._ledger.job(study)
        if earlier := self._ledger.finished(study, job):
            return {"earlier": earlier}
        loaded: Any = self.dataset[index]
        self._ledger.check_room(study, loaded)
        return {**loaded, "job": job}

    def _iteration(self, engine: Any, index: Any) -> dict[str, Any]:
        try:
            study = next(self._reads).result()
            if "earlier" not in study:
                image = torch.as_tensor(study["image"], device=self.state.device)
                study["pred"] = self.inferer(image[None], self.network)[0]
        except Exception as error:
            study = {"error": error}
        self._collect(leave=self._threads - 1)
        self._unfinished.append(self._writers.submit(self._finish, index, study))
        return {}

    def _finish(self, index: int, study: dict[str, Any]) -> Outcome:
        listed = self.dataset.data[index]
        try:
            outcome = study.get("earlier") or self._save(listed, study)
        except Exception as error:
            self._ledger.withdraw(listed)
            outcome = Outcome.from_error(listed["case"], error, self._ledger.folder)
        line = f"[{index + 1}/{len(self.dataset)}] {outcome}{'; skipped, as finished' if 'earlier' in study else ''}"
        logger.log(logging.INFO if outcome.ok else logging.ERROR, line)
        return outcome

    def _save(self, listed: Study, study: dict[str, Any]) -> Outcome:
        if "error" in study:
            raise study["error"]
        done = self.postprocessing(study)
        outcome = Outcome.from_study(listed["case"], done)
        self._ledger.enter(listed, study["job"], done, outcome)
        return outcome

    def _collect(self, leave: int) -> None:
        while len(self._unfinished) > leave:
            self.outcomes.append(self._unfinished.popleft().result())
