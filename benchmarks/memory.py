"""The resident memory of the server and its worker, after the page and some guided replies have been served.

.venv/bin/python benchmarks/memory.py [arguments for `crossfade serve`]
"""

import re
import subprocess
import sys
import tempfile

import httpx
import psutil

REQUEST = {
    "messages": [{"role": "user", "content": "How do I make tea?"}],
    "persona": "Pirate",
    "negative_persona": "Assistant",
    "guidance_scale": 2,
    "max_tokens": 24,
}


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "crossfade", "--home", home, "--port", "0", "--no-browser"]
        with subprocess.Popen(command + sys.argv[1:], stderr=subprocess.PIPE, text=True) as server:
            assert server.stderr
            try:
                url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
                with httpx.Client(base_url=url, timeout=None) as client:
                    for _ in range(5):
                        client.get("/").raise_for_status()
                        reply = client.post("/v1/chat/completions", json=REQUEST).raise_for_status().json()
                process = psutil.Process(server.pid)
                worker = sum(child.memory_info().rss for child in process.children(recursive=True))
                print(f"server: {process.memory_info().rss / 1e6:,.0f} MB")
                print(f"worker: {worker / 1e6:,.0f} MB ({reply['model']})")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
