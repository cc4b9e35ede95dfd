"""The server's handle on one model in one worker process."""

import asyncio
import itertools
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from crossfade.backends.catalog import Model
from crossfade.backends.process import Process
from crossfade.sdk import Request, UserError
from crossfade.sdk._wire import Line

#: A worker that says nothing for this long after a Stop is taken to hang.
HANG_SECONDS = 60.0


class WorkerError(Exception):
    """A plugin raised, crashed or hung. Its traceback and output are in `log`."""

    def __init__(self, message: str, log: Path) -> None:
        super().__init__(message)
        self.log = log


class Exchange:
    """The events of one request, up to and including `done`. An error is raised after its text."""

    def __init__(self) -> None:
        self.events: asyncio.Queue[Line | Exception] = asyncio.Queue()
        self.cancelled_at: float | None = None

    async def next(self) -> Line:
        event = await self.events.get()
        if isinstance(event, Exception):
            raise event
        return event


class Worker:
    def __init__(self, model: Model, logs: Path, after: Sequence["Worker"] = ()) -> None:
        """Starts loading once the workers in `after` have given their memory back."""
        self.model = model
        self.state: Literal["loading", "ready", "ended"] = "loading"
        self.progress: tuple[str, float | None] = ("Starting", None)
        self.context_length: int | None = None
        #: Known once it has loaded.
        self.supports: frozenset[str] | None = None
        #: Why it ended.
        self.error: Exception | None = None
        self._log = logs / (re.sub(r"[^\w.-]+", "-", model.id)[-120:] + ".log")
        self._process: Process | None = None
        self._exchanges: dict[int, Exchange] = {}
        self._ids = itertools.count()
        self._heard_at = 0.0
        self._settled = asyncio.Event()
        self._life = asyncio.create_task(self._live(after))

    async def ready(self) -> frozenset[str]:
        """Waits for the load, and gives the settings that the model honours."""
        await self._settled.wait()
        if self.error:
            raise self.error
        assert self.supports is not None
        return self.supports

    @asynccontextmanager
    async def exchange(self, op: str, request: Request) -> AsyncIterator[Exchange]:
        """Leaving the block early cancels the request."""
        await self.ready()
        assert self._process
        id, exchange = next(self._ids), Exchange()
        self._exchanges[id] = exchange
        self._process.send(op, id=id, request=asdict(request))
        try:
            yield exchange
        finally:
            if id in self._exchanges:
                exchange.cancelled_at = time.monotonic()
                self._process.send("cancel", id=id)

    def unload(self) -> None:
        self._end(self._fault("was unloaded."))
        if self._process and not self._life.done():
            self._process.kill()

    async def gone(self) -> None:
        await asyncio.shield(self._life)

    @property
    def is_gone(self) -> bool:
        return self._life.done()

    async def _live(self, after: Sequence["Worker"]) -> None:
        for predecessor in after:
            await predecessor.gone()
        try:
            process = self._process = await Process.start(self._log)
        except OSError as error:
            self._end(self._fault(f"could not start its worker: {error}."))
            return
        watchdog = asyncio.create_task(self._watch(process))
        try:
            if self.state == "loading":
                plugin, name, options = self.model.plugin, self.model.name, self.model.options
                supports = plugin.manifest.supports if plugin.manifest else ()
                process.send(
                    "load", folder=str(plugin.folder), model=name, options=options, supports=supports
                )
                async for event in process.lines():
                    self._dispatch(event)
        finally:
            watchdog.cancel()
            ending = await process.wait(grace=0 if self.error else 1)
            self._end(self._fault(f"crashed ({ending}). It is loaded again for the next message."))

    async def _watch(self, process: Process) -> None:
        while not (process.exited or self.error):
            await asyncio.sleep(0.25)
            stops = [e.cancelled_at for e in self._exchanges.values() if e.cancelled_at is not None]
            if stops and time.monotonic() - max(min(stops), self._heard_at) > HANG_SECONDS:
                self._end(self._fault("stopped answering. It is loaded again for the next message."))
        # Also after an exit, since a child that it forked may be holding the pipe open.
        process.kill()

    def _dispatch(self, event: Line) -> None:
        self._heard_at = time.monotonic()
        kind = event["event"]
        if self.state == "ended":
            return
        if kind == "progress":
            self.progress = (event["message"], event["fraction"])
        elif kind == "ready":
            self.context_length, self.supports = event["context_length"], frozenset(event["supports"])
            self.state = "ready"
            self._settled.set()
        elif "id" not in event:
            self._end(self._reported(event, "failed to load"))
        elif exchange := self._exchanges.get(event["id"]):
            exchange.events.put_nowait({**event, "at": time.perf_counter()})
            if kind == "error":
                exchange.events.put_nowait(self._reported(event, "failed"))
            if kind in ("done", "error"):
                del self._exchanges[event["id"]]

    def _end(self, error: Exception) -> None:
        if self.state != "ended":
            self.state, self.error = "ended", error
            self._settled.set()
            while self._exchanges:
                self._exchanges.popitem()[1].events.put_nowait(error)

    def _reported(self, event: Line, verb: str) -> Exception:
        if event["code"]:
            return UserError(event["message"], code=event["code"], param=event["param"])
        return self._fault(f"{verb}: {event['message']}")

    def _fault(self, what: str) -> WorkerError:
        return WorkerError(f"{self.model.id} {what}", self._log)
