"""Pin an embedding model: from its weights, with simulated copies; or by asking, with repeats."""

import os
import random
from collections.abc import Sequence
from itertools import count

import numpy as np

from modelprint.core.transcript import Query
from modelprint.errors import ModelprintError
from modelprint.methods.vectors import geometry, texts
from modelprint.methods.vectors.schema import Category, Text, VectorPin, VectorRule
from modelprint.models.options import LoadOptions
from modelprint.progress import Reporter
from modelprint.store.schema import ModelIdentity
from modelprint.targets.embeddings import Embeddings, packed, unpacked
from modelprint.text import storable

# What the makers of E5, Nomic and BGE ask for, and what gateways add unasked.
PREFIXES = (
    "query: ",
    "passage: ",
    "search_query: ",
    "search_document: ",
    "Represent this sentence for searching relevant passages: ",
)
FOR_NOISE, ALONE = 96, 12  # texts that are embedded again, and those of them that go one to a request
LEAST_PASSAGES = 40
SPACED = 10  # texts that show whether spaces matter
WITH_COPIES = 300  # texts; all of them could pass the limit on a file's size
WILD_GAP = 0.3


def pin_weights(
    name: str | os.PathLike[str],
    own: Sequence[str],
    rule: VectorRule,
    seed: int,
    options: LoadOptions,
    reporter: Reporter,
) -> VectorPin:
    from modelprint.models.copies import Copy, running_as  # these bring in PyTorch
    from modelprint.models.embedders import load_embedder

    model, rng = load_embedder(name, options), random.Random(seed)
    drawn = _drawn(own, rng)
    ladder = [texts.of_length(words, rng) for words in texts.LENGTHS]
    # An engine may refuse what is past the window, and one such text would fail its whole request.
    drawn = [(category, text) for category, text in drawn if model.tokens(text) <= model.window]
    _require_passages(drawn)
    drawn += [("long", text) for text in ladder if model.tokens(text) <= model.window]
    fullest = ladder[-1].split()
    while model.tokens(" ".join(fullest)) > 0.95 * model.window:
        fullest = fullest[: int(0.95 * len(fullest))]
    beyond = next((text for text in ladder if model.tokens(text) > model.positions), None)
    drawn += [("long", " ".join(fullest))]
    drawn += [("beyond", beyond)] if beyond else []
    plain = [text for _, text in drawn]

    def embedded(copy: Copy, some: Sequence[str]) -> np.ndarray:
        with running_as(copy, model.network):
            vectors = model.embed(some)
        advance(1)
        return vectors

    with reporter.stage("Embedding texts", 4) as advance:
        exact, in_8_bits = embedded("exact", plain), embedded("8-bit", plain)
        noise, in_4_bits = (
            geometry.gaps(exact[:FOR_NOISE], embedded(copy, plain[:FOR_NOISE]))
            for copy in ("16-bit", "4-bit")
        )
    kept: list[Text] = []
    for (category, text), vector, copy in zip(drawn, packed(exact), packed(in_8_bits), strict=True):
        prefixed = packed(model.embed([prefix + text for prefix in PREFIXES])) if category == "short" else []
        kept.append(
            Text(
                category=category,
                text=text,
                vector=vector,
                in_8_bits=copy if len(kept) < WITH_COPIES else None,
                prefixed=dict(zip(PREFIXES, prefixed, strict=False)),
                in_whole_window=packed(model.embed([text], model.positions))[0]
                if category == "beyond"
                else None,
            )
        )
    return VectorPin(
        seed=seed,
        rule=rule,
        model=model.identity,
        dimension=exact.shape[1],
        noise=noise.round(7).tolist(),
        copies={"8-bit": np.median(geometry.gaps(exact, in_8_bits)), "4-bit": np.median(in_4_bits)},
        has_own_passages=bool(own),
        ignores_spacing=bool(
            geometry.gaps(exact[:SPACED], model.embed(_respaced(plain, rng))).max() <= rule.least_allowance
        ),
        texts=kept,
    )


def pin_target(
    target: Embeddings, own: Sequence[str], rule: VectorRule, seed: int, reporter: Reporter
) -> VectorPin:
    rng, numbers, named = random.Random(seed), count(), set[str]()

    def ask(some: Sequence[str], *, may_fail: bool = False) -> list[str]:
        query = Query(name=str(next(numbers)), role="secret", text="texts", settings={"texts": list(some)})
        (exchange,) = target.ask([query])
        advance(len(some))
        if exchange.failure and not may_fail:
            raise ModelprintError(
                f"{target.name} gave no embeddings: {exchange.failure}; check it, and --model"
            )
        named.update(filter(None, [exchange.served.get("model")]))
        return list(map(str, exchange.reply)) if isinstance(exchange.reply, list) else []

    def in_batches(some: Sequence[str], size: int) -> list[str]:
        return [row for start in range(0, len(some), size) for row in ask(some[start : start + size])]

    drawn = _drawn(own, rng)
    _require_passages(drawn)
    plain = [text for _, text in drawn]
    again = rng.sample(range(len(plain)), min(FOR_NOISE, len(plain)))
    shorts = [text for category, text in drawn if category == "short"]
    total = len(plain) + len(again) + len(shorts) * len(PREFIXES) + len(texts.LENGTHS) + SPACED
    with reporter.stage("Embedding texts", total) as advance:
        vectors = in_batches(plain, rule.batch)
        # Other batches, and none at all, set off what noise it has.
        repeated = in_batches([plain[i] for i in again[:ALONE]], 1) + in_batches(
            [plain[i] for i in again[ALONE:]], rule.batch
        )
        prefixed = iter(in_batches([prefix + text for text in shorts for prefix in PREFIXES], rule.batch))
        kept = [
            Text(
                category=category,
                text=text,
                vector=vector,
                prefixed={p: next(prefixed) for p in PREFIXES if category == "short"},
            )
            for (category, text), vector in zip(drawn, vectors, strict=True)
        ]
        spaced = ask(_respaced(plain, rng), may_fail=True)
        for words in texts.LENGTHS:
            text = texts.of_length(words, rng)
            if not (rows := ask([text], may_fail=True)):
                break
            kept.append(Text(category="long", text=text, vector=rows[0]))
    if len({len(row) for row in (*vectors, *repeated)}) > 1 or len(named) > 1:
        raise _mixed(target)
    noise = geometry.gaps(unpacked([vectors[index] for index in again]), unpacked(repeated))
    if noise.max() > WILD_GAP:
        raise _mixed(target)
    model = next(iter(named), target.model)
    return VectorPin(
        seed=seed,
        rule=rule,
        model=ModelIdentity(name=storable(f"{target.name} ({model})" if model else target.name), digest=""),
        asked_for=target.model,
        dimension=unpacked(vectors[:1]).shape[1],
        noise=noise.round(7).tolist(),
        ignores_spacing=bool(
            spaced
            and geometry.gaps(unpacked(vectors[:SPACED]), unpacked(spaced)).max()
            <= max(rule.least_allowance, noise.max())
        ),
        has_own_passages=bool(own),
        texts=kept,
    )


def _drawn(own: Sequence[str], rng: random.Random) -> list[tuple[Category, str]]:
    return [*texts.probes(rng), *texts.passages(own, rng)]


def _respaced(plain: Sequence[str], rng: random.Random) -> list[str]:
    return [texts.respaced(text, rng) for text in plain[:SPACED]]


def _require_passages(drawn: Sequence[tuple[Category, str]]) -> None:
    if (found := sum(category == "passage" for category, _ in drawn)) < LEAST_PASSAGES:
        raise ModelprintError(
            f"--texts holds {found} different texts that fit the model; give at least {LEAST_PASSAGES}"
        )


def _mixed(target: Embeddings) -> ModelprintError:
    return ModelprintError(
        f"{target.name} gives one text wholly different vectors; pin one model by a direct route"
    )
