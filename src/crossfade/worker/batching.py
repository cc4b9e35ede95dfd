"""The shared decode loop: runs a LogitsModel as an engine, with every branch of every job in one batch."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossfade.sdk import Engine, Job, LogitsModel, Row, Token, UserError
from crossfade.worker.scoring import ScoredPrompt, score_prompt
from crossfade.worker.slots import Slot, Slots


@dataclass(eq=False)
class _Branch:
    slot: Slot
    #: Tokens that the model has yet to see.
    unread: list[int]
    #: Kept from when `unread` ran out until the sibling branches have caught up.
    logits: NDArray[np.float32] | None = None


class BatchEngine(Engine):
    def __init__(self, model: LogitsModel) -> None:
        self.tokenizer = model.tokenizer
        self.context_length = model.context_length
        self._model = model
        self._slots = Slots(model)
        self._waiting: deque[Job] = deque()
        self._running: dict[Job, list[_Branch]] = {}
        #: Running jobs whose prompts are still being scored.
        self._scoring: dict[Job, Iterator[ScoredPrompt | None]] = {}
        self.scores_prompts = type(model).forward_all is not LogitsModel.forward_all

    def submit(self, job: Job) -> None:
        if len(job.prompts) > self._model.slots:
            raise UserError(
                f"This mix has {len(job.prompts)} branches, but the model runs only "
                f"{self._model.slots} at once. Mix fewer personas, or load it with more slots."
            )
        self._waiting.append(job)

    def cancel(self, job: Job) -> None:
        if job in self._waiting:
            self._waiting.remove(job)
        self._scoring.pop(job, None)
        for branch in self._running.pop(job, ()):
            self._slots.release(branch.slot)

    def step(self) -> Iterator[tuple[Job, Token | ScoredPrompt | Exception]]:  # type: ignore[override]
        self._admit()
        yield from self._score()
        self._forward(self._plan())
        for job, branches in self._running.items():
            if any(branch.unread for branch in branches):
                continue
            try:
                token = job.sampler.sample(np.array([branch.logits for branch in branches]))
            except UserError as error:
                yield job, error
                continue
            for branch in branches:
                branch.unread, branch.logits = [token.id], None
            yield job, token

    def _admit(self) -> None:
        """In order of arrival, and only when there is a slot for every branch."""
        while self._waiting and len(self._waiting[0].prompts) <= self._slots.free:
            job = self._waiting.popleft()
            if job.request.prompt_logprobs is None:
                slots = self._slots.acquire(job.prompts)
            else:
                # A cache holds no scores, so these start empty.
                slots = self._slots.acquire([prompt[:1] for prompt in job.prompts])
                self._scoring[job] = score_prompt(self._model, job, slots)
            self._running[job] = [
                _Branch(slot, list(prompt[len(slot.tokens) :]))
                for slot, prompt in zip(slots, job.prompts, strict=True)
            ]

    def _score(self) -> Iterator[tuple[Job, ScoredPrompt | Exception]]:
        """One more piece of the oldest such prompt, so that running replies wait for little."""
        for job, pieces in list(self._scoring.items())[:1]:
            try:
                scored = next(pieces)
            except Exception as error:
                for branch in self._running[job]:
                    branch.slot.tokens.clear()
                yield job, error
                return
            if scored is not None:
                del self._scoring[job]
                for branch in self._running[job]:
                    del branch.unread[:-1]
                yield job, scored

    def _plan(self) -> list[tuple[_Branch, int]]:
        """How many tokens each branch reads now. Prefills share a budget, the shortest first."""
        ready = (branches for job, branches in self._running.items() if job not in self._scoring)
        behind = (branch for branches in ready for branch in branches if branch.unread)
        budget = self._model.prefill_tokens
        plan = []
        for branch in sorted(behind, key=lambda branch: len(branch.unread)):
            if len(branch.unread) == 1:
                plan.append((branch, 1))
            elif count := min(len(branch.unread), budget):
                plan.append((branch, count))
                budget -= count
        return plan

    def _forward(self, plan: list[tuple[_Branch, int]]) -> None:
        if not plan:
            return
        rows = [Row(b.slot.index, len(b.slot.tokens), b.unread[:count]) for b, count in plan]
        try:
            logits = np.asarray(self._model.forward(rows), dtype=np.float32)
            if logits.ndim != 2 or len(logits) != len(rows):
                raise ValueError(f"forward() must return {len(rows)} rows of logits, not {logits.shape}")
        except Exception:
            # Nothing is known about what the failed call left in these slots.
            for branch, _ in plan:
                branch.slot.tokens.clear()
            raise
        for (branch, count), row, scores in zip(plan, rows, logits, strict=True):
            branch.slot.tokens += row.tokens
            del branch.unread[:count]
            # A copy, since an engine may hand out its own buffer and reuse it.
            branch.logits = None if branch.unread else scores.copy()
