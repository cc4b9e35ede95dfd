"""Time and peak memory of `crossfade import` on a generated ChatGPT export, at a quarter size and in full.

.venv/bin/python benchmarks/importing.py [--megabytes 200] [--zip]

It fails if the full import shows no progress, takes 1.5 times as long for each megabyte, or uses 500 MB.
"""

import argparse
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
import zipfile
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import psutil


class Export:
    """Chats of 2 to 60 messages with regenerated replies, in words with a natural spread of frequencies."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        words = ["".join(self._random.choices("etaoinshrdlucmfw", k=2 + n % 8)) for n in range(50_000)]
        words[300:303] = "café", "绿茶很好喝", "🦊"
        weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
        self._prose = " ".join(self._random.choices(words, cum_weights=weights, k=1_000_000))

    def write(self, path: Path, size: float) -> int:
        """Gives the number of messages."""
        messages = 0
        with path.open("w", encoding="ascii") as file:
            while file.tell() < size:
                chat = self._chat()
                file.write((", " if messages else "[") + json.dumps(chat))
                messages += len(chat["mapping"]) - 1
            file.write("]")
        return messages

    def _chat(self) -> dict[str, Any]:
        last = self._id()
        mapping: dict[str, Any] = {last: {"id": last, "message": None, "parent": None, "children": []}}
        for _ in range(self._random.randint(1, 30)):
            question = self._add(mapping, last, "user", 400)
            for _ in range(self._random.choice([1] * 9 + [2])):
                last = self._add(mapping, question, "assistant", 3000)
        return {"id": self._id(), "title": self._text(40), "mapping": mapping, "current_node": last}

    def _add(self, mapping: dict[str, Any], parent: str, role: str, longest: int) -> str:
        key = self._id()
        message = {
            "id": key,
            "author": {"role": role, "name": None, "metadata": {}},
            "create_time": 1.7e9 + len(mapping),
            "update_time": None,
            "content": {"content_type": "text", "parts": [self._text(longest)]},
            "status": "finished_successfully",
            "weight": 1.0,
            "metadata": {"finish_details": {"type": "stop"}, "citations": [], "model_slug": "gpt-4o"},
            "recipient": "all",
        }
        mapping[key] = {"id": key, "message": message, "parent": parent, "children": []}
        mapping[parent]["children"].append(key)
        return key

    def _text(self, longest: int) -> str:
        start = self._random.randrange(len(self._prose) - longest)
        return self._prose[start : start + self._random.randint(10, longest)]

    def _id(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128)))


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    progress_lines: int

    def __str__(self) -> str:
        return (
            f"{self.seconds:.1f} s, {self.megabytes:.0f} MB at most, {self.progress_lines} lines of progress"
        )


def run_import(file: Path, home: Path, messages: int) -> Run:
    command = [sys.executable, "-m", "crossfade", "import", str(file), "--home", str(home)]
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        seconds, log = time.perf_counter() - began, process.stderr.read()
    with closing(sqlite3.connect(home / "crossfade.db")) as db:
        stored = db.execute("SELECT count(*) FROM messages").fetchone()[0]
    if stored != messages:
        sys.exit(f"{stored:,} of {messages:,} messages were stored.\n{log}")
    return Run(seconds, peak / 1e6, log.count("%"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--zip", action="store_true", help="import it as a zip")
    args = parser.parse_args()
    export, runs = Export(), []
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (args.megabytes / 4, args.megabytes):
            file, home = Path(folder, "conversations.json"), Path(folder, f"home-{megabytes}")
            messages = export.write(file, megabytes * 1e6)
            if args.zip:
                unpacked, file = file, file.with_suffix(".zip")
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.write(unpacked, unpacked.name)
            runs.append(run_import(file, home, messages))
            print(f"{megabytes:g} MB, {messages:,} messages: {runs[-1]}", flush=True)
            if len(runs) == 1:
                print(f"the same again, which adds nothing: {run_import(file, home, messages)}", flush=True)
    small, full = runs
    ratio = full.seconds / small.seconds / 4
    print(f"time for each megabyte, full against a quarter: {ratio:.2f}×")
    if ratio >= 1.5 or full.megabytes >= 500 or full.progress_lines < 2:
        sys.exit("That misses the target.")


if __name__ == "__main__":
    main()
