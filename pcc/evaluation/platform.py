"""The hardware and software versions that MPEG's tables require. No host name or user name is recorded."""

import os
import platform
import re
from importlib.metadata import entry_points, version
from pathlib import Path

import psutil
import torch

_LIBRARIES = {
    "pcc": "pcc-lightning",
    "lightning": "lightning",
    "compressai": "compressai",
    "constriction": "constriction",
    "numpy": "numpy",
    "numba": "numba",
    "scipy": "scipy",
}


def describe_platform() -> dict[str, str]:
    """Return the processor, memory, operating system, GPUs, and versions of libraries and plugins."""
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return {
        "cpu": _get_cpu_name(),
        "cores": str(os.cpu_count()),
        "ram": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "os": f"{platform.system()} {platform.release().partition('-')[0]} {platform.machine()}",
        "gpu": ", ".join(dict.fromkeys(gpus)) or "none",
        "gpus": str(len(gpus)),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cuda": (gpus and torch.version.cuda) or "none",
        **{name: _get_version(distribution) for name, distribution in _LIBRARIES.items()},
        **{entry.dist.name: entry.dist.version for entry in entry_points(group="pcc.plugins") if entry.dist},
    }


def _get_cpu_name() -> str:
    """On Linux, `platform.processor` gives only the architecture."""
    cpuinfo_path = Path("/proc/cpuinfo")
    match = cpuinfo_path.exists() and re.search(r"model name\s*: (.+)", cpuinfo_path.read_text())
    return match[1] if match else platform.processor() or platform.machine()


def _get_version(distribution: str) -> str:
    try:
        return version(distribution)
    except ModuleNotFoundError:  # a checkout also runs without being installed
        return "not installed"
