"""Reads `module.function` lines and answers each with a JSON line: the traceback, or "" if it passed."""

import importlib
import json
import os
import sys
import tempfile
import traceback
from pathlib import Path

answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    module, function = line.strip().split(".")
    failure = ""
    with tempfile.TemporaryDirectory() as folder:
        try:
            getattr(importlib.import_module(f"{__package__}.{module}"), function)(Path(folder))
        except (Exception, SystemExit):
            failure = traceback.format_exc()
    print(json.dumps(failure), file=answers, flush=True)
