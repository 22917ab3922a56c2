"""The two ways in which bad input ends: one study fails, or the whole run stops."""

from collections.abc import Iterable
from difflib import get_close_matches


class StudyError(ValueError):
    """One study cannot be used. The message gives the cause; whoever reports it adds the study's name."""


class RunStopped(SystemExit):
    """The run cannot go on, or ended with failed studies.

    It is a `SystemExit` because `monai.bundle` buries any other exception under several tracebacks. This one ends
    the command with its message and exit code 1.
    """


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, after a space, that offers the nearest known word; empty if none is near."""
    return "".join(f" Did you mean {match}?" for match in get_close_matches(word.lower(), sorted(known), n=1))


def root_cause(error: BaseException) -> BaseException:
    """The error under the wrappers that MONAI's `Compose` adds."""
    while not isinstance(error, StudyError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def describe(error: BaseException) -> str:
    """One line on why a study failed."""
    error = root_cause(error)
    text = " ".join(str(error).split())
    return text if isinstance(error, StudyError) else f"{type(error).__name__}: {text}"
