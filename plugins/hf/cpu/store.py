"""Where converted weights are kept, so that a model is converted only once."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE

from crossfade.sdk import UserError

_ROOT = Path(HF_ASSETS_CACHE) / "crossfade"
#: Written last. It lists the files that the folder was made from.
_ORIGIN = "origin.json"


class Store:
    def __init__(self, sources: Iterable[Path], *settings: object) -> None:
        """A change to the model's files, or to the code that converts them, leads to another folder."""
        folders = [*sources, Path(__file__).parent, Path(__file__).parents[1]]
        self._origin = _describe(path for folder in folders for path in folder.absolute().iterdir())
        self.folder = _ROOT / hashlib.sha256(repr((self._origin, settings)).encode()).hexdigest()[:24]

    @property
    def is_ready(self) -> bool:
        return (self.folder / _ORIGIN).exists()

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())

    def fill(self, write: Callable[[Path], None]) -> None:
        """Unless it is ready, or another process fills it meanwhile."""
        if self.is_ready:
            return
        try:
            _ROOT.mkdir(parents=True, exist_ok=True)
            with FileLock(_ROOT / "lock"):
                _remove_outdated()
                if not self.is_ready:
                    self._write(write)
        except OSError as error:
            raise UserError(
                f"The converted weights can't be kept in {_ROOT}: {error.strerror or error}. "
                "Mend that, or name another folder in the environment variable HF_ASSETS_CACHE."
            ) from None

    def _write(self, write: Callable[[Path], None]) -> None:
        self.folder.mkdir(exist_ok=True)
        try:
            write(self.folder)
            (self.folder / _ORIGIN).write_text(json.dumps(self._origin))
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise


def _describe(paths: Iterable[Path]) -> dict[str, list[int]]:
    files = sorted(path for path in paths if path.is_file() and not path.name.startswith("."))
    return {str(path): [path.stat().st_size, path.stat().st_mtime_ns] for path in files}


def _remove_outdated() -> None:
    """Also what a conversion left when it was killed."""
    for folder in filter(Path.is_dir, _ROOT.iterdir()):
        with suppress(OSError, ValueError):
            origin = json.loads((folder / _ORIGIN).read_bytes())
            if origin == _describe(map(Path, origin)):
                continue
        shutil.rmtree(folder, ignore_errors=True)
