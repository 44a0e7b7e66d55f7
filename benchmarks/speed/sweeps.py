"""`scan` of many mock APIs on loopback, each on a port of its own, with 50 ms for each completion."""

import asyncio
import json
import math
import multiprocessing
import resource
import shutil
import socket
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import modelprint
from benchmarks.harness import measured, table
from benchmarks.speed import efficiency
from modelprint.targets.preflight import LISTS

OPTIONS = {"fingerprint": efficiency.OPTIONS["fingerprint"], "urls": 1000, "one_at_a_time": 50}
QUICK = {"urls": 20, "one_at_a_time": 10}
LATENCY, COPIES = 0.05, 10  # seconds; one URL in so many


def serve(sockets: list[socket.socket], made: modelprint.LineageFingerprint) -> None:
    """A copy answers as the base did, and the others as its controls did, in turn."""
    phrases = [*made.sanity_prompts, *LISTS]

    def handler(number: int):
        known = made.controls[number % len(made.controls)] if number % COPIES else made.base
        answers = zip(made.probes, known.responses, strict=False)
        listed = {
            probe.prompt: {probe.positive: one.positive} for probe, one in answers if one.positive_rank <= 20
        }

        def completion(prompt: str) -> bytes:
            phrase = next(
                ({one.positive: math.log(0.8)} for one in phrases if prompt.endswith(one.prompt)), {}
            )
            top = {f" {prompt[-4:]}{n}": math.log(0.005) for n in range(19)} | listed.get(prompt, phrase)
            word = max(top, key=top.get)
            return json.dumps(
                {"choices": [{"text": word, "logprobs": {"tokens": [word], "top_logprobs": [top]}}]}
            ).encode()

        async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                    status, body = 404, b"{}"
                    if head.startswith(b"post"):
                        asked = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                        status, body = 200, completion(json.loads(asked)["prompt"])
                        await asyncio.sleep(LATENCY)
                    writer.write(b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))
            writer.close()

        return handle

    async def main() -> None:
        servers = [await asyncio.start_server(handler(n), sock=one) for n, one in enumerate(sockets)]
        await servers[0].serve_forever()

    asyncio.run(main())


def run(options) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(options.urls)]
    urls = [f"http://127.0.0.1:{one.getsockname()[1]}/v1" for one in sockets]
    made = modelprint.load(options.fingerprint)
    server = multiprocessing.get_context("fork").Process(target=serve, args=(sockets, made), daemon=True)
    server.start()

    def row(count: int, *flags: str) -> list:
        with tempfile.TemporaryDirectory() as folder:
            (listed := Path(folder) / "list.txt").write_text("\n".join(urls[:count]))
            ran = measured(
                "scan", shutil.copy(options.fingerprint, folder), "--list", listed, "--json", *flags
            )
        seconds, rows = ran.seconds, json.loads(ran.output)
        seen = Counter((number % COPIES == 0, one["verdict"]) for number, one in enumerate(rows))
        copies = math.ceil(count / COPIES)
        return [
            f"{count:,} URLs {' '.join(flags)}",
            f"{seconds:.1f} s, {ran.gigabytes:.2f} GB",
            f"{1000 * seconds / count:.0f} ms",
            f"{seen[True, 'derived']}/{copies}",
            f"{seen[False, 'not-detected']}/{count - copies}",
            seen[False, "derived"],
        ]

    rows = [row(options.one_at_a_time, "--hosts", "1"), row(options.urls // 10), row(options.urls)]
    table(["Sweep", "Time", "For each URL", "Copies found", "Others cleared", "Others accused"], rows)
    server.kill()
