"""Pins of embedding models against a server that batches, and the overlap of neighbours that they predict."""

import copy
import json
import random
import re
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from pydoc_data.topics import topics

import numpy as np
import torch

import modelprint
from benchmarks.harness import table
from benchmarks.servers import answering
from modelprint.methods.vectors.geometry import overlap
from modelprint.models.embedders import load_embedder
from modelprint.models.options import DEFAULT_OPTIONS

OPTIONS = {
    "model": "intfloat/e5-small-v2",
    "sibling": "sentence-transformers/all-MiniLM-L12-v2",
    "seed": 2027,
}
OPTIONS |= {"checks": 20, "same_checks": 300, "passages": 600, "only": ""}
QUICK = {"model": "sentence-transformers/all-MiniLM-L6-v2", "checks": 2, "same_checks": 2, "passages": 60}
DRAWS = 3  # batches that each text is embedded in, where there is noise


def passages(count: int) -> list[str]:
    """Sentences of Python's own manual."""
    sentences = re.split(r"(?<=\.) ", " ".join(" ".join(topics.values()).split()))
    return random.Random(0).sample(sorted({one for one in sentences if 60 < len(one) < 200}), count)


def changed(model, change):
    network = copy.deepcopy(model.network)
    return replace(model, network=change(network) or network)


@torch.no_grad()
def int8_weights(network) -> None:
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            step = layer.weight.abs().amax(1, keepdim=True) / 127
            layer.weight.copy_((layer.weight / step).round() * step)


def deployments(model, sibling: str) -> dict:
    """Each makes a function from texts to vectors, and has the name that its change should get."""

    def of_text(change):
        return lambda: lambda texts: model.embed(list(map(change, texts)))

    return {
        "none": (lambda: model.embed, None),
        "INT8 weights": (lambda: changed(model, int8_weights).embed, "8-bit"),
        "a sibling": (lambda: load_embedder(sibling, DEFAULT_OPTIONS).embed, "another model"),
        "half the window": (lambda: replace(model, window=model.window // 2).embed, "window"),
        "upper case unknown": (of_text(lambda text: re.sub(r"\b[A-Z]{3,}\b", "[UNK]", text)), "some inputs"),
        "a prefix": (of_text(lambda text: f"query: {text}"), "prefix"),
        "an unusual prefix": (of_text(lambda text: f"Text to index: {text}"), "prefix"),
        "not normalised": (lambda: replace(model, normalises=False).embed, "normalisation"),
        "256 dimensions": (lambda: lambda texts: model.embed(texts)[:, :256], "dimension"),
    }


def serving(embed, draws: int = 1):
    """Each text is embedded in up to `draws` real batches, and then gets one of those vectors at random."""
    known, rng = {}, random.Random(0)

    def reply(_: str, content: bytes) -> tuple[int, bytes]:
        texts = [re.sub(" +", " ", text) for text in json.loads(content)["input"]]  # as BERT's tokenizer does
        if new := [text for text in texts if len(known.get(text, [])) < draws]:
            for text, vector in zip(new, embed(new), strict=True):
                known.setdefault(text, []).append(json.dumps(vector.tolist()))
        rows = (
            f'{{"index": {index}, "embedding": {rng.choice(known[text])}}}'
            for index, text in enumerate(texts)
        )
        return 200, f'{{"data": [{", ".join(rows)}]}}'.encode()

    return answering(reply)


def run(options) -> None:
    model, own = load_embedder(options.model, DEFAULT_OPTIONS), passages(options.passages)
    in_bf16 = changed(model, lambda network: network.bfloat16()).embed
    pins = {"weights": modelprint.pin(options.model, texts=own, seed=options.seed)}
    for name, embed in (("a URL", model.embed), ("a URL in bf16", in_bf16)):
        with serving(embed, DRAWS) as url:
            pins[name] = modelprint.pin(f"{url}/v1/embeddings", texts=own, seed=options.seed)
    index = model.embed(own)

    def row(name: str, make, expected) -> list:
        embed, cells, errors = cache(make)(), [], []
        for source, made in pins.items():
            if source == "a URL in bf16" and expected:
                cells.append("")
                continue
            # An honest deployment of the weights is tested in the noisiest precision.
            served = in_bf16 if not expected and source != "a URL" else embed
            with serving(served, 1 if expected else DRAWS) as url:
                count = options.checks if expected else options.same_checks
                results = [
                    modelprint.verify(made, f"{url}/v1/embeddings", seed=number) for number in range(count)
                ]
            counts, changes = Counter(one.verdict for one in results), Counter(one.change for one in results)
            print(name, source, dict(changes), results[0].gaps, results[0].allowance, file=sys.stderr)
            named = f"; {changes[expected]} named" * bool(expected)
            requests = max(one.queries for one in results)
            cells.append(
                f"{counts['same']} / {counts['changed']} / {counts['inconclusive']} ({requests}{named})"
            )
            errors += [one.overlap.value for one in results if one.overlap and expected]
        if not errors:
            return [name, *cells, ""]
        measured = overlap(index, list(range(len(own))), embed(own), 10).value
        return [name, *cells, f"{measured:.2f} ({np.abs(np.array(errors) - measured).max():.2f})"]

    print("Cells: same / changed / inconclusive (the most requests; changes that were named rightly)\n")
    table(
        ["Change", *(f"Pin of {name}" for name in pins), "Overlap (the worst prediction's error)"],
        (
            row(name, *how)
            for name, how in deployments(model, options.sibling).items()
            if re.search(options.only, name)
        ),
    )
