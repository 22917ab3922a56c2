"""Catching the mistyped options that `python -m monai.bundle run` would accept in silence."""

import inspect
import re
from collections.abc import Mapping
from pydoc import locate
from typing import Any

from monai import bundle
from monai.bundle import ConfigComponent, ConfigParser, ReferenceResolver

from brats_bundles.errors import RunStopped, suggestion


def check_overrides() -> None:
    """Stop `monai.bundle run` if it was given an option that the config has no use for. Other callers pass.

    A config is never shown its overrides, so they are taken from the arguments of the `run` that is under way.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not inspect.unwrap(bundle.run).__code__:
        frame = frame.f_back
    if frame and frame.f_locals["config_file"]:
        files, overrides, workflow = (frame.f_locals[name] for name in ("config_file", "override", "workflow"))
        # A setting that the files lack is still of use if something refers to it, or if it is to be run.
        used = re.findall(r"[@%](\w+)", str(workflow.parser.get()))
        ids = {*used, workflow.init_id, workflow.run_id, workflow.final_id, "imports", "workflow_type"}
        _check(ConfigParser(ConfigParser.load_config_files(files)), overrides, ids)


def check_settings(config: ConfigParser, settings: Mapping[str, Any]) -> None:
    """Stop the run if `config` has no use for one of these settings."""
    _check(config, settings, set(re.findall(r"[@%](\w+)", str(settings))))


def _check(parser: ConfigParser, overrides: Mapping[str, Any], ids: set[str]) -> None:
    for option, value in overrides.items():
        *parents, key = ReferenceResolver.split_id(option.removeprefix("+"))
        parent = parser.get("::".join(parents))
        known = _keys(parent) if parents else {*parent, *ids}
        if known is not None and key not in known and not key.startswith("_"):
            raise RunStopped(f"There is no option --{option}.{suggestion(key, known)}")
        if not option.startswith("+"):
            parser[option] = value


def _keys(item: Any) -> set[str] | None:
    """What may be set inside a part of a config; None if anything may."""
    if not isinstance(item, dict):
        return None
    if "_target_" not in item:
        return set(item)
    target = locate(str(ConfigComponent(item).resolve_module_name()))
    if not callable(target):
        return None
    parameters = inspect.signature(target).parameters
    return None if any(p.kind == p.VAR_KEYWORD for p in parameters.values()) else set(parameters)
