import sys

from crossfade.sdk import UserError


def requirements() -> list[str]:
    if not sys.platform.startswith("linux"):
        raise UserError(
            "vLLM runs on Linux only. On Windows, run Crossfade under WSL, or choose another backend."
        )
    return []
