"""What an output folder remembers of each study, so that a rerun skips it and no other study overwrites it."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from os.path import realpath
from pathlib import Path
from typing import Any

from brats_bundles.cases.nifti import check_replaceable, is_untouched_mask
from brats_bundles.cases.study import Study, files_of
from brats_bundles.errors import StudyError
from brats_bundles.files import mask_path, replacing
from brats_bundles.reports.outcome import Outcome


@dataclass(frozen=True)
class _Record:
    """`job`, `source` and `scan` are digests, since a path may name the patient. `outputs` has one for each file."""

    job: str
    source: str
    scan: str
    outputs: dict[str, str]
    outcome: dict[str, Any]


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def _content(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _version(path: str) -> tuple[int, ...] | None:
    """Changes with a file's content, even where a copy keeps the modification time."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _source(study: Study) -> str:
    if study.get("dicom"):  # Its name is a digest of its headers, and holds wherever its files are moved.
        return _digest(study["case"])
    return _digest([realpath(Path(path).parent) for path in files_of(study)[:1]])


class Ledger:
    """One small file a study, in the subfolder `records`. `pipeline` is the run's `fingerprint`."""

    def __init__(self, folder: Path, pipeline: str, studies: Sequence[Study], records: str = ".finished") -> None:
        self.folder = folder.resolve()
        self.records = self.folder / records
        self.pipeline = pipeline
        self.studies = studies

    def job(self, study: Study) -> str:
        """A digest of the pipeline, and of the study's files as they are now."""
        return _digest(self.pipeline, sorted(study.items()), [_version(path) for path in files_of(study)])

    def finished(self, study: Study, job: str) -> Outcome | None:
        """The outcome of the same job, if all its files are still as it wrote them."""
        record = self._read(study)
        if record and record.job == job and record.outputs and len(self._unchanged(record)) == len(record.outputs):
            return Outcome(**record.outcome)
        return None

    def check_room(self, study: Study, loaded: dict[str, Any], path: Path | None = None) -> None:
        """Refuse a study whose mask, or `path`, would replace an input, a user's file, or another study's."""
        mask = path or mask_path(self.folder, study["case"])
        if not mask.exists():
            return
        if realpath(mask) in self._inputs:
            raise StudyError(f"{mask} is one of the input files; choose another output folder")
        check_replaceable(mask)
        record = self._read(study)
        if record and record.source != _source(study) and record.scan != _scan(loaded):
            raise StudyError(f"{mask} belongs to another study of this name; move it, or choose another output folder")

    def enter(self, study: Study, job: str, done: dict[str, Any], outcome: Outcome) -> None:
        """Note a finished study, and remove what only an earlier run wrote for it."""
        written = [Path(path).resolve() for path in done.get("outputs", [])]
        if earlier := self._read(study):
            self._remove([path for path in self._unchanged(earlier) if path not in written])
        outputs = {self._name(path): _content(path) or "" for path in written}
        self._path(study).parent.mkdir(exist_ok=True)
        with replacing(self._path(study)) as file:
            file.write(json.dumps(asdict(_Record(job, _source(study), _scan(done), outputs, asdict(outcome)))).encode())

    def withdraw(self, study: Study) -> None:
        """Remove a failed study's results. Those that were edited, or made from files elsewhere, stay."""
        record = self._read(study)
        if files_of(study) and (record is None or record.source == _source(study)):
            mask = mask_path(self.folder, study["case"])
            self._remove([*[mask] * is_untouched_mask(mask), *(self._unchanged(record) if record else [])])

    @cached_property
    def _inputs(self) -> set[str]:
        """Unlike `Path.resolve`, `realpath` takes a circle of links calmly."""
        return {realpath(path) for study in self.studies for path in files_of(study)}

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)

    def _path(self, study: Study) -> Path:
        return self.records / f"{study['case']}.json"

    def _read(self, study: Study) -> _Record | None:
        with suppress(OSError, ValueError, TypeError):
            return _Record(**json.loads(self._path(study).read_bytes()))
        return None

    def _unchanged(self, record: _Record) -> list[Path]:
        return [self.folder / name for name, digest in record.outputs.items() if _content(self.folder / name) == digest]

    def _remove(self, paths: Sequence[Path]) -> None:
        for path in paths:
            is_ours = path.resolve().is_relative_to(self.folder) or is_untouched_mask(path)
            if is_ours and realpath(path) not in self._inputs:
                with suppress(OSError):
                    path.unlink()


def _scan(loaded: dict[str, Any]) -> str:
    return hashlib.sha256(loaded.get("signature", b"")).hexdigest()
