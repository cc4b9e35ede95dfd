"""Where converted weights are kept, so that a model is converted only once."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE

_ROOT = Path(HF_ASSETS_CACHE) / "crossfade"
#: Written last. It lists what the folder was made from, and its own files.
_RECORD = "files.json"


class Store:
    def __init__(self, sources: Iterable[Path], *settings: object) -> None:
        """A change to the model's files, or to the code that converts them, leads to another folder."""
        self._origin = _describe([*sources, Path(__file__).parent, Path(__file__).parents[1]])
        self.folder = _ROOT / hashlib.sha256(ascii((self._origin, settings)).encode()).hexdigest()[:24]

    @property
    def is_ready(self) -> bool:
        return _is_current(self.folder)

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())

    def fill(self, write: Callable[[Path], None]) -> None:
        """Unless it is ready, or another process fills it meanwhile."""
        if self.is_ready:
            return
        _ROOT.mkdir(parents=True, exist_ok=True)
        with FileLock(_ROOT / "lock"):
            for folder in _ROOT.iterdir():
                if folder.is_dir() and not _is_current(folder):
                    shutil.rmtree(folder, ignore_errors=True)
            if not self.is_ready:
                self._write(write)

    def _write(self, write: Callable[[Path], None]) -> None:
        self.folder.mkdir(exist_ok=True)
        try:
            write(self.folder)
            made = {path.name: path.stat().st_size for path in self.folder.iterdir()}
            (self.folder / _RECORD).write_text(json.dumps([self._origin, made]))
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise


def _describe(folders: Iterable[Path]) -> dict[str, str]:
    """A checksum of the names, sizes and times of each one's files, and of any shards a level down."""
    described = {}
    for folder in map(Path.absolute, folders):
        paths = sorted([*folder.glob("[!.]*"), *folder.glob("*/*.safetensors"), *folder.glob("*/*.bin")])
        files = [
            (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.is_file()
        ]
        described[str(folder)] = hashlib.sha256(ascii(files).encode()).hexdigest()
    return described


def _is_current(folder: Path) -> bool:
    """Not once its model has changed or gone, or if its conversion was cut short."""
    try:
        origin, made = json.loads((folder / _RECORD).read_bytes())
        is_whole = all((folder / name).stat().st_size == size for name, size in made.items())
        return is_whole and bool(origin == _describe(map(Path, origin)))
    except (OSError, ValueError):
        return False
