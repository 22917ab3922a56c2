"""Choosing the device and the precision, and finding out how much memory there is."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from brats_bundles import ranks
from brats_bundles.errors import RunStopped

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The named device; for "auto", CUDA where there is a GPU and otherwise the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise RunStopped(f"device must be auto, cpu, cuda or cuda:N, not {name}.") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RunStopped(f"There is no device {name}: PyTorch sees {torch.cuda.device_count()} GPUs.")
    return device


def choose_dtype(device: str | torch.device, precision: str = "auto") -> torch.dtype:
    """The named precision; for "auto", the fastest that the hardware has. Emulated bfloat16 is slower than float32."""
    device = choose_device(device)
    if precision != "auto":
        if precision not in _PRECISIONS:
            raise RunStopped(f"precision must be auto or one of {', '.join(_PRECISIONS)}, not {precision}.")
        return _PRECISIONS[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # The second test also honours ONEDNN_MAX_CPU_ISA.
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native and device.type == "cpu" else torch.float32


def free_memory(device: torch.device) -> int:
    """Bytes that this process can still take on `device`, within a container's or a batch job's limit."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    used = psutil.Process().memory_info().rss
    sharers = ranks.count_on_node()
    limits = (limit // sharers - used for limit in _cgroup_limits())
    return max(0, min([psutil.virtual_memory().available // sharers, *limits]))


def _cgroup_limits(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> list[int]:
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for level in (group, *group.parents):
            for file in (root / level / "memory.max", root / "memory" / level / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # No such controller, or "max".
                    limits.append(int(file.read_text()))
    return limits


_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Have glibc reuse large freed blocks, for the rest of the process.

    By default it returns them to the kernel, and every new tensor is faulted in page by page.
    """
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        _GLIBC.mallopt(mmap_threshold, 2**30)
        _GLIBC.mallopt(trim_threshold, 2**31 - 1)


def release_freed_memory() -> None:
    """Return the heap's holes to the kernel. Between brains of different sizes, they would add up."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
