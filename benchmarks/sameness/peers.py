"""Pins beside Model Equality Testing, and our own versions of log-probability tracking and B3IT."""

import json
import math
import random
from collections import Counter
from contextlib import ExitStack
from functools import cache

import numpy as np
from scipy.stats import permutation_test

import modelprint
from benchmarks.harness import MissingError, key, table
from benchmarks.sameness.language import ROWS, Pins
from benchmarks.sameness.serving import Fleet
from modelprint.core.documents import load_record
from modelprint.media.words import NOUNS
from modelprint.methods.pins import prompts

OPTIONS = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "seed": 1, "checks": 10, "sample_checks": 1}
QUICK = {"checks": 1, "sample_checks": 0}
CHANGES = ["none, restarted", "Q8_0", "Q4_K_M"]
ALPHA = 0.01
LISTS = 6  # from each side: the fewest with which a permutation test can reach α
BORDERS, COLD, DRAWS = (
    5,
    0.02,
    6,
)  # B3IT's prompts, the temperature that stands for its server's noise, and samples of each


def chat(fleet: Fleet, name: str, text: str, **fields) -> tuple[dict, int]:
    """The reply's choice, and the tokens that it cost."""
    body = {
        "messages": [{"role": "user", "content": text}],
        "temperature": 1,
        "top_k": 0,
        "top_p": 1,
        "min_p": 0,
    }
    body |= {"cache_prompt": False, "max_tokens": 1} | fields
    reply = fleet.replies.once(
        key(name, body), lambda: json.loads(fleet.ask(ROWS[name][0], "/v1/chat/completions", body)[1])
    )
    return reply["choices"][0], reply["usage"]["total_tokens"]


def listed(fleet: Fleet, name: str, text: str, draw: int = 0) -> tuple[dict, int]:
    choice, tokens = chat(fleet, name, text, logprobs=True, top_logprobs=20, temperature=0, seed=draw)
    return {one["token"]: one["logprob"] for one in choice["logprobs"]["content"][0]["top_logprobs"]}, tokens


def tracking(fleet: Fleet, name: str, seed: int) -> tuple[bool, int]:
    """arXiv 2512.03816: a permutation test on the mean log-probabilities after a prompt of one token."""
    sides = [[listed(fleet, side, NOUNS[seed], draw) for draw in range(LISTS)] for side in ("none", name)]
    lists = [top for side in sides for top, _ in side]
    values = np.array(
        [[top.get(token, min(top.values())) for token in sorted({*lists[0], *lists[-1]})] for top in lists]
    )

    def apart(first, second):
        return np.abs(values[first].mean(0) - values[second].mean(0)).mean()

    test = permutation_test(
        (np.arange(LISTS), LISTS + np.arange(LISTS)),
        lambda a, b: apart(a.astype(int), b.astype(int)),
        alternative="greater",
    )
    return test.pvalue <= ALPHA, sum(tokens for _, tokens in sides[1])


def border_inputs(fleet: Fleet, name: str, seed: int) -> tuple[bool, int]:
    """arXiv 2602.11083: samples near temperature 0, after prompts whose two likeliest tokens all but tie.

    The ties are found, and the samples drawn, from the server's log-probabilities, which is in its favour.
    """
    rng = random.Random(seed)

    def margin(text: str) -> float:
        first, second, *_ = listed(fleet, "none", text)[0].values()
        return first - second

    def drawn(side: str, text: str, count: int) -> list[str]:
        top = listed(fleet, side, text)[0]
        return rng.choices(
            list(top), [math.exp((value - max(top.values())) / COLD) for value in top.values()], k=count
        )

    borders = rng.sample(sorted(NOUNS, key=margin)[: 2 * BORDERS], BORDERS)
    pools = [drawn("none", text, 50) + drawn(name, text, DRAWS) for text in borders]

    def apart() -> float:
        sides = [(Counter(pool[:-DRAWS]), Counter(pool[-DRAWS:])) for pool in pools]
        return sum(abs(old[token] / 50 - new[token] / DRAWS) for old, new in sides for token in old | new)

    seen, as_far = apart(), 1
    for _ in range(999):
        for pool in pools:
            rng.shuffle(pool)
        as_far += apart() >= seen - 1e-9
    return as_far / 1000 <= ALPHA, DRAWS * sum(listed(fleet, name, text)[1] for text in borders)


def equality(fleet: Fleet, name: str, seed: int) -> tuple[bool, int]:
    """The `model-equality-testing` package: ten samples of 20 tokens after each of ten prompts."""
    try:
        from model_equality_testing.algorithm import run_two_sample_test
        from model_equality_testing.distribution import CompletionSample
    except ImportError as error:
        raise MissingError("this table needs `pip install model-equality-testing`") from error
    texts = 10 * prompts.draw("message", 10, random.Random(seed))

    def sample(side: str, first_seed: int):
        replies = [
            chat(fleet, side, text, max_tokens=20, seed=first_seed + n) for n, text in enumerate(texts)
        ]
        codes = [[*map(ord, choice["message"]["content"]), *[-1] * 100][:100] for choice, _ in replies]
        return CompletionSample(np.arange(100) % 10, np.array(codes), 10), sum(
            tokens for _, tokens in replies
        )

    (pinned, _), (served, tokens) = sample("none", 0), sample(name, 1000)
    p_value, _ = run_two_sample_test(
        pinned, served, pvalue_type="permutation_pvalue", stat_type="mmd_hamming", b=300
    )
    return p_value <= ALPHA, tokens


def run(options) -> None:
    with ExitStack() as stack:
        pins = Pins(fleet := Fleet(options.model, options.cache, stack), options.seed)
        pin = cache(pins.pin)

        def ours(column: str):
            def check(_: Fleet, name: str, seed: int) -> tuple[bool, int]:
                made, path = pin(column), fleet.folder / "check.mpr"
                with pins.gateway(column, ROWS[name][0]) as url:
                    result = modelprint.verify(
                        made, url, seed=seed, request=pins.request, record=path, overwrite=True
                    )
                record = load_record(path)[0]
                replies = (
                    json.loads(one.reply) for one in (*record.preliminary, *record.exchanges) if one.reply
                )
                return result.verdict == "changed", sum(reply["usage"]["total_tokens"] for reply in replies)

            return check

        def cell(method, name: str, count: int) -> str:
            outcomes = [method(fleet, name, seed) for seed in range(count)]
            return (
                f"{sum(found for found, _ in outcomes)}/{count} "
                f"({np.mean([tokens for _, tokens in outcomes]):,.0f})"
            )

        methods = {
            "Ours, with log-probabilities": (ours("URL, lists"), options.checks),
            "Log-probability tracking": (tracking, options.checks),
            "Ours, from text": (ours("URL, text"), options.checks),
            "B3IT": (border_inputs, options.checks),
            "Model Equality Testing": (equality, options.sample_checks),
        }
        print("Cells: alarms (mean tokens in a check, in and out)\n")
        table(
            ["Method", *CHANGES],
            (
                [title, *(cell(method, name, count) for name in CHANGES)]
                for title, (method, count) in methods.items()
                if count
            ),
        )
