"""A worker's life: import the plugin, load the model, then answer commands."""

import time

from crossfade.sdk import Engine, LogitsModel, TextGenerator, UserError
from crossfade.sdk._wire import ALWAYS_SUPPORTED, SAMPLING_SETTINGS, Line, parse_request
from crossfade.worker.batching import BatchEngine
from crossfade.worker.channel import Channel
from crossfade.worker.loading import load_plugin
from crossfade.worker.prompts import Prompter
from crossfade.worker.runner import Runner, describe_error
from crossfade.worker.template import read_override
from crossfade.worker.threads import ThreadEngine

#: An engine has its own queue. Past this many branches, requests wait in ours, where visitors take turns.
_ENGINE_ROWS = 128


def serve(channel: Channel) -> None:
    [load] = channel.receive(wait=True)
    try:
        runner, is_text = _load(load, channel)
    except Exception as error:
        channel.send("error", **describe_error(error))
        return
    told_at = 0.0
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
        # A long prefill sends nothing else. A text generator's steps prove nothing, as it runs beside them.
        if not (runner.idle or is_text) and time.monotonic() - told_at > 1:
            channel.send("alive")
            told_at = time.monotonic()


def _load(command: Line, channel: Channel) -> tuple[Runner, bool]:
    # Read before the model, so that a mistyped name costs no download.
    template = read_override(command["options"].get("chat_template"))
    model = load_plugin(command, channel)

    if isinstance(model, TextGenerator):
        if template:
            raise UserError("This backend builds its own prompts, so chat_template has no effect on it.")
        channel.send(
            "ready",
            context_length=None,
            capacity=model.concurrency,
            supports=[*ALWAYS_SUPPORTED, *command["supports"], *model.supports],
        )
        return Runner(ThreadEngine(model), None, channel.send), True

    engine = BatchEngine(model) if isinstance(model, LogitsModel) else model
    if not isinstance(engine, Engine):
        raise TypeError(
            f"load() must return a TextGenerator, a LogitsModel or an Engine, not {type(model).__name__}"
        )
    prompter = Prompter(engine.tokenizer, engine.context_length, template)
    runner = Runner(engine, prompter, channel.send)
    supports = ["guidance", *SAMPLING_SETTINGS, *runner.features]
    capacity = model.slots if isinstance(model, LogitsModel) else _ENGINE_ROWS
    channel.send("ready", context_length=engine.context_length, capacity=capacity, supports=supports)
    return runner, False
