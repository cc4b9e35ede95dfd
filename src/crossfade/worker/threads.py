"""Runs a TextGenerator as an engine, so that a generator that blocks never blocks Stop."""

import queue
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from crossfade.sdk import Job, TextGenerator
from crossfade.sdk import _checks as check

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Ended:
    reason: str


Output = str | Ended | Exception


class ThreadEngine:
    def __init__(self, generator: TextGenerator) -> None:
        self._generator = generator
        self._threads = ThreadPoolExecutor(generator.concurrency)
        # Bounded, so that a fast generator does not run far past its token limit.
        self._outputs: queue.Queue[tuple[Job, Output]] = queue.Queue(generator.concurrency)
        self._cancelled: dict[Job, threading.Event] = {}

    def submit(self, job: Job) -> None:
        self._cancelled[job] = threading.Event()
        self._threads.submit(self._run, job, self._cancelled[job])

    def step(self) -> Iterator[tuple[Job, Output]]:
        with suppress(queue.Empty):
            yield self._outputs.get(timeout=_POLL_SECONDS)

    def cancel(self, job: Job) -> None:
        self._cancelled.pop(job).set()

    def _run(self, job: Job, cancelled: threading.Event) -> None:
        def hand_over(output: Output) -> None:
            while not cancelled.is_set():
                with suppress(queue.Full):
                    self._outputs.put((job, output), timeout=_POLL_SECONDS)
                    return

        if cancelled.is_set():
            return
        try:
            pieces = iter(self._generator.generate(job.request))
            try:
                while not cancelled.is_set():
                    if piece := check.text("What generate() yields", next(pieces)):
                        hand_over(piece)
            finally:
                if close := getattr(pieces, "close", None):
                    close()
        except StopIteration as end:
            hand_over(Ended("length" if end.value == "length" else "stop"))
        except Exception as error:
            hand_over(error)
        except SystemExit as exit:
            hand_over(RuntimeError(f"the plugin called sys.exit({exit.code!r})"))
