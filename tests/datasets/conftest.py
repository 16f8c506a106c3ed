import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bayesembed.datasets.fetching import CACHE_VARIABLE, MIRROR_VARIABLE


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if (content := self.server.files.get(self.path)) is None:
            return self.send_error(404, "Not Found")
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content[: self.server.breaks_off_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mirror on loopback that serves its `files`, and an empty cache. No test that uses it can reach further."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.breaks_off_at = {}, [], None
        server.address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv(MIRROR_VARIABLE, server.address)
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()
