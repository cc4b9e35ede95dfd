"""Tries several loads that should fail in one process, since importing vLLM takes so long.

It runs in vLLM's environment. Its arguments are a JSON list of [model, options], and a file for the errors.
"""

import json
import sys
from pathlib import Path

from crossfade_plugin.plugin import load

from crossfade.sdk import ModelSpec, UserError

messages = []
for name, options in json.loads(sys.argv[1]):
    try:
        load(ModelSpec(id=name, options=options))
        messages.append("It loaded.")
    except UserError as error:
        messages.append(str(error))
Path(sys.argv[2]).write_text(json.dumps(messages))
