"""What each engine's `ID_rig.py` builds on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

#: Environments and converted models, kept between runs.
CACHE = Path(os.environ.get("CROSSFADE_TEST_CACHE") or platformdirs.user_cache_path("crossfade-tests"))
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True, kw_only=True)
class Rig:
    """An engine that is ready to run SmolLM2-135M-Instruct."""

    #: The model's name, without the plugin's ID: a hub name or a path.
    model: str
    #: The plugin's venv, or None for the app's own.
    environment: Path | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    #: Environment variables that switch the stand-ins on.
    variables: Mapping[str, str] = field(default_factory=dict)
    #: How far a likely token's log-probability may be from float32's. 0 means the same tokens.
    tolerance: float = 0


def prepare(id, rig, home, monkeypatch, *, gpu=False):
    """Makes the plugin usable from this home folder, in this process and in those that it starts."""
    if rig.environment:
        (home / "environments").mkdir(parents=True, exist_ok=True)
        (home / "environments" / id).symlink_to(rig.environment, target_is_directory=True)
    for name, value in rig.variables.items():
        monkeypatch.setenv(name, value)
    if not gpu and id in ("exl2", "vllm"):
        monkeypatch.setenv("PATH", str(Path(__file__).parent / "fake_gpu"), prepend=os.pathsep)
