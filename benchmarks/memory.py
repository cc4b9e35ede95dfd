"""Resident memory: the worker against its weights, and any growth over 1,000 replies.

Both parts go through the HTTP API, in float32. The second uses a smaller model, so that it ends sooner.
"""

import argparse
import asyncio
import math
import tempfile
from pathlib import Path

import httpx
from harness import MODEL, SMALL_MODEL, show
from harness.serving import resident, serving
from huggingface_hub import hf_hub_download
from safetensors import safe_open

AT_ONCE, READINGS = 20, 10


def megabytes_of_weights(model: str) -> float:
    path = Path(model, "model.safetensors")
    with safe_open(path if path.exists() else hf_hub_download(model, path.name), "numpy") as file:
        names = file.keys()
        return 4e-6 * sum(int(math.prod(file.get_slice(name).get_shape())) for name in names)


async def ask(url: str, numbers: range, tokens: int) -> None:
    """Each has a question of its own. Some are guided, and some streamed."""
    unasked = iter(numbers)

    async def visit(client: httpx.AsyncClient) -> None:
        for number in unasked:
            body = {
                "messages": [{"role": "user", "content": str(number)}],
                "persona": "Pirate",
                "negative_persona": "Assistant",
                "guidance_scale": 1 if number % 2 else 2,
                "stream": number % 3 == 0,
                "max_tokens": tokens,
                "ignore_eos": True,
            }
            answer = (await client.post("/v1/chat/completions", json=body)).raise_for_status()
            if '"length"' not in answer.text:
                raise SystemExit(f"A reply did not reach its end: {answer.text}")

    async with httpx.AsyncClient(base_url=url, timeout=None) as client:
        await asyncio.gather(*(visit(client) for _ in range(AT_ONCE)))


def against_the_weights(home: str, model: str) -> None:
    for _ in range(2):  # The first start may convert the weights.
        with serving(home, "--model", model, "--dtype", "float32") as (url, pid):
            httpx.get(url, timeout=None).raise_for_status()
            asyncio.run(ask(url, range(4), 16))
            server, worker = resident(pid)
    weights = megabytes_of_weights(model)
    print(f"{model}, after the page and four replies")
    parts = {"server": server, "worker": worker, "the weights": weights}
    for name, size in parts.items():
        show(name, [size], "MB", digits=0)
    show("worker over the weights", [worker / weights], at_most=1.25)


def growth(home: str, model: str, replies: int) -> None:
    readings, each = [], replies // READINGS
    with serving(home, "--model", model, "--dtype", "float32") as (url, pid):
        for part in range(READINGS):
            asyncio.run(ask(url, range(part * each, (part + 1) * each), 2))
            readings.append(resident(pid))
    print(f"{model}, {each * READINGS:,} replies of 2 tokens, {AT_ONCE} at a time")
    for name, sizes in zip(("server", "worker"), zip(*readings, strict=True), strict=True):
        print(f"{name}, in MB after each {each}:", *(f"{size:,.0f}" for size in sizes))
        # By the second reading every slot of the cache is in use.
        show(
            f"{name}, at the end over after {2 * each} replies",
            [sizes[-1] / sizes[1]],
            at_most=1.02,
            digits=3,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--small-model", default=SMALL_MODEL)
    parser.add_argument("--replies", type=int, default=1000)
    args = parser.parse_args()
    if args.replies < READINGS:
        parser.error(f"--replies must be {READINGS} or more")
    with tempfile.TemporaryDirectory() as home:
        against_the_weights(home, args.model)
        growth(home, args.small_model, args.replies)


if __name__ == "__main__":
    main()
