import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bench.errors import BenchError
from bench.support.downloads import fetch
from bench.support.files import cache_folder
from bench.support.hub import model_folder

CONTENT = b"the pinned file"
SHA256 = hashlib.sha256(CONTENT).hexdigest()
REMEDY = "Supply it by hand."


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(404 if self.path == "/absent" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/changed": CONTENT.upper(), "/cut": CONTENT[:3]}.get(self.path, CONTENT))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("BENCH_OFFLINE")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.fetch = lambda path: fetch(f"http://127.0.0.1:{server.server_port}{path}", SHA256, "file.txt", REMEDY)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_good_copy_is_kept_and_a_corrupt_one_replaced(server):
    path = server.fetch("/file")
    assert server.fetch("/file").read_bytes() == CONTENT
    assert len(server.requests) == 1
    path.write_bytes(b"corrupt")
    assert server.fetch("/file").read_bytes() == CONTENT


def test_offline_uses_only_the_cache(server, monkeypatch):
    path = server.fetch("/file")
    monkeypatch.setenv("BENCH_OFFLINE", "1")
    assert server.fetch("/file") == path
    path.write_bytes(b"corrupt")
    with pytest.raises(BenchError, match=f"BENCH_OFFLINE.*{REMEDY}$"):
        server.fetch("/file")
    assert len(server.requests) == 1


@pytest.mark.parametrize(("path", "cause"), [("/absent", "HTTP 404"), ("/changed", "SHA-256"), ("/cut", "file.txt")])
def test_a_failure_ends_with_the_remedy_and_leaves_nothing(server, path, cause):
    with pytest.raises(BenchError, match=f"{cause}.*{REMEDY}$"):
        server.fetch(path)
    assert list(cache_folder("downloads").iterdir()) == []


@pytest.mark.parametrize("umask", [0o022, 0o002])
def test_a_download_follows_the_umask(server, request, umask):
    before = os.umask(umask)
    request.addfinalizer(lambda: os.umask(before))
    assert server.fetch("/file").stat().st_mode & 0o777 == 0o666 & ~umask


SHARDS = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
MODEL = ["config.json", "preprocessor_config.json", "model.safetensors.index.json", *SHARDS["weight_map"].values()]


@pytest.mark.parametrize("lost", MODEL)
def test_a_partly_cached_model_is_completed(tmp_path, monkeypatch, lost):
    def snapshot_download(repository, allow_patterns, local_files_only=False):
        if not local_files_only:
            downloads.append(repository)
            (tmp_path / lost).write_text(json.dumps(SHARDS))
        return str(tmp_path)

    downloads = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    for name in set(MODEL) - {lost}:
        (tmp_path / name).write_text(json.dumps(SHARDS))
    with pytest.raises(BenchError, match=f"incomplete.*lacks {lost.removesuffix('.index.json')}"):
        model_folder(str(tmp_path))
    assert model_folder("some/model") == model_folder("some/model") == tmp_path
    assert downloads == ["some/model"]
