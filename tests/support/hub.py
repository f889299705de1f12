"""A mirror of the Hugging Face hub on this machine, which serves files and no listing."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from huggingface_hub import constants

MIRRORED = "some/model"
COMMIT = "1" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        model, _, rest = self.path[1:].partition("/resolve/")
        name = rest.partition("/")[2]
        self.server.requested.append(name)
        path, headers, body = self.server.folder / name, {"X-Repo-Commit": COMMIT}, b""
        if model != MIRRORED:
            status, headers = 404, {"X-Error-Code": "RepoNotFound"}
        elif name in self.server.statuses:
            status = self.server.statuses[name]
        elif path.is_file():
            status, body = 200, path.read_bytes()
            headers["ETag"] = hashlib.sha256(body).hexdigest()
        else:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        self.send_response(status)
        for header in (*headers.items(), ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@contextmanager
def mirror(folder, cache, monkeypatch):
    """Serves `folder` as MIRRORED. It notes the files `requested`, and answers with `statuses`."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.requested, server.statuses = folder, [], {}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
