"""What a Decathlon or nnU-Net `dataset.json` says of its channels and labels."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from brats_bundles.brats import SEQUENCES, Convention
from brats_bundles.cases.names import parse_name
from brats_bundles.errors import StudyError

_MEANINGS = {
    "oedema": r"edema|^ed$|snfh|flair",
    "necrosis": r"necro|non.?enh|^ncr|^netc?$",
    "enhancing": r"enhanc|^et$",
    "cavity": r"cavity|^rc$",
    "whole": r"whole|^wt$",
    "core": r"core|^tc$",
}
"""The first that fits a label's name decides: "non-enhancing core" is necrosis."""


@dataclass(frozen=True)
class Description:
    """`channels` holds "" for a channel that is none of the four sequences, and is empty if none of them is named."""

    channels: tuple[str, ...] = ()
    convention: Convention | None = None


def read_json(path: Path) -> Any:
    """A JSON file's content."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise StudyError(f"cannot read {path.name}: {getattr(error, 'strerror', None) or error}") from None


def sequence_named(name: object) -> str:
    """The sequence that a channel's or column's name means, or ""."""
    claim = parse_name(str(name).strip())
    return claim.role if claim and claim.role in SEQUENCES else ""


def describe_dataset(content: Any) -> Description:
    """The channels and the label convention in the content of a `dataset.json` or datalist."""
    fields = {str(key).lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    return Description(
        _channels(fields.get("channel_names") or fields.get("modality")), _convention(fields.get("labels"))
    )


def _channels(names: Any) -> tuple[str, ...]:
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    channels = tuple(map(sequence_named, names)) if isinstance(names, list) else ()
    known = [name for name in channels if name]
    # A name that we cannot place may be the very sequence that seems to be missing: the voxels then decide.
    return channels if len(set(known)) == len(known) and len(known) in (len(channels), len(SEQUENCES)) else ()


def _convention(labels: Any) -> Convention | None:
    if not isinstance(labels, dict):
        return None
    values: dict[str, set[str]] = {meaning: set() for meaning in _MEANINGS}
    for key, entry in labels.items():
        name, numbers = (entry, key) if key.strip().isdecimal() else (key, entry)  # nnU-Net 2 turned them round.
        if meaning := next((m for m, words in _MEANINGS.items() if re.search(words, str(name).strip().lower())), None):
            values[meaning] |= {str(number).strip() for number in (numbers if isinstance(numbers, list) else [numbers])}
    necrosis = values["necrosis"] or values["core"] - values["enhancing"]
    oedema = values["oedema"] or values["whole"] - necrosis - values["enhancing"]
    classes = (necrosis, oedema, values["enhancing"])
    if any(len(numbers) != 1 for numbers in classes):
        return None
    return Convention.parse("/".join(number for numbers in (*classes, values["cavity"]) for number in numbers))
