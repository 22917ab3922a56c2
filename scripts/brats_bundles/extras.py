"""Importing the libraries that only some users need."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from brats_bundles.errors import RunStopped, StudyError

_MODULES = {"plots": ["matplotlib"], "train": ["matplotlib", "pytorch_optimizer", "tensorboard"]}


class MissingExtra(StudyError):
    """A library is not installed. In a cohort, only the studies that need it fail."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the extra of this package that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(_advice(str(error.name).partition(".")[0], extra)) from None


def check_extra(extra: str) -> None:
    """Stop a run that would need an extra later, if it is not installed."""
    for module in _MODULES[extra]:
        if find_spec(module) is None:
            raise RunStopped(_advice(module, extra))


def _advice(module: str, extra: str) -> str:
    return f'{module} is not installed; it comes with the extra "{extra}" (in a clone: pip install ".[{extra}]")'
