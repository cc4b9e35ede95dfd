"""Which model is in use. Others stay loaded only for as long as a request holds them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crossfade.backends.catalog import Model
from crossfade.backends.worker import Worker


class Pool:
    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._workers: list[Worker] = []
        self._holds: Counter[Worker] = Counter()
        self._last_loaded: Model | None = None
        #: The worker of the model that was asked for last, whatever became of it.
        self.latest: Worker | None = None

    @property
    def current(self) -> Model | None:
        """What a request that names no model uses. After a failed load, the last model that worked."""
        if self.latest is None:
            return None
        failed = self.latest.state == "ended" and self.latest.supports is None
        return (self._last_loaded if failed else None) or self.latest.model

    def load(self, model: Model) -> Worker:
        if self.latest and self.latest.supports is not None:
            self._last_loaded = self.latest.model
        self._workers = [worker for worker in self._workers if not worker.is_gone]
        self.latest = next((w for w in self._workers if w.model == model and w.state != "ended"), None)
        self._unload_unused()
        if self.latest is None:
            self.latest = Worker(model, self._logs, after=[w for w in self._workers if w.state == "ended"])
            self._workers.append(self.latest)
        return self.latest

    @contextmanager
    def hold(self, model: Model) -> Iterator[Worker]:
        worker = self.load(model)
        self._holds[worker] += 1
        try:
            yield worker
        finally:
            self._holds -= Counter([worker])
            self._unload_unused()

    async def close(self) -> None:
        for worker in self._workers:
            worker.unload()
        for worker in self._workers:
            await worker.gone()

    def _unload_unused(self) -> None:
        for worker in self._workers:
            if worker is not self.latest and not self._holds[worker] and worker.state != "ended":
                worker.unload()
