"""Writing tables and pages: whole, with users' text kept as text, and never over a user's own file."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from brats_bundles.errors import RunStopped
from brats_bundles.files import replacing

Table = Sequence[Sequence[Any]]
"""A header, then rows."""

_STARTS = {
    "cases.csv": "case,status,message,",
    "scores.csv": "case,region,",
    "summary.csv": "region,metric,",
    "summary.md": "# Scores by region",
    "report.html": '<!doctype html>\n<html lang="en">\n<meta name="generator" content="brats-bundles">',
    "runs.csv": "run,region,metric,",
    "comparison.csv": "run,against,",
    "comparison.md": "# Paired comparison",
    "datalist.json": '{\n  "generator": "brats-bundles"',
    "history.csv": "epoch,train_loss,",
}
_FORMULA = re.compile(" *[-=+@\t\r\n]")


def check_ours(folder: Path, *names: str) -> None:
    """Stop the run if a document would replace a user's file of that name, such as the list of studies."""
    for name in names:
        start = _STARTS.get(name, "").encode()
        if (path := folder / name).is_file():
            with path.open("rb") as file:
                if file.read(len(start)) not in (start, b""):
                    raise RunStopped(f"{path} is not a file of ours. Move it, or choose another output folder.")


def write_text(path: Path, text: str) -> None:
    """Replace one of our documents."""
    check_ours(path.parent, path.name)
    try:
        with replacing(path) as file:
            file.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise RunStopped(f"Cannot write {path}: {error.strerror}. A rerun keeps what is finished.") from None


def write_csv(path: Path, table: Table) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text).writerows([f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in r] for r in table)
    write_text(path, text.getvalue())


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a table of ours, with the text as it was given to `write_csv`."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file, restval="")
        return [{k: v[1:] if v[:1] == "'" and _FORMULA.match(v, 1) else v for k, v in r.items() if k} for r in rows]


def markdown(table: Table) -> str:
    """A Markdown table."""

    def line(cells: Iterable[Any]) -> str:
        escaped = (re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(str(cell).split())) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "".join(map(line, [table[0], ["---"] * len(table[0]), *table[1:]]))
