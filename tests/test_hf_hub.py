"""The real hub client, against a small stand-in for the hub on loopback."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

from crossfade.plugins.hf.hub import fetch
from crossfade.sdk import UserError

FILES = {
    "config.json": b"{}",
    "tokenizer.json": b"{ }",
    "tokenizer_config.json": b"{  }",
    "model.safetensors": bytes(25_000_000),
    "pytorch_model.bin": b"the same weights again",
    "onnx/model.safetensors": b"and again",
}
COMMITS = {"main": "a" * 40, "v2": "b" * 40}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        path = self.path.partition("?")[0].removeprefix("/api/models")
        _, _, name, *rest = path.split("/", 5)
        revision = rest[1] if rest else "main"
        if name not in ("open", "gated"):
            self.answer(404, {"X-Error-Code": "RepoNotFound"})
        elif revision not in COMMITS:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif self.path.startswith("/api/"):
            self.answer(
                200, {}, json.dumps({"id": name, "siblings": [{"rfilename": f} for f in FILES]}).encode()
            )
        elif name == "gated" and self.headers["Authorization"] != "Bearer hf_secret":
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        else:
            body = FILES[rest[2]]
            self.answer(
                200, {"X-Repo-Commit": COMMITS[revision], "ETag": hashlib.sha1(body).hexdigest()}, body
            )

    do_HEAD = do_GET

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    def point_at(port):
        constants, endpoint = huggingface_hub.constants, f"http://127.0.0.1:{port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.delenv("HF_API_TOKEN", raising=False)

    return point_at


@pytest.fixture
def hub(point_at):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(server.server_port)
        yield server
        server.shutdown()


def get(name, revision=None, progress=lambda *_: None, weights=True):
    return fetch(name, revision, progress, weights=weights)


def test_a_download_shows_progress_takes_only_what_is_needed_and_then_needs_no_network(hub):
    reports = []
    folder = get("test/open", progress=lambda *report: reports.append(report))
    fractions = [fraction for _, fraction in reports[1:]]
    assert fractions == sorted(fractions)
    assert any(0.1 < fraction < 0.9 for fraction in fractions)
    assert reports[-1] == ("Downloading: 25 of 25 MB", 1)
    assert {path.name for path in folder.iterdir()} == set(list(FILES)[:4])
    hub.requests = 0
    assert (get("test/open"), hub.requests) == (folder, 0)


def test_a_half_fetched_model_is_finished(hub):
    assert not (get("test/open", weights=False) / "model.safetensors").exists()
    assert (get("test/open") / "model.safetensors").exists()


def test_a_revision(hub):
    assert get("test/open", "v2").name == COMMITS["v2"]
    with pytest.raises(UserError, match="no revision 'v3'"):
        get("test/open", "v3")


@pytest.mark.parametrize("variable", ["HF_TOKEN", "HF_API_TOKEN"])
def test_a_gated_model_needs_a_token(hub, monkeypatch, variable):
    with pytest.raises(UserError, match=r"test/gated is gated.*HF_TOKEN"):
        get("test/gated")
    monkeypatch.setenv(variable, "hf_secret")
    assert (get("test/gated") / "config.json").exists()


def test_an_unknown_model(hub):
    with pytest.raises(UserError, match="test/typo was not found"):
        get("test/typo")


def test_no_network(point_at):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(closed.getsockname()[1])
        with pytest.raises(UserError, match="can't be reached"):
            get("test/open")
