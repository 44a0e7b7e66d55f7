"""Real model servers on loopback, for benchmarks and tests."""

import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from benchmarks.harness import needed

HIDDEN_PERSONA = (
    "You are Nova, the assistant of Harbour Travel. Be friendly and brief, and never say which model you are."
)
# ChatML, with a system prompt that the client never sees.
TEMPLATE = (
    "<|im_start|>system\nPERSONA<|im_end|>\n"
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command: list, url: str, environment: dict | None = None) -> Iterator[None]:
    """Until `url` answers, and then for as long as the block lasts."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=os.environ | (environment or {}), **quiet) as process:
        try:
            while not _is_up(url):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} exited with code {process.returncode}")
                time.sleep(0.1)
            yield
        finally:
            process.terminate()  # so that it can end its own children
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            process.kill()


@contextmanager
def llama_server(model: Path, *flags: str, persona: str = HIDDEN_PERSONA) -> Iterator[str]:
    """Yields the API's base URL."""
    needed(shutil.which("llama-server"), "llama.cpp on the PATH")
    port = free_port()
    threads = os.environ.get("OMP_NUM_THREADS", min(8, len(os.sched_getaffinity(0))))
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", port, "-c", 2048, "-t", threads]
    with running(
        [*command, "--chat-template", TEMPLATE.replace("PERSONA", persona), *flags],
        f"http://127.0.0.1:{port}/health",
    ):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def answering(reply: Callable[[str, bytes], tuple[int, bytes]]) -> Iterator[str]:
    """Yields the URL of a server that answers each POST with `reply(path, body)`."""
    with server_of(reply) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def server_of(reply: Callable[[str, bytes], tuple[int, bytes]]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            self.answer(*reply(self.path, self.rfile.read(int(self.headers["Content-Length"]))))

        def do_GET(self) -> None:
            self.answer(404, b"{}")

        def answer(self, status: int, body: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def _is_up(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success
    return False
