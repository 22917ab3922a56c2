"""Listing a tree's scans."""

import os
from collections.abc import Iterator
from pathlib import Path

from brats_bundles.cases.names import stem_of

_SYSTEM_FOLDERS = {"lost+found", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}

Listing = dict[str, str]
"""One folder's scans: the path for each name without its extension."""


def walk(
    folder: Path, others: list[str] | None = None, ancestors: frozenset[tuple[int, int]] = frozenset()
) -> Iterator[tuple[Path, Listing | OSError]]:
    """Each folder with its scans, in a stable order and without hidden ones. Links are followed, except in circles.

    The paths of all other files are added to `others`.
    """
    try:
        status = folder.stat()
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            return
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS]
    except OSError as error:
        yield folder, error
        return
    files: Listing = {}
    folders = []
    # A file beside its own compressed or converted copy is one file, and NIfTI comes first.
    for entry in sorted(entries, key=lambda entry: (entry.name.lower().endswith(".mha"), entry.name)):
        stem = stem_of(entry.name)
        if not os.path.isdir(entry):  # noqa: PTH112 (Path's may raise)
            if stem:
                files.setdefault(stem, entry.path)
            elif others is not None and os.path.isfile(entry):  # noqa: PTH113 (Path's may raise)
                others.append(entry.path)
        elif stem and len(inside := list(Path(entry).glob("[!.]*.nii*"))) == 1:
            files.setdefault(stem, str(inside[0]))  # Unzipping leaves a folder with the file's name around it.
        else:
            folders.append(Path(entry))
    yield folder, files
    for child in folders:
        yield from walk(child, others, ancestors | {identity})
