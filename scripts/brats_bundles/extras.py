"""Importing the libraries that only some users need."""

from importlib import import_module
from types import ModuleType

from brats_bundles.errors import StudyError


class MissingExtra(StudyError):
    """A library is not installed. In a cohort, only the studies that need it fail."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the extra of this package that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'{error.name} is not installed; it comes with the extra "{extra}" (in a clone: pip install ".[{extra}]")'
        ) from None
