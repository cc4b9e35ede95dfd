"""Turns away files that are not for llama.cpp, and says where they belong."""

from pathlib import Path

from crossfade.sdk import UserError

# The magic numbers of GGML files, as they lie on disk, and the first version of GGUF.
_OLDER = (b"lmgg", b"fmgg", b"tjgg", b"ccgg", b"GGUF\1\0\0\0")


def check_format(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise UserError(f"{path.name} can't be read: {error.strerror}.") from None
    if not start:
        raise UserError(f"{path.name} is empty. Download or copy it again.")
    if start.startswith(_OLDER):
        raise too_old(path)
    if not start.startswith(b"GGUF"):
        raise UserError(f"{path.name} is not a GGUF file.")


def too_old(path: Path) -> UserError:
    return UserError(
        f"{path.name} is in a format of 2023 that llama.cpp no longer reads. Load it as ctrans:{path}"
    )
