import itertools
import time
from collections.abc import Iterator

from crossfade.sdk import ModelSpec, Request, TextGenerator


class Clock(TextGenerator):
    concurrency = 128

    def generate(self, request: Request) -> Iterator[str]:
        for index in itertools.count():
            # All at the same moment, as the tokens of one batch are.
            time.sleep(0.05 - time.monotonic() % 0.05)
            yield f"{request.messages[-1].content} {index} {time.monotonic()}"


def load(model: ModelSpec) -> Clock:
    return Clock()
