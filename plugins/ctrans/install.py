"""What ctransformers needs on this machine beyond its manifest."""

import platform
import shutil
import sys


def requirements() -> list[str]:
    # The wheel claims to run anywhere, but holds libraries for x86-64 and for Apple silicon only.
    if sys.platform != "darwin" and platform.machine().lower() not in ("x86_64", "amd64"):
        return ["--no-binary ctransformers"]
    return ["ctransformers[cuda]"] if shutil.which("nvidia-smi") else []
