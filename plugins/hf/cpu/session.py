"""Opens a converted graph with ONNX Runtime."""

import os
from functools import cache
from pathlib import Path

import onnxruntime
from onnxruntime import InferenceSession

from crossfade.sdk import usable_cores


def open_session(folder: Path, name: str) -> InferenceSession:
    _share_between_sessions()
    options = onnxruntime.SessionOptions()
    options.use_per_session_threads = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    # It would plan memory anew for each number of tokens, and keep every plan.
    options.enable_mem_pattern = False
    # Packed weights then go straight to the heap, not into an arena that grows by doubling.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return InferenceSession(folder / f"{name}.onnx", options, providers=["CPUExecutionProvider"])


@cache
def _share_between_sessions() -> None:
    """A model has many, which run one after the other, so one set of threads and buffers serves all."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")  # As torch takes it.
    onnxruntime.set_global_thread_pool_sizes(int(wanted) if wanted.isdecimal() else usable_cores(), 1)
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, None)
