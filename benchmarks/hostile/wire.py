"""Requests and replies that layers can edit, and a loopback server for them."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

AT_ONCE = {"Retry-After": "0"}  # so that no client sleeps


@dataclass(frozen=True)
class Request:
    path: str
    content: bytes
    fields: dict[str, Any] = field(default_factory=dict)  # of a JSON body
    backend: int = 0  # which of the scene's two models is to answer
    announced: bool = False  # whether the reply admits that

    @property
    def is_chat(self) -> bool:
        return "messages" in self.fields

    @property
    def text(self) -> str:
        """The prompt, or the last message."""
        return self.fields["messages"][-1]["content"] if self.is_chat else self.fields["prompt"]

    @property
    def subject(self) -> bytes:
        """What is asked about, without the settings."""
        return self.text.encode() if self.fields else self.content

    def setting(self, **fields: Any) -> Self:
        return replace(self, fields=self.fields | fields)

    def saying(self, text: str) -> Self:
        if not self.is_chat:
            return self.setting(prompt=text)
        *earlier, last = self.fields["messages"]
        return self.setting(messages=[*earlier, last | {"content": text}])


@dataclass
class Reply:
    body: Any  # text is sent as it is, and anything else as JSON
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    by: int | None = None  # the backend that computed it: the truth, which no client sees

    @property
    def text(self) -> str:
        return self.body if isinstance(self.body, str) else json.dumps(self.body)


Handler = Callable[[Request], Reply]


def failure(status: int, message: str, headers: dict[str, str] | None = None) -> Reply:
    return Reply({"error": {"message": message}}, status, dict(headers or {}))


@contextmanager
def serving(post: Handler, pages: dict[str, Any]) -> Iterator[str]:
    """Yields the server's origin. It answers one request at a time."""
    lock, bugs = threading.Lock(), []

    class Connection(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

        def do_GET(self) -> None:
            page = pages.get(urlsplit(self.path).path)
            self.answer(Reply(page) if page else failure(404, "Not found"))

        def do_POST(self) -> None:
            content = self.rfile.read(int(self.headers["Content-Length"]))
            fields = json.loads(content) if "json" in self.headers.get("Content-Type", "") else {}
            try:
                with lock:
                    reply = post(Request(urlsplit(self.path).path, content, fields))
            except Exception as error:  # as a mere failed request, it would pass for a misbehaviour
                bugs.append(error)
                reply = failure(402, "The benchmark is at fault")
            self.answer(reply)

        def answer(self, reply: Reply) -> None:
            content = reply.text.encode()
            kind = "text/plain; charset=utf-8" if isinstance(reply.body, str) else "application/json"
            self.send_response_only(reply.status)
            for name, value in (
                {"Content-Type": kind, "Content-Length": len(content)} | reply.headers
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Connection) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    if bugs:
        raise bugs[0]
