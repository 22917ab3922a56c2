"""Measuring a job in a process of its own, from its start to its exit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from brats_bundles.errors import RunStopped

_CALL = """
import importlib, json, sys
value = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])(*json.loads(sys.argv[3]), **json.loads(sys.argv[4]))
import torch
gpu_bytes = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else None
print("\\n" + json.dumps({"value": value if isinstance(value, float) else None, "gpu_bytes": gpu_bytes}))
"""


@dataclass(frozen=True)
class Measurement:
    """Wall time, and the peak resident memory of the largest process. A call also gives its GPU peak and its value."""

    seconds: float
    peak_bytes: int
    gpu_bytes: int | None = None
    value: float | None = None


def measure_python(arguments: Sequence[Any], environment: dict[str, str] | None = None) -> Measurement:
    """Run Python with these arguments."""
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=os.environ | (environment or {}))
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RunStopped(f"A benchmark job ended with code {process.returncode}:\n{errors.read()[-2000:]}")
        reported = json.loads(out.readlines()[-1]) if _CALL in command else {}
    return Measurement(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), **reported)


def measure_call(
    function: Callable[..., Any], *args: Any, environment: dict[str, str] | None = None, **kwargs: Any
) -> Measurement:
    """Call a module's function in a new Python. Paths arrive as strings."""
    encoded = (json.dumps(values, default=str) for values in (args, kwargs))
    return measure_python(["-c", _CALL, function.__module__, function.__name__, *encoded], environment)
