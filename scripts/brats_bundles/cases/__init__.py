"""Finding, reading, checking and splitting studies."""

from brats_bundles.cases.discovery import find_studies
from brats_bundles.cases.splitting import split_studies
from brats_bundles.cases.study import Study

__all__ = ["Study", "find_studies", "split_studies"]
