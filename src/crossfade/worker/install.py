"""Asks a plugin's install.py what else to install, and prints the answer as JSON."""

import importlib
import json
import os

from crossfade.sdk import UserError

answer = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
with answer:
    try:
        json.dump({"lines": list(importlib.import_module("crossfade_plugin.install").requirements())}, answer)
    except UserError as error:
        json.dump({"message": str(error)}, answer)
