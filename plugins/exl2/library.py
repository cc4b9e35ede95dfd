"""Imports ExLlamaV2, which looks for GPUs and may compile its kernels as it is imported."""

import importlib
import importlib.util
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock  # It comes with torch.

from crossfade.sdk import ModelSpec, UserError

_EXTENSION = "exllamav2_ext"
_SOURCE_FILES = 47


def choose_gpus(gpus: str | None) -> None:
    """Call before anything has used CUDA, which reads these variables once."""
    chosen = [number.strip() for number in gpus.split(",")] if gpus else []
    if not all(re.fullmatch(r"[0-9]+", number) for number in chosen) or len(set(chosen)) < len(chosen):
        raise UserError(f"The load option gpus must list different GPU numbers, such as 0,1, not {gpus!r}.")
    if chosen:
        os.environ.update(CUDA_DEVICE_ORDER="PCI_BUS_ID", CUDA_VISIBLE_DEVICES=",".join(chosen))
    os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")

    if not (torch.version.cuda or torch.version.hip):
        raise UserError(
            f"ExLlamaV2 needs a GPU, and its torch ({torch.__version__}) is built for the CPU only. "
            "Install a CUDA build of torch, or choose another backend."
        )
    if torch.cuda.device_count() < len(chosen):
        raise UserError(f"The load option gpus is {gpus}, but not all of those exist. See nvidia-smi.")
    if not torch.cuda.is_available():
        raise UserError(
            f"ExLlamaV2 needs a GPU, and torch {torch.__version__} finds none that it can use. "
            "Check the driver with nvidia-smi, or choose another backend."
        )


def import_library(model: ModelSpec) -> None:
    # It would import these itself, and die on a mismatched build. attention.py tries flash-attn with care.
    os.environ.update(EXLLAMA_NO_FLASH_ATTN="1", EXLLAMA_NO_XFORMERS="1")
    model.progress("Starting ExLlamaV2")
    if importlib.util.find_spec(_EXTENSION) is None:
        _compile(model)
        return
    try:
        importlib.import_module(_EXTENSION)
    except ImportError as error:
        raise UserError(
            f"ExLlamaV2's kernels don't load beside torch {torch.__version__}. "
            f"Install the wheel that was built for that version. The cause: {error}"
        ) from None
    # It also limits torch to one CPU thread, which suits a GPU and stays within this worker.
    importlib.import_module("exllamav2")


def _compile(model: ModelSpec) -> None:
    """PyPI's package builds its kernels at its first import, and finds them built after that."""
    from torch.utils import cpp_extension

    if not (cpp_extension.CUDA_HOME or cpp_extension.ROCM_HOME):
        raise UserError(
            "This ExLlamaV2 must compile its kernels, and nvcc was not found. "
            f"Install the CUDA {torch.version.cuda} toolkit, or point CUDA_HOME at it."
        )
    # A toolkit may lack the headers of libraries that torch brings along.
    for headers in Path(torch.__file__).parents[1].glob("nvidia/cu[0-9][0-9]/include"):
        os.environ["CPATH"] = os.pathsep.join(filter(None, [os.environ.get("CPATH"), str(headers)]))
    versions = f"crossfade-{sys.implementation.cache_tag}-torch{torch.__version__}"
    build = Path(cpp_extension.get_default_build_root(), versions, _EXTENSION)
    build.mkdir(parents=True, exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(build.parent)

    with _reporting(model, build), FileLock(build.with_suffix(".lock")):
        # torch's own lock outlives a build that was cancelled, and it would wait on that for ever.
        (build / "lock").unlink(missing_ok=True)
        try:
            importlib.import_module("exllamav2")
        except (ImportError, OSError, RuntimeError) as error:
            traceback.print_exception(error)
            raise UserError(
                "ExLlamaV2's kernels did not compile. They need a C++ compiler and the "
                f"CUDA {torch.version.cuda} toolkit. The compiler's output is in this backend's log."
            ) from None


@contextmanager
def _reporting(model: ModelSpec, build: Path) -> Iterator[None]:
    finished = threading.Event()

    def report() -> None:
        while not finished.wait(2):
            built = len(list(build.glob("*.o")))
            model.progress("Compiling the kernels, once: this takes minutes", min(1, built / _SOURCE_FILES))

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
