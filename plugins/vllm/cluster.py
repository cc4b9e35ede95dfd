"""Joins a Ray cluster, and looks for what would make vLLM wait for half an hour or fail obscurely."""

import socket
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from crossfade.sdk import UserError

from .settings import Options, gpus_needed, too_few_gpus

_TIMEOUT_SECONDS = 10


def join(options: Options) -> None:
    address = options["ray_address"]
    try:
        if address != "auto":
            _knock(address)
        ray.init(address=address)
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Can't join a Ray cluster at {address}: {cause}. Run `ray start` on this machine first."
        ) from None
    free = int(ray.available_resources().get("GPU", 0))
    if free < gpus_needed(options):
        raise too_few_gpus(options, f"the Ray cluster has {free} free GPUs")


def check_shared(folder: Path) -> None:
    """Each machine reads the weights from its own disk."""
    path = str(folder)
    # A lambda travels by value, so the other machines do not need Crossfade.
    present = ray.remote(num_cpus=0)(lambda: Path(path).is_dir())
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("GPU"):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            if not ray.get(present.options(scheduling_strategy=there).remote()):
                raise UserError(
                    f"The machine {node['NodeManagerAddress']} has no folder {folder}. "
                    "Copy the model to the same path there, or keep it on a shared disk."
                )


def _knock(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    parts = urlsplit(f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("ray_address must be auto or HOST:PORT")
    socket.create_connection((parts.hostname, parts.port), _TIMEOUT_SECONDS).close()
