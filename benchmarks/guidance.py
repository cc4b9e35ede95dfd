"""Guided decoding against transformers' own, on the same model, dtype and threads.

    .venv/bin/python benchmarks/guidance.py

The sides take turns. Ours is timed from outside its worker. Each time includes the prefill, and each round
has new prompts, so that only the chat template's first tokens are cached. In float32 the run fails if the
two sides' tokens differ.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from crossfade.chat.orders import Order, Voice
from crossfade.chat.service import Service
from crossfade.chat.visitors import OWNER
from crossfade.sdk import Message

QUESTION = "How do I make a good cup of tea?"
PERSONAS = ("You are a pirate. Talk like a pirate in every sentence.", "You are a helpful assistant.")
SCALES = {"guided": 2.0, "unguided": 1.0}


class Peer:
    def __init__(self, name: str, dtype: str) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self._network: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)

    def generate(self, systems: Sequence[str], scale: float, count: int) -> list[int]:
        positive, negative = map(self._prompt, systems)
        guidance = {"guidance_scale": scale, "negative_prompt_ids": negative} if scale != 1 else {}
        output = self._network.generate(
            positive,
            attention_mask=torch.ones_like(positive),
            do_sample=False,
            max_new_tokens=count,
            eos_token_id=None,
            **guidance,
        )
        return list(output[0, positive.shape[1] :].tolist())

    def _prompt(self, system: str) -> Any:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": QUESTION}]
        encoded = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        return encoded["input_ids"]


async def ours(service: Service, systems: Sequence[str], scale: float, count: int) -> list[int]:
    voices = [Voice("", systems[0], scale), Voice("", systems[1], 1 - scale)]
    order = Order(voices, {"temperature": 0, "guard": 0, "ignore_eos": True, "max_tokens": count})
    model = service.models.choose(OWNER, None)
    async with service.models.generate(model, [Message("user", QUESTION)], order) as generation:
        async for _ in generation:
            pass
    return generation.token_ids


async def measure(args: argparse.Namespace, service: Service) -> dict[str, list[float]]:
    model = service.models.resolve(OWNER, f"hf:{args.model}", {"dtype": args.dtype, "device": "cpu"})
    await service.models.load(OWNER, model).ready()
    peer = Peer(args.model, args.dtype)
    await ours(service, PERSONAS, 2, 4)
    peer.generate(PERSONAS, 2, 4)

    rates: dict[str, list[float]] = {}
    for number in range(args.rounds):
        for kind, scale in SCALES.items():
            systems = [f"{number}{kind[0]}{side}. {text}" for side, text in zip("ab", PERSONAS, strict=True)]
            start = time.perf_counter()
            mine = await ours(service, systems, scale, args.tokens)
            middle = time.perf_counter()
            theirs = peer.generate(systems, scale, args.tokens)
            end = time.perf_counter()
            if args.dtype == "float32" and mine != theirs:
                raise SystemExit(f"The {kind} replies differ:\n{mine}\n{theirs}")
            rates.setdefault(f"crossfade {kind}", []).append(len(mine) / (middle - start))
            rates.setdefault(f"transformers {kind}", []).append(len(theirs) / (end - middle))
    return rates


def show(label: str, values: Sequence[float], unit: str) -> None:
    print(f"{label:44} {statistics.median(values):6.2f}{unit}  ({min(values):.2f} to {max(values):.2f})")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        async with Service(Path(home)) as service:
            rates = await measure(args, service)

    print(f"{args.model}, {args.dtype}, {torch.get_num_threads()} threads, {args.tokens} tokens")
    print(f"Medians of {args.rounds} rounds, with their range:")
    for label, values in rates.items():
        show(label, values, " tokens/s")
    for top, bottom in (
        ("crossfade guided", "transformers guided"),
        ("crossfade unguided", "transformers unguided"),
        ("crossfade guided", "crossfade unguided"),
    ):
        show(f"{top} / {bottom}", [a / b for a, b in zip(rates[top], rates[bottom], strict=True)], "x")


if __name__ == "__main__":
    asyncio.run(main())
