"""The shared decode loop: runs a LogitsModel as an engine, with every branch of every job in one batch."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crossfade.sdk import Engine, Job, LogitsModel, Row, Token, UserError
from crossfade.worker.logits import own_rows
from crossfade.worker.scoring import MOST_AT_ONCE, ScoredPrompt, score_all, score_prompt
from crossfade.worker.shared_job import SharedSampler
from crossfade.worker.slots import Slot, Slots, common_length

# Fewer tokens than this cost less to read again than to wait for.
_WORTH_WAITING = 16
# How many of a stored reply's tokens are read in a step while other replies run.
_SMALL_PIECE = 8


@dataclass(eq=False)
class _Branch:
    slot: Slot
    #: Tokens that the model has yet to see.
    unread: list[int]
    #: Kept from when `unread` ran out until the sibling branches have caught up.
    logits: Any = None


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

    @property
    def copies(self) -> bool:
        return self._slots.copies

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
        # A reply has a token as soon as it is sampled, so its first waits until its prompt's scores are out.
        jobs = [job for job in self._running if job not in self._scoring]
        yield from self._score()
        for job in [job for job in jobs if self._can_leap(job)][:1]:
            jobs.remove(job)
            yield from self._leap(job)
        self._forward(self._plan([branch for job in jobs for branch in self._readers(job)]))
        for job in jobs:
            if not any(branch.unread for branch in self._running[job]):
                yield job, self._sample(job, [branch.logits for branch in self._running[job]])

    def _sample(self, job: Job, logits: Any) -> Token | UserError:
        try:
            token = job.sampler.sample(logits)
        except UserError as error:
            return error
        for branch in self._running[job]:
            branch.unread, branch.logits = [token.id], None
        return token

    def _admit(self) -> None:
        """In order of arrival, and only when there is a slot for every branch."""
        free = self._slots.free
        for job in list(self._waiting):
            if (free := free - len(job.prompts)) < 0:
                return
            if job.request.prompt_logprobs is not None:
                # A cache holds no scores, so these start empty.
                slots = self._slots.acquire([prompt[:1] for prompt in job.prompts])
                self._scoring[job] = score_prompt(self._model, job, slots)
            elif self._is_being_read(job):
                continue
            else:
                slots = self._slots.acquire(job.prompts, visiting=bool(_foreseen(job, 1)))
            self._waiting.remove(job)
            self._running[job] = [
                _Branch(slot, list(prompt[len(slot.tokens) :]))
                for slot, prompt in zip(slots, job.prompts, strict=True)
            ]

    def _is_being_read(self, job: Job) -> bool:
        """Whether another job is prefilling what this one could then copy, as with several choices."""
        return self.copies and any(
            common_length(b.slot.tokens + b.unread, prompt) > len(b.slot.tokens) + _WORTH_WAITING
            for other, branches in self._running.items()
            for b in branches
            if len(b.unread) > _WORTH_WAITING and other not in self._scoring
            for prompt in job.prompts
        )

    def _can_leap(self, job: Job) -> bool:
        prefilled = all(len(branch.unread) == 1 for branch in self._running[job])
        return self.scores_prompts and prefilled and len(_foreseen(job, 2)) == 2

    def _leap(self, job: Job) -> Iterator[tuple[Job, Token | Exception]]:
        """Scores several tokens that are known already, with one pass for each branch."""
        branches = self._running[job]
        size = max(2, min(self._model.prefill_tokens, MOST_AT_ONCE) // len(branches))
        tokens = _foreseen(job, size if len(self._running) == 1 else min(size, _SMALL_PIECE))
        try:
            scores = [score_all(self._model, b.slot, [*b.unread, *tokens[:-1]]) for b in branches]
        except Exception as error:
            for branch in branches:
                branch.slot.tokens.clear()
            yield job, error
            return
        for logits in zip(*scores, strict=True):
            yield job, (output := self._sample(job, logits))
            if isinstance(output, Exception):
                return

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

    def _readers(self, job: Job) -> list[_Branch]:
        """The branches that have tokens to read. What they share, one reads and the others copy."""
        first, *others = sorted(self._running[job], key=lambda branch: -len(branch.slot.tokens))
        readers = [first]
        for branch in others:
            held, shared = len(branch.slot.tokens), 0
            if self.copies and len(branch.unread) > _WORTH_WAITING:
                shared = common_length(
                    first.slot.tokens + first.unread, branch.slot.tokens + branch.unread[:-1]
                )
            if shared > held + _WORTH_WAITING:
                if len(first.slot.tokens) < shared:
                    continue
                if self._slots.copy(first.slot, branch.slot, shared):
                    del branch.unread[: shared - held]
            readers.append(branch)
        return [branch for branch in self._running[job] if branch.unread and branch in readers]

    def _plan(self, behind: list[_Branch]) -> list[tuple[_Branch, int]]:
        """How many tokens each branch reads now. Prefills share a budget, the shortest first."""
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
            logits = own_rows(self._model.forward(rows), len(rows), "forward")
        except Exception:
            # Nothing is known about what the failed call left in these slots.
            for branch, _ in plan:
                branch.slot.tokens.clear()
            raise
        for (branch, count), row, scores in zip(plan, rows, logits, strict=True):
            branch.slot.tokens += row.tokens
            del branch.unread[:count]
            branch.logits = None if branch.unread else scores


def _foreseen(job: Job, most: int) -> list[int]:
    return job.sampler.foreseen(most) if isinstance(job.sampler, SharedSampler) else []
