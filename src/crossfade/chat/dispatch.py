"""Takes a request to a worker: within a guest's limits, and in its turn."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from crossfade.backends.catalog import Model
from crossfade.backends.pool import Pool
from crossfade.backends.worker import Worker, WorkerError
from crossfade.chat.generation import Generation
from crossfade.chat.orders import Order
from crossfade.chat.queue import Queue, Ticket
from crossfade.chat.sharing.offers import Offer
from crossfade.chat.sharing.state import Sharing
from crossfade.chat.visitors import OWNER, Visitor
from crossfade.sdk import Message, UserError

NOT_WORKING = "The model is not working. The owner of this app can see why."


class Dispatcher:
    def __init__(self, pool: Pool, sharing: Callable[[], Sharing], loading: Callable[[Model], None]) -> None:
        """`loading` is told when one of the owner's requests has to wait for its model."""
        self._pool, self._sharing, self._loading = pool, sharing, loading
        self.queue = Queue()

    @asynccontextmanager
    async def generate(
        self,
        model: Model,
        history: Sequence[Message],
        order: Order,
        choice: int = 0,
        *,
        moved: Callable[[int], None] = lambda _: None,
    ) -> AsyncIterator[Generation]:
        """Entered once the model has accepted the prompt. Leaving cancels what is left.

        `moved` is told the request's place while it is in the queue.
        """
        limited: list[str] = []
        if isinstance(model, Offer):
            order, limited = self._sharing().settings.limits.hold(order)
            self._sharing().guests.spend_request(model.guest)
        for last_try in (False, True):
            async with AsyncExitStack() as stack:
                worker = stack.enter_context(self._pool.hold(self._real(model)))
                was_ready = worker.state == "ready"
                if not (was_ready or isinstance(model, Offer)):
                    self._loading(model)
                try:
                    recipe, notices = order.recipe(model.id, await worker.ready())
                    # A backend that only yields text takes a whole reply at a time.
                    rows = sum(bool(voice.weight) for voice in recipe.voices) if worker.context_length else 1
                    ticket = self._ticket(model, worker, rows, moved)
                    await stack.enter_async_context(self.queue.turn(ticket))
                    exchange = await stack.enter_async_context(
                        worker.exchange("generate", recipe.request(history, choice))
                    )
                    # Not when it has been read: a client may read slowly, or its next reply may be waiting.
                    exchange.ended = partial(self.queue.leave, ticket)
                    generation = Generation(exchange, recipe, [*notices, *limited])
                    await generation.started()
                except (UserError, WorkerError) as error:
                    # It may have crashed just before this request's turn, which is then not to blame.
                    crashed = worker.state == "ended" and self._pool.worker_of(worker.model.id) is worker
                    if was_ready and crashed and not last_try:
                        continue
                    if isinstance(model, Offer) and (worker.error or isinstance(error, WorkerError)):
                        raise WorkerError(NOT_WORKING, worker.log) from None
                    raise
                if isinstance(model, Offer):
                    exchange.mask = WorkerError(NOT_WORKING, worker.log)
                yield generation
                return

    def _real(self, model: Model) -> Model:
        if not isinstance(model, Offer):
            return model
        if worker := self._pool.worker_of(model.real.id):
            return worker.model
        raise UserError(
            f"The model {model.id!r} is no longer on offer.", code="model_not_found", param="model"
        )

    def _ticket(self, model: Model, worker: Worker, rows: int, moved: Callable[[int], None]) -> Ticket:
        if not isinstance(model, Offer):
            return Ticket(OWNER, worker, rows, moved=moved)
        limits = self._sharing().settings.limits
        return Ticket(model.guest, worker, rows, limits.replies_at_once, limits.total_waiting, moved)


def explain(error: Exception, visitor: Visitor, *, loading: bool = False) -> str:
    """A plugin's own words, and any about a load, may hold paths, which are for the owner alone."""
    if isinstance(error, UserError) and (visitor.is_owner or not loading):
        return str(error)
    if not visitor.is_owner:
        return NOT_WORKING
    return f"{error} (Log: {error.log})" if isinstance(error, WorkerError) else str(error)
