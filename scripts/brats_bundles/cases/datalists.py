"""Studies from a list of their paths: a Decathlon-style JSON datalist, or a CSV."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from brats_bundles.brats import LABEL, SEQUENCES
from brats_bundles.cases.dataset_json import Description, describe_dataset, read_json
from brats_bundles.cases.names import named_convention, parse_name, parse_names, stem_of
from brats_bundles.cases.study import Study, unreadable
from brats_bundles.errors import RunStopped, StudyError

LIST_EXTENSIONS = (".json", ".csv", ".tsv", ".txt")

_SECTIONS = {
    "training": "",
    "train": "",
    "validation": "validation",
    "val": "validation",
    "test": "test",
    "testing": "test",
}
_FIELDS = {
    "case": "(case|study)( ?(id|name))?|id|name",
    "subject": "(subject|patient|participant)( ?id)?",
    "image": "images?",
    LABEL: "mask|truth|ground truth",
    "brain_mask": "brain ?mask",
}
_MAX_BYTES = 2**26

_Entry = dict[str, Any]


def read_datalist(path: Path) -> list[tuple[Path, Study]]:
    """The listed studies, each with its scans' folder. Relative paths start from the list's own folder."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise StudyError(f"it is past the limit of {_MAX_BYTES:,} bytes")
        content = read_json(path) if path.suffix.lower() == ".json" else list(_csv_entries(path))
        description = describe_dataset(content)
        if not description.convention and (beside := path.with_name("dataset.json")).is_file():
            description = Description(description.channels, describe_dataset(read_json(beside)).convention)
        studies = [
            _study(entry, part, f"entry {number}", path.parent, description)
            for number, (part, entry) in enumerate(_entries(content), start=1)
        ]
    except (StudyError, OSError, csv.Error) as error:
        raise RunStopped(f"Cannot use the list {path}: {error}.") from None
    if not studies:
        raise RunStopped(f"{path} lists no studies: expected rows under a header, or a training or test section.")
    return [(Path(next(filter(None, study["image"]), path)).parent, study) for study in studies]


def _field(heading: str) -> str | None:
    """What a column or a key holds."""
    words = re.sub(r"[\W_]*(path|file ?(name)?)$", "", " ".join(heading.lower().replace("_", " ").split()))
    if (claim := parse_name(words)) and claim.case in ("", "path", "file", "image", "tumor", "tumour"):
        return claim.role
    return next((field for field, pattern in _FIELDS.items() if re.fullmatch(pattern, words)), None)


def _csv_entries(path: Path) -> Iterator[_Entry]:
    from charset_normalizer import from_bytes

    text = str(from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9).best() or "")
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        header = next((row for row in rows if _is_header(row)), None)
        if header:
            break
    else:
        raise StudyError(f"expected a header with the columns {', '.join(SEQUENCES)}, or with image")
    fields = [field for heading in header if (field := _field(heading)) not in (None, "case", "subject")]
    if len(set(fields)) < len(fields):
        raise StudyError(f"it has more than one {max(fields, key=fields.count)} column")
    for row in rows:
        if any(cell.strip() for cell in row[len(header) :]):
            raise StudyError(
                f"line {rows.line_num} has more cells than the header; quote paths that hold {delimiter!r}"
            )
        entry = {heading: cell for heading, cell in zip(header, row, strict=False) if _field(heading) and cell.strip()}
        if entry and row != header:
            yield entry


def _is_header(row: list[str]) -> bool:
    fields = set(map(_field, row))
    return bool(fields & {"image", *SEQUENCES})


def _entries(content: Any) -> Iterator[tuple[str, _Entry]]:
    """Each entry with the part of the dataset that it is in."""
    for section, entries in content.items() if isinstance(content, dict) else [("training", content)]:
        if section.lower() in _SECTIONS and entries:
            for entry in entries if isinstance(entries, list) else [entries]:
                yield _SECTIONS[section.lower()], entry if isinstance(entry, dict) else {"image": entry}


def _path(value: Any, folder: Path) -> str:
    """A listed path, which may have been written on Windows."""
    text = str(value or "").strip().strip('"').replace("\0", "").replace("\\", "/")
    return os.path.normpath(folder / os.path.expanduser(text)) if text else ""  # noqa: PTH111 (Path's may raise)


def _study(entry: _Entry, part: str, place: str, folder: Path, description: Description) -> Study:
    fields = {
        field: value for key, value in reversed(entry.items()) if (field := _field(key)) and value not in (None, "")
    }
    given = str(fields.get("case", fields.get("subject", ""))).strip()
    listed = [fields.get(name) for name in SEQUENCES] if fields.keys() & SEQUENCES else fields.get("image")
    image = [_path(value, folder) for value in (listed if isinstance(listed, list) else [listed])]
    if not any(image):
        return unreadable(given or place, "the list gives no scan for it")
    stems = [stem_of(Path(path).name) or Path(path).name for path in image if path]
    claims = parse_names(stems)
    cases = {claims[stem].case if stem in claims else re.sub(r"_000\d$", "", stem) for stem in stems}
    named = stems[0] if len(image) == 1 else cases.pop() if len(cases) == 1 else ""
    study: Study = {"case": given or named or Path(next(filter(None, image))).parent.name, "image": image}
    if not fields.keys() & SEQUENCES:
        roles = [claim.role for claim in claims.values() if claim.role in SEQUENCES]
        by_name = roles if len(set(roles)) == len(image) > 1 else []
        study["channels"] = by_name or list(description.channels)
    if convention := description.convention or named_convention(named, (claim.ending for claim in claims.values())):
        study["convention"] = convention
    if label := _path(fields.get(LABEL), folder):
        study["label"] = label
    if brain_mask := _path(fields.get("brain_mask"), folder):
        study["brain_mask"] = brain_mask
    if "subject" in fields:
        study["subject"] = str(fields["subject"]).strip()
    if part:
        study["part"] = part
    return study
