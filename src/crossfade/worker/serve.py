"""A worker's life: import the plugin, load the model, then answer commands."""

import faulthandler
import importlib.machinery
import importlib.util
import sys
from pathlib import Path

from crossfade.sdk import Engine, LogitsModel, ModelSpec, TextGenerator, UserError
from crossfade.sdk._wire import ALWAYS_SUPPORTED, SAMPLING_SETTINGS, Line, parse_request
from crossfade.sdk.spec import Host
from crossfade.worker.batching import BatchEngine
from crossfade.worker.channel import Channel
from crossfade.worker.prompts import Prompter
from crossfade.worker.runner import Runner, describe_error
from crossfade.worker.template import read_override
from crossfade.worker.threads import ThreadEngine


def serve(channel: Channel) -> None:
    faulthandler.enable()
    [load] = channel.receive(wait=True)
    try:
        runner = _load(load, channel)
    except Exception as error:
        channel.send("error", **describe_error(error))
        return
    while True:
        for command in channel.receive(wait=runner.idle):
            match command["op"]:
                case "generate":
                    runner.start(command["id"], parse_request(command["request"]))
                case "preview":
                    runner.preview(command["id"], parse_request(command["request"]))
                case "count":
                    runner.count(command["id"], parse_request(command["request"]))
                case "cancel":
                    runner.cancel(command["id"])
        runner.step()


def _load(command: Line, channel: Channel) -> Runner:
    host = Host()
    host.send = channel.send
    options = command["options"]
    # Read before the model, so that a mistyped name costs no download.
    template = read_override(options.pop("chat_template", None))
    spec = ModelSpec(id=command["model"], options=options, _host=host)
    model = _call_plugin(Path(command["folder"]), spec)

    if isinstance(model, TextGenerator):
        if template:
            raise UserError("This backend builds its own prompts, so chat_template has no effect on it.")
        channel.send("ready", context_length=None, supports=[*ALWAYS_SUPPORTED, *command["supports"]])
        return Runner(ThreadEngine(model), None, channel.send)

    engine = BatchEngine(model) if isinstance(model, LogitsModel) else model
    if not isinstance(engine, Engine):
        raise TypeError(
            f"load() must return a TextGenerator, a LogitsModel or an Engine, not {type(model).__name__}"
        )
    prompter = Prompter(engine.tokenizer, engine.context_length, template)
    channel.send("ready", context_length=engine.context_length, supports=["guidance", *SAMPLING_SETTINGS])
    return Runner(engine, prompter, channel.send)


def _call_plugin(folder: Path, model: ModelSpec) -> object:
    # As a package, for its relative imports. Under its own name, a folder would shadow the engine it wraps.
    package = importlib.machinery.ModuleSpec("crossfade_plugin", None, is_package=True)
    package.submodule_search_locations = [str(folder)]
    sys.modules[package.name] = importlib.util.module_from_spec(package)
    plugin = importlib.import_module(f"{package.name}.plugin")
    if not hasattr(plugin, "load"):
        raise TypeError("plugin.py must define load(model)")
    return plugin.load(model)
