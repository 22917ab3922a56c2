"""Finding, reading, checking and splitting studies."""

from brats_bundles.cases.discovery import Study, find_studies
from brats_bundles.cases.splitting import split_studies

__all__ = ["Study", "find_studies", "split_studies"]
