"""Makes the CPU pass for CUDA devices. The test environment imports this as Python starts.

EXL2_STAND_IN_GPUS lists each device's room for weights, in bytes. No logic of ExLlamaV2 is replaced.
"""

import importlib.machinery
import os
import sys
from collections import Counter

import torch


def gpus():
    return [float(room) for room in os.environ.get("EXL2_STAND_IN_GPUS", "inf").split()]


def stand_in_for_cuda():
    torch.version.cuda = "12.8"
    torch.cuda.device_count = lambda: len(gpus())
    torch.cuda.is_available = lambda: bool(gpus())
    torch.cuda.synchronize = torch.cuda.empty_cache = lambda *_: None
    torch.cuda.memory_allocated = lambda *_: 0
    matmul = torch.matmul

    def in_float32(left, right):
        """As cuBLAS sums. It is also many times faster than float16 on most CPUs."""
        if right.ndim != 2 or right._base is None:
            return matmul(left.float(), right.float()).to(left.dtype)
        weight = right._base
        if not hasattr(weight, "widened"):
            weight.widened = right.float()
        return matmul(left.float(), weight.widened).to(left.dtype)

    torch.matmul = in_float32


def stand_in_for_devices(library):
    class Streams(dict):
        """A stream for every device, and none to switch to."""

        def __contains__(self, _):
            return True

        def __missing__(self, _):
            return None

    library.device.global_streams = Streams()
    for name, module in list(sys.modules.items()):
        if name.startswith("exllamav2."):
            if hasattr(module, "_torch_device"):
                module._torch_device = lambda _: "cpu"
            if hasattr(module, "safe_move_tensor"):
                module.safe_move_tensor = lambda tensor, *_, **__: tensor

    read = library.module.ExLlamaV2Module.load_multi

    def read_within_room(module, key, keys, measure=False, cpu=False):
        if not measure and module.device_idx >= 0:
            used = vars(module.model).setdefault("used_room", Counter())
            used[module.device_idx] += read(module, key, keys, measure=True)
            if used[module.device_idx] > gpus()[module.device_idx]:
                raise torch.OutOfMemoryError("CUDA out of memory")
        return read(module, key, keys, measure, cpu)

    library.module.ExLlamaV2Module.load_multi = read_within_room


class AfterImport:
    """The plugin imports the library itself, in its own time."""

    @staticmethod
    def find_spec(name, path, _target=None):
        if name != "exllamav2":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), stand_in_for_devices(module))
        return spec


stand_in_for_cuda()
sys.meta_path.insert(0, AfterImport)
