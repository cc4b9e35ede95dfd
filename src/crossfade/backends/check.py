"""Runs the checks of `crossfade plugin check` in a worker of their own. They are in worker/check."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal

from crossfade.backends.worker import Worker, WorkerError
from crossfade.sdk import Request, UserError

MODULE = "crossfade.worker.check"
CHECKS = (
    "load",
    "streaming",
    "split characters",
    "stop",
    "cancel",
    "concurrent requests",
    "seeds",
    "cache reuse",
    "guidance",
)
#: Between bfloat16's or 4 bits' rounding and the effect of a wrong prompt. See worker/check/scores.py.
TOLERANCE = 0.5
#: Seconds without a token. A load may be silent for five times as long.
TIMEOUT = 120.0


@dataclass(frozen=True)
class Result:
    name: str
    #: "-" is for a check that could not be run.
    outcome: Literal["ok", "FAIL", "n/a", "-"]
    detail: str


async def run_checks(
    worker: Worker, names: Sequence[str] = CHECKS, *, tolerance: float = TOLERANCE, timeout: float = TIMEOUT
) -> AsyncIterator[Result]:
    """The worker must have been started with MODULE. It is ended afterwards."""
    try:
        for name in names:
            if worker.state == "ended" and name != names[0]:
                yield Result(name, "-", "Not run.")
                continue
            result = await _run(worker, name, tolerance, timeout)
            if result.outcome == "FAIL" and name == "load":
                worker.unload()
            yield result
    finally:
        worker.unload()
        await worker.gone()


async def _run(worker: Worker, name: str, tolerance: float, timeout: float) -> Result:
    while worker.state == "loading":
        if worker.silent_seconds > 5 * timeout:
            worker.unload()
            return Result(name, "FAIL", f"It hangs: load() told of no progress for {5 * timeout:g} seconds.")
        await asyncio.sleep(0.05)
    try:
        async with worker.exchange("check", Request(history=()), name=name, tolerance=tolerance) as exchange:
            exchange.patience = timeout
            verdict = await exchange.next()
    except (UserError, WorkerError) as error:
        what = (
            str(error).removeprefix(worker.model.id).removesuffix(" It is loaded again for the next message.")
        )
        if what == " stopped answering.":
            what = f" hangs: no token came for {timeout:g} seconds. The log shows where it was."
        return Result(name, "FAIL", f"It{what}" if isinstance(error, WorkerError) else str(error))
    return Result(name, verdict["outcome"], verdict["detail"])
