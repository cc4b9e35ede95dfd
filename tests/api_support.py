"""Helpers for the tests of the HTTP API."""

import importlib.util

import numpy as np
import openai
from support import PLUGINS

_spec = importlib.util.spec_from_file_location("scripted_plugin", PLUGINS / "scripted" / "plugin.py")
scripted = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(scripted)


def openai_client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits)


def dice_mix(*branches):
    """The log-probabilities of scripted:dice after each (text, weight), mixed."""
    encode = scripted.Bytes().encode
    return log_softmax(sum(weight * log_softmax(scripted.dice(encode(text))) for text, weight in branches))


def dice_greedy(count, *branches):
    reply = ""
    for _ in range(count):
        reply += chr(dice_mix(*((text + reply, weight) for text, weight in branches)).argmax())
    return reply
