"""Settings as they arrive from a command line."""

from brats_bundles.errors import RunStopped


def is_on(name: str, value: object) -> bool:
    """A switch's value. `monai.bundle run --tta false` passes the text "false", which Python would take for true."""
    word = str(value).lower()
    if word not in ("true", "false", "1", "0"):
        raise RunStopped(f"{name} must be true or false, not {value}.")
    return word in ("true", "1")
