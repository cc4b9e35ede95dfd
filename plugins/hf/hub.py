"""Gets a model's files onto the disk, with progress, and with the hub's refusals in words."""

import json
import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hub
from huggingface_hub import errors
from tqdm import tqdm

from crossfade.sdk import UserError

Progress = Callable[[str, float | None], None]

_SMALL_FILES = ("*.json", "*.jinja", "*.model", "*.tiktoken", "*.py", "merges.txt", "vocab.txt")
# In order of preference. Repositories often hold the same weights in several forms.
_WEIGHTS = (("model", ".safetensors"), ("pytorch_model", ".bin"))
_TOKENIZERS = ("tokenizer.json", "vocab.*", "*.model", "*.tiktoken")


def fetch(name: str, revision: str | None, progress: Progress, *, weights: bool) -> Path:
    """The folder that holds the model, or only its tokenizer. What is on disk needs no network."""
    if (folder := Path(name).expanduser()).is_dir():
        if revision:
            raise UserError(f"{name} is a folder, so it has no revision {revision!r}.")
        return folder
    try:
        marker = "config.json" if weights else "tokenizer_config.json"
        cached = hub.try_to_load_from_cache(name, marker, revision=revision)
        if isinstance(cached, str) and _is_whole(Path(cached).parent, weights):
            return Path(cached).parent
        return _download(name, revision, progress, weights)
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise _explained(error, name, revision) from None


def _is_whole(folder: Path, weights: bool) -> bool:
    if not weights:
        return any(any(folder.glob(pattern)) for pattern in _TOKENIZERS)
    # Weights are downloaded last, so with them everything is there.
    for stem, suffix in _WEIGHTS:
        if (index := folder / f"{stem}{suffix}.index.json").is_file():
            shards = json.loads(index.read_bytes())["weight_map"].values()
        else:
            shards = [stem + suffix]
        if all((folder / shard).is_file() for shard in set(shards)):
            return True
    return False


def _download(name: str, revision: str | None, progress: Progress, weights: bool) -> Path:
    progress("Asking the hub", None)
    token = os.environ.get("HF_TOKEN") or os.environ.get("HF_API_TOKEN") or None
    info = hub.HfApi().model_info(name, revision=revision, token=token, timeout=30)
    files = _needed(name, [sibling.rfilename for sibling in info.siblings or ()], weights)
    urls = (hub.hf_hub_url(name, file, revision=revision) for file in files)
    sizes = [hub.get_hf_file_metadata(url, token=token).size or 0 for url in urls]
    total = max(1, sum(sizes))

    for index, file in enumerate(files):

        def report(received: int, before: int = sum(sizes[:index]), size: int = sizes[index]) -> None:
            done = before + min(received, size)
            progress(f"Downloading: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB", done / total)

        report(0)
        path = hub.hf_hub_download(name, file, revision=revision, token=token, tqdm_class=_bar(report))
    return Path(path).parent


def _needed(name: str, files: Sequence[str], weights: bool) -> list[str]:
    files = sorted(file for file in files if "/" not in file)
    small = [file for file in files if any(fnmatch(file, pattern) for pattern in _SMALL_FILES)]
    if small and not weights:
        return small
    for stem, suffix in _WEIGHTS:
        shards = [file for file in files if fnmatch(file, f"{stem}*{suffix}")]
        if shards and "config.json" in small:
            return small + shards
    lacks = "config.json with safetensors or PyTorch weights" if weights else "tokenizer"
    raise UserError(f"{name} is not for transformers: it has no {lacks}.", code="model_not_found")


def _bar(report: Callable[[int], None]) -> Any:
    class Bar(tqdm):  # type: ignore[misc]
        """The hub counts bytes written and bytes received, and either may be ahead."""

        def __init__(self, *, initial: int = 0, **_: object) -> None:
            super().__init__(disable=True)
            self._written = self._received = initial

        def update(self, n: int = 1) -> None:
            self._written += n
            report(max(self._written, self._received))

        def update_transfer(self, n: int = 1) -> None:
            self._received += n
            self.update(0)

        def set_transfer_postfix_str(self, *_: object, **__: object) -> None:
            pass

    return Bar


def _explained(error: Exception, name: str, revision: str | None) -> UserError:
    host = hub.constants.ENDPOINT.partition("://")[2]
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if isinstance(error, errors.GatedRepoError):
        return UserError(
            f"{name} is gated. Accept its licence at {hub.constants.ENDPOINT}/{name}, "
            "then start Crossfade with your token in HF_TOKEN.",
            code="model_gated",
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return UserError(f"{name} has no revision {revision!r}.", code="model_not_found")
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return UserError(
            f"The model {name} was not found on {host}, or access to it was refused. "
            "Check the name; for a private or gated model, set HF_TOKEN.",
            code="model_not_found",
        )
    if status:
        cause = f"{host} answered {status}. Try again later"
    elif isinstance(error, errors.OfflineModeIsEnabled):
        cause = "the network is turned off by HF_HUB_OFFLINE. Unset it, or choose a model that is on disk"
    elif isinstance(error, httpx2.HTTPError | errors.LocalEntryNotFoundError):
        cause = f"{host} can't be reached. Check the network connection, or choose a model that is on disk"
    else:
        cause = str(error).partition("\n")[0]
    return UserError(f"Can't download {name}: {cause}.", code="download_failed")
