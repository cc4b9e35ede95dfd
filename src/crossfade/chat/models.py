"""Choosing, loading and generating with models, within a visitor's rights."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from crossfade.backends.catalog import Catalog, Model, Plugin, did_you_mean
from crossfade.backends.hardware import Hardware
from crossfade.backends.manifest import ModelEntry
from crossfade.backends.pool import Pool
from crossfade.backends.worker import Worker, WorkerError
from crossfade.chat.generation import Generation
from crossfade.chat.orders import Order
from crossfade.chat.visitors import Visitor
from crossfade.sdk import Message, Request, UserError


@dataclass(frozen=True)
class ModelStatus:
    """How the model that was asked for last is doing."""

    state: Literal["none", "loading", "ready", "failed"]
    model: str | None = None
    #: What the load is doing, or why it failed.
    message: str = ""
    fraction: float | None = None
    context_length: int | None = None
    supports: frozenset[str] | None = None


class Models:
    def __init__(self, catalog: Catalog, logs: Path) -> None:
        self._catalog = catalog
        self._pool = Pool(logs)

    def backends(self, visitor: Visitor) -> list[tuple[Plugin, list[ModelEntry]]]:
        visitor.require_owner("list backends")
        return [(plugin, self._catalog.models(plugin)) for plugin in self._catalog.plugins().values()]

    def listed(self, visitor: Visitor) -> list[str]:
        """The IDs that the visitor may name, the current model first."""
        current = [self._pool.current.id] if self._pool.current else []
        return list(dict.fromkeys([*current, *self._catalog.listed()])) if visitor.is_owner else current

    @property
    def current(self) -> Model | None:
        return self._pool.current

    @property
    def latest(self) -> Model | None:
        """The model that was asked for last. Unlike `current`, it may have failed to load."""
        return self._pool.latest.model if self._pool.latest else None

    def resolve(self, visitor: Visitor, id: str | None, options: Mapping[str, object] | None = None) -> Model:
        """Any model, by name or path. None is the default for this hardware."""
        visitor.require_owner("load a model")
        return self._catalog.resolve(self._catalog.default(Hardware.detect()) if id is None else id, options)

    def choose(self, visitor: Visitor, id: str | None) -> Model:
        """The current model, or a listed one: a request alone never starts the download of just anything."""
        current = self._pool.current
        if current and (not id or id in (current.id, current.name)):
            return current
        listed = self.listed(visitor)
        if id and not any(id in (full, full.partition(":")[2]) for full in listed):
            hint = did_you_mean(id, listed) or "GET /v1/models lists those that are."
            raise UserError(
                f"The model {id!r} is not on offer. {hint}", code="model_not_found", param="model"
            )
        return self.resolve(visitor, id or None)

    def load(self, visitor: Visitor, model: Model) -> Worker:
        """Starts the load; `status` follows it."""
        visitor.require_owner("load a model")
        return self._pool.load(model)

    def status(self, visitor: Visitor) -> ModelStatus:
        worker = self._pool.latest
        if worker is None:
            return ModelStatus("none")
        model = worker.model.id
        if worker.error:
            return ModelStatus("failed", model, explain(worker.error, visitor, loading=True))
        if worker.state == "loading":
            return ModelStatus("loading", model, *worker.progress)
        return ModelStatus("ready", model, context_length=worker.context_length, supports=worker.supports)

    @asynccontextmanager
    async def generate(
        self, model: Model, history: Sequence[Message], order: Order, choice: int = 0
    ) -> AsyncIterator[Generation]:
        """Entered once the model is loaded and has accepted the prompt. Leaving cancels what is left."""
        for last_try in (False, True):
            with self._pool.hold(model) as worker:
                was_ready = worker.state == "ready"
                recipe, notices = order.recipe(model.id, await worker.ready())
                async with worker.exchange("generate", recipe.request(history, choice)) as exchange:
                    generation = Generation(exchange, recipe, notices)
                    try:
                        await generation.started()
                    except WorkerError:
                        # It may have died just before this request came, which is then not to blame.
                        if was_ready and worker.state == "ended" and not last_try:
                            continue
                        raise
                    yield generation
                    return

    async def preview(self, history: Sequence[Message], order: Order) -> list[str]:
        """Each voice's prompt as the model gets it. Empty if no loaded model builds its prompts here."""
        return list((await self._ask("preview", order.recipe("")[0].request(history))).get("prompts", ()))

    async def count_tokens(self, text: str) -> int | None:
        """By the current model's tokenizer. None while it loads, or if it has none."""
        return (await self._ask("count", Request(history=(Message("user", text),)))).get("tokens")

    async def _ask(self, op: str, request: Request) -> dict[str, Any]:
        worker = self._pool.latest
        if worker is None or worker.state != "ready":
            return {}
        async with worker.exchange(op, request) as exchange:
            while (event := await exchange.next())["event"] != "done":
                pass
        return event

    async def close(self) -> None:
        await self._pool.close()


def explain(error: Exception, visitor: Visitor, *, loading: bool = False) -> str:
    """A plugin's own words, and any about a load, may hold paths, which are for the owner alone."""
    if isinstance(error, UserError) and (visitor.is_owner or not loading):
        return str(error)
    if not visitor.is_owner:
        return "The model is not working. The owner of this app can see why."
    return f"{error} (Log: {error.log})" if isinstance(error, WorkerError) else str(error)
