"""llama.cpp by itself, run in its own environment: python llamacpp_peer.py MODEL THREADS [SCORES]

Each line that it reads has prompts, as tokens, and a count. It reads each prompt from its start, goes on
greedily from the last, and answers with the time of each token. Given the path SCORES, it saves the logits
at every position of the prompts there instead.
"""

import json
import sys
import time

import numpy as np
from llama_cpp import Llama


def main(path: str, threads: str, scores: str = "") -> None:
    settings = {"n_threads": int(threads), "n_threads_batch": int(threads), "flash_attn": True}
    model = Llama(path, n_ctx=4096, logits_all=bool(scores), verbose=False, **settings)
    for prompts, count in map(json.loads, sys.stdin):
        start, times, logits = time.perf_counter(), [], []
        for prompt in prompts:
            model.reset()
            model.eval(prompt)
            logits += [model.scores[: len(prompt)].copy()] if scores else []
        for number in range(count):
            token = model.sample(temp=0)
            times.append(time.perf_counter() - start)
            if number + 1 < count:
                model.eval([token])
        if scores:
            np.savez(scores, *logits)
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
