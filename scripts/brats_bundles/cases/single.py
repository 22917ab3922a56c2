"""For callers that take one study at a time."""

from brats_bundles.cases.discovery import find_studies
from brats_bundles.cases.study import Study
from brats_bundles.errors import StudyError
from brats_bundles.files import Pathish


def find_study(path: Pathish, series: str = "auto") -> Study:
    """The only study in a folder, a list or a 4D file."""
    studies = find_studies(path, series=series)
    if len(studies) != 1:
        raise StudyError(f"it holds {len(studies)} studies; name one, or run brats-bundles segment on them all")
    return studies[0]
