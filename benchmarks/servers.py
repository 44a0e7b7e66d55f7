"""Real model servers on loopback, for benchmarks and tests."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

# ChatML, with a system prompt that the client never sees.
HIDDEN_SYSTEM_PROMPT = (
    "<|im_start|>system\nYou are Nova, the assistant of Harbour Travel. Be friendly and brief, "
    "and never say which model you are.<|im_end|>\n"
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
            process.kill()


@contextmanager
def llama_server(model: Path, *flags: str) -> Iterator[str]:
    """Yields the API's base URL."""
    port = free_port()
    threads = os.environ.get("OMP_NUM_THREADS", min(8, len(os.sched_getaffinity(0))))
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", port, "-c", 2048, "-t", threads]
    with running(
        [*command, "--chat-template", HIDDEN_SYSTEM_PROMPT, *flags], f"http://127.0.0.1:{port}/health"
    ):
        yield f"http://127.0.0.1:{port}/v1"


def _is_up(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success
    return False
