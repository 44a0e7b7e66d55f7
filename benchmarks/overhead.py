"""Our own share of a check's time, against a loopback endpoint that takes 50 ms for each completion.

python -m benchmarks.overhead smol.mpf
"""

import argparse
import json
import math
import multiprocessing
import shutil
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import modelprint

LATENCY = 0.05


def make_server(made: modelprint.LineageFingerprint) -> ThreadingHTTPServer:
    """It finishes the canaries, and follows no probe."""
    known = {canary.prompt: canary.positive for canary in made.canaries}

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prompt"]
            word = known.get(prompt, prompt[-4:])
            listed = {word: math.log(0.8)} | {f" other{number}": math.log(0.01) for number in range(19)}
            time.sleep(LATENCY)
            self.answer(
                200, {"choices": [{"text": word, "logprobs": {"tokens": [word], "top_logprobs": [listed]}}]}
            )

        def do_GET(self) -> None:
            self.answer(404, {})

        def answer(self, status: int, reply: dict) -> None:
            body = json.dumps(reply).encode()
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fingerprint", type=Path)
    source = parser.parse_args().fingerprint
    server = make_server(modelprint.load(source))
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copy(source, folder)  # as a file, so that the journal and the ledger are paid for
        for concurrency in (1, 4):
            request, times = modelprint.RequestFormat(concurrency=concurrency), []
            for _ in range(7):
                start = time.perf_counter()
                result = modelprint.verify(
                    path, f"http://127.0.0.1:{server.server_port}", request=request, start=0
                )
                times.append(time.perf_counter() - start)
            rounds = [1, 1, 1, 8, *[10] * len(result.looks)]  # the preflight, the canaries and each look
            assert sum(rounds) == result.queries
            waiting = LATENCY * sum(math.ceil(count / concurrency) for count in rounds)
            whole = median(times)
            print(f"{concurrency} at a time: {whole:.2f} s, of which {1 - waiting / whole:.0%} is ours")


if __name__ == "__main__":
    main()
