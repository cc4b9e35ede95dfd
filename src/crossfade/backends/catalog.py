"""The plugins and models on offer. Folders are read on every call, so a new one needs no restart."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from crossfade.backends.hardware import Hardware
from crossfade.backends.manifest import Manifest, ModelEntry, read_manifest
from crossfade.sdk import UserError

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
# Two letters at least, so that a Windows drive is not taken for a plugin.
_PLUGIN_ID = re.compile(r"[\w.-]{2,}")


@dataclass(frozen=True)
class Plugin:
    id: str
    folder: Path
    manifest: Manifest | None
    #: Why it can't be used, with the fix.
    problem: str | None = None

    def reads(self, path: Path) -> bool:
        """Whether the path is one of its model files, or for a pattern like `*/config.json`, a folder."""
        for pattern in self.manifest.files if self.manifest else ():
            own, _, inner = pattern.lower().partition("/")
            if fnmatch(path.name.lower(), own):
                if not inner and path.is_file():
                    return True
                if inner and any(fnmatch(child.name.lower(), inner) for child in _children(path)):
                    return True
        return False


@dataclass(frozen=True)
class Model:
    """All that a worker needs in order to load it."""

    plugin: Plugin
    name: str
    options: Mapping[str, Any]

    @property
    def id(self) -> str:
        return f"{self.plugin.id}:{self.name}"


class Catalog:
    def __init__(self, plugin_folders: Sequence[Path], model_folder: Path) -> None:
        """Where two plugins have one ID, the one in the later folder wins."""
        self._plugin_folders = plugin_folders
        self._model_folder = model_folder

    def plugins(self) -> dict[str, Plugin]:
        folders = {
            folder.name: folder
            for parent in self._plugin_folders
            for folder in _children(parent)
            if os.path.exists(folder / "plugin.yaml") or os.path.exists(folder / "plugin.py")  # noqa: PTH110
        }
        return {name: _read_plugin(folder) for name, folder in folders.items()}

    def models(self, plugin: Plugin) -> list[ModelEntry]:
        if not plugin.manifest:
            return []
        local = filter(plugin.reads, _children(self._model_folder))
        return [*plugin.manifest.models, *(ModelEntry(id=str(path), name=path.name) for path in local)]

    def listed(self) -> dict[str, ModelEntry]:
        """Every usable plugin's models, by their full ID."""
        usable = (plugin for plugin in self.plugins().values() if not plugin.problem)
        return {f"{plugin.id}:{entry.id}": entry for plugin in usable for entry in self.models(plugin)}

    def default(self, hardware: Hardware) -> str:
        """The largest model that is offered as a default for such hardware."""
        listed = self.listed()
        suited = [id for id, entry in listed.items() if any(map(hardware.meets, entry.default_on))]
        if not suited:
            raise UserError(
                "No backend offers a default model. See `crossfade plugin list`, and pass --model."
            )
        return max(suited, key=lambda id: listed[id].size_gb or 0)

    def resolve(self, id: str, options: Mapping[str, object] | None = None) -> Model:
        """From `plugin:name`, a listed name, a path or a hub name."""
        plugins = self.plugins()
        id = id.strip()
        prefix, colon, name = id.partition(":")
        if colon and prefix in plugins:
            candidates = [plugins[prefix]]
        elif colon and _PLUGIN_ID.fullmatch(prefix):
            raise _not_found(f"There is no backend {prefix!r}. The backends are: {', '.join(plugins)}.")
        else:
            candidates, name = [plugin for plugin in plugins.values() if not plugin.problem], id
        if len(candidates) == 1 and candidates[0].problem:
            raise _not_found(f"The backend {prefix!r} can't be used: {candidates[0].problem}")

        plugin, entry = self._find(name, candidates)
        assert plugin.manifest
        given = {key: value for key, value in (options or {}).items() if value not in (None, "")}
        return Model(plugin, entry.id, plugin.manifest.parse_options({**entry.options, **given}))

    def _find(self, name: str, plugins: Sequence[Plugin]) -> tuple[Plugin, ModelEntry]:
        listed = [(plugin, entry) for plugin in plugins for entry in self.models(plugin)]
        for plugin, entry in listed:
            if name and name in (entry.id, entry.name):
                return plugin, entry
        # Unlike Path's, these don't raise on an overlong name or an unknown user.
        if name and os.path.exists(expanded := os.path.expanduser(name)):  # noqa: PTH110, PTH111
            path = Path(expanded).absolute()
            for plugin in plugins:
                if plugin.reads(path):
                    return plugin, ModelEntry(id=str(path))
            patterns = ", ".join(p for plugin in plugins if plugin.manifest for p in plugin.manifest.files)
            raise _not_found(f"No backend reads {name}. Models are recognised by: {patterns or 'name only'}.")
        for plugin in plugins:
            if plugin.manifest and plugin.manifest.hub and _HUB_NAME.fullmatch(name):
                return plugin, ModelEntry(id=name)
        hint = did_you_mean(name, (entry.id for _, entry in listed)) or "See `crossfade plugin list`."
        raise _not_found(f"There is no model or file named {name!r}. {hint}")


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name[:200].casefold(), by_folded, n=1, cutoff=cutoff)
    return f"Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def _not_found(message: str) -> UserError:
    return UserError(message, code="model_not_found", param="model")


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []


def _read_plugin(folder: Path) -> Plugin:
    try:
        manifest = read_manifest(folder)
    except UserError as error:
        return Plugin(folder.name, folder, None, str(error))
    missing = " ".join(f'"{text}"' for text in manifest.requires if not _is_satisfied(Requirement(text)))
    problem = f"It needs packages that are not installed. Run: pip install {missing}" if missing else None
    return Plugin(folder.name, folder, manifest, problem)


def _is_satisfied(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False
