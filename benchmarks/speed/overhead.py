"""Our own share of a check's time, against a loopback endpoint that takes 50 ms for each completion."""

import json
import math
import multiprocessing
import shutil
import tempfile
import time

import modelprint
from benchmarks.harness import seconds, table
from benchmarks.servers import server_of
from benchmarks.speed import efficiency
from modelprint.targets.preflight import LISTS

OPTIONS = {"fingerprint": efficiency.OPTIONS["fingerprint"], "repeats": 9}
QUICK = {"repeats": 2}
LATENCY = 0.05


def run(options) -> None:
    phrases = [*modelprint.load(options.fingerprint).sanity_prompts, *LISTS]

    def independent(_: str, body: bytes) -> tuple[int, bytes]:
        """It finishes everyday phrases, and follows no probe."""
        due, prompt = time.perf_counter() + LATENCY, json.loads(body)["prompt"]
        word = next((one.positive for one in phrases if prompt.endswith(one.prompt)), prompt[-4:])
        listed = {word: math.log(0.8)} | {f" other{number}": math.log(0.01) for number in range(19)}
        reply = json.dumps(
            {"choices": [{"text": word, "logprobs": {"tokens": [word], "top_logprobs": [listed]}}]}
        )
        time.sleep(max(0, due - time.perf_counter()))
        return 200, reply.encode()

    def row(concurrency: int) -> list:
        request, results = modelprint.RequestFormat(concurrency=concurrency), []
        url = f"http://127.0.0.1:{server.server_port}"
        whole = seconds(
            lambda: results.append(modelprint.verify(path, url, request=request, start=0)), options.repeats
        )
        rounds = [
            1,
            1,
            1,
            23,
            15,
            2,
        ]  # the preflight, two rounds of probes and controls, and the last controls
        assert sum(rounds) == results[0].queries
        waiting = LATENCY * sum(math.ceil(count / concurrency) for count in rounds)
        return [concurrency, f"{whole:.2f} s", f"{1 - waiting / whole:.1%}"]

    with server_of(independent) as server, tempfile.TemporaryDirectory() as folder:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        path = shutil.copy(
            options.fingerprint, folder
        )  # as a file, so that the journal and the ledger are paid for
        table(["Requests at a time", "The check", "Ours"], map(row, (1, 4)))
        process.kill()
