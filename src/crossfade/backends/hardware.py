"""What this machine has, found without importing an engine."""

import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata

import psutil

from crossfade.backends.manifest import Needs


@dataclass(frozen=True)
class Hardware:
    cores: int
    memory_gb: float
    gpu_memory_gb: float = 0

    @classmethod
    def detect(cls) -> "Hardware":
        memory = psutil.virtual_memory().total / 1e9
        cores = psutil.cpu_count(logical=False) or 1
        if hasattr(os, "sched_getaffinity"):
            cores = min(cores, len(os.sched_getaffinity(0)))
        if sys.platform == "darwin" and platform.machine() == "arm64":
            return cls(cores, memory, memory / 2)  # The GPU shares it with everything else.
        return cls(cores, memory, _nvidia_memory_gb() if _cuda_is_usable() else 0)

    def meets(self, needs: Needs) -> bool:
        return (
            self.cores >= needs.cores
            and self.memory_gb >= needs.memory_gb
            and self.gpu_memory_gb >= needs.gpu_memory_gb
        )


def _cuda_is_usable() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        build = metadata.version("torch").partition("+")[2]
    except metadata.PackageNotFoundError:
        return True
    # PyPI's untagged torch has CUDA on Linux only.
    return build.startswith("cu") or (not build and sys.platform == "linux")


def _nvidia_memory_gb() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    try:
        mebibytes = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True).stdout
        return sum(map(float, mebibytes.split())) * 2**20 / 1e9
    except (OSError, subprocess.SubprocessError, ValueError):
        return 0
