"""What a process may use of this machine. A container sees all of its host, so its limits count too.

These need psutil, which a plugin that calls them lists in its `requires`.
"""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Physical ones, since a second thread on a core only slows an engine down."""
    import psutil

    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if quota := _cgroup("cpu.max"):
        limits.append(max(1, quota[0] // quota[1]))
    return min(limits)


def memory_limit() -> float:
    """In bytes, and infinite outside a container."""
    return min(_cgroup("memory.max") + _cgroup("memory/memory.limit_in_bytes"), default=math.inf)


def free_memory() -> int:
    """In bytes."""
    import psutil

    left = memory_limit() - psutil.Process().memory_info().rss
    return int(max(0, min(psutil.virtual_memory().available, left)))


def _cgroup(name: str) -> list[int]:
    try:
        return [int(word) for word in (_CGROUP / name).read_bytes().split()]
    except (OSError, ValueError):  # No limit is written as "max".
        return []
