"""This folder is on a worker's PYTHONPATH. It lends the package to any environment, and nothing else."""

import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location("crossfade", Path(__file__).parents[2] / "__init__.py")
assert _spec and _spec.loader
sys.modules["crossfade"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["crossfade"])
