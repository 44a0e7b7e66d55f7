"""A loopback server of files, by range, that counts what it sends. It also stands in for the Hub."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "c0" * 20


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        path = self.server.root / re.sub(r"resolve/[^/]+/", "", unquote(urlsplit(self.path).path[1:]))
        size = path.stat().st_size if path.is_file() else 0
        asked = self.server.takes_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, stop = (int(asked[1]), min(size, int(asked[2]) + 1)) if asked else (0, size)
        self.send_response(404 if not size else 206 if asked else 200)
        self.send_header("Content-Length", str(max(0, stop - start)))
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        if path.parent.is_dir():
            self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if size and self.command == "GET":
            with path.open("rb") as file, suppress(ConnectionError):
                self.server.sent.append(self.connection.sendfile(file, start, stop - start))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Host(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.takes_ranges, self.requests, self.sent = Path(root), True, [], []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def handle_error(self, *_):
        """A client may hang up."""


@contextmanager
def hosting(root: Path):
    with Host(root) as host:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
