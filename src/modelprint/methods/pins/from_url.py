"""Pin a live endpoint by asking it, and measure its own noise. This needs no PyTorch."""

import random
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from modelprint.core.budget import Budget
from modelprint.core.loop import driven
from modelprint.core.request import RequestFormat
from modelprint.core.transcript import Exchange, Query
from modelprint.errors import ModelprintError
from modelprint.methods.pins import answers, prompts
from modelprint.methods.pins.answers import Answer, answer_of
from modelprint.methods.pins.choosing import KEPT, SCREENED, greeting_among, nearest_ties
from modelprint.methods.pins.routes import Routed, by_way, open_way, ways_of
from modelprint.methods.pins.samples import is_sampling
from modelprint.methods.pins.schema import Pin, PinRule, Prompt, Reference, Shows, Way
from modelprint.methods.pins.yardstick import Yardstick
from modelprint.progress import Reporter
from modelprint.store.journal import Journal
from modelprint.store.schema import ModelIdentity
from modelprint.targets.endpoint import connect
from modelprint.targets.negotiation import first_setup, no_answer
from modelprint.targets.sampling import OPEN_PROMPTS, SEEDS
from modelprint.text import storable

FOR_NOISE = 64  # prompts that are asked again
SECOND_WAY = 1 / 5  # as many prompts, as they only tell a changed template from changed weights
SAMPLED_PROMPTS, SAMPLES = 4, 96
WILD_GAP, MOST_WILD = 0.6, 0.04  # between two replies to one prompt, and their share
PROOFS = 4  # kept answers that must come again, before a killed run goes on


def pin_url(
    url: str, output: Path | None, rule: PinRule, seed: int | None, access: Shows | None, form: RequestFormat,
    reporter: Reporter,
) -> tuple[Pin, Journal]:  # fmt: skip
    """The journal is for the caller to discard, once the pin is saved."""
    journal = Journal.of_check(output, [url, form.destination(), seed, access])
    chosen = journal.entries.get("seed", random.SystemRandom().getrandbits(63) if seed is None else seed)
    journal.offer("seed", chosen)
    references, kept = dict[Way, Reference](), list[Prompt]()
    with connect(url, form, Budget(form.max_queries)) as endpoint:
        target, start = Routed(endpoint), first_setup(endpoint)
        asker = _Asker(target, journal, chosen, reporter)
        for way in ways_of(endpoint):
            settings = {"seed": chosen % SEEDS} | ({} if access == "samples" else {"temperature": 0})
            trial = by_way(start, way, lists=access in (None, "top-k"))
            if not (opened := open_way(endpoint, trial, OPEN_PROMPTS[0], settings)):
                continue
            target.setups[way] = opened[0]
            if access == "top-k" and not opened[0].top:
                raise ModelprintError(f"{endpoint.name} gives no log-probabilities; leave out --access")
            pinner = _Pinner(asker, way, rule, SECOND_WAY if references else 1)
            if pinned := pinner.with_lists() if opened[0].top else pinner.with_text(access):
                references[way], own = pinned
                kept += own
        if not references:
            raise no_answer(endpoint)
    model = asker.served.get("model", start.model)
    identity = ModelIdentity(
        name=storable(f"{endpoint.name} ({model})" if model else endpoint.name), digest=""
    )
    made = Pin(
        seed=chosen, rule=rule, model=identity, asked_for=start.model, served=asker.served,
        references=references, prompts=kept,
    )  # fmt: skip
    return made, journal


class _Asker:
    def __init__(self, target: Routed, journal: Journal, seed: int, reporter: Reporter) -> None:
        self.target, self.journal, self.seed, self.reporter = target, journal, seed, reporter
        self.served: dict[str, str] = {}
        self._is_proven = len(journal.entries) == 1

    def exchanges(self, queries: Sequence[Query], label: str | None = None) -> list[Exchange]:
        self._prove(queries)
        done = {
            q.name: Exchange.model_validate(kept)
            for q in queries
            if (kept := self.journal.entries.get(q.name))
        }
        missing = [query for query in queries if query.name not in done]
        with (self.reporter if label else Reporter()).stage(label or "", len(missing)) as advance:
            for exchange in self.target.ask(missing):
                done[exchange.query.name] = exchange
                if not exchange.failure:
                    self.journal.offer(exchange.query.name, exchange.model_dump(mode="json"))
                advance(1)
        for exchange in done.values():
            for field in ("model", "provider"):
                said = exchange.served.get(field)
                if said and self.served.setdefault(field, said) != said:
                    raise _mixed(self.target.name, f"names both {self.served[field]} and {said}")
        failures = [exchange.failure for exchange in done.values() if exchange.failure]
        if label and 2 * len(failures) > len(queries):
            raise ModelprintError(
                f"most requests to {self.target.name} failed ({failures[-1]}); mend that, and run this again"
            )
        return [done[query.name] for query in queries]

    def _prove(self, queries: Sequence[Query]) -> None:
        """Kept answers serve only if the endpoint still gives them."""
        kept = [query for query in queries if query.name in self.journal.entries][-PROOFS:]
        if self._is_proven or not kept:
            return
        self._is_proven = True
        fresh = list(self.target.ask(kept))
        if all(
            answers.are_alike(Exchange.model_validate(self.journal.entries[e.query.name]), e) for e in fresh
        ):
            self.reporter.note(f"Resuming, with {len(self.journal.entries) - 1} answers.")
        else:
            self.journal.discard()
            self.journal.offer("seed", self.seed)


class _Pinner:
    def __init__(self, asker: _Asker, way: Way, rule: PinRule, share: float) -> None:
        self.asker, self.way, self.rule, self.share = asker, way, rule, share
        self.rng, self.rounds = random.Random(f"{asker.seed} {way}"), count()

    def with_lists(self) -> tuple[Reference, list[Prompt]]:
        texts = prompts.draw(self.way, round(self.share * SCREENED), self.rng)
        screened = [
            Prompt(way=self.way, text=text, tokens=answer.prompt_tokens, top=answer.top)
            for text, answer in self._ask(texts, "Finding near ties", "top-k")
            if answer.top
        ]
        if 2 * len(screened) < len(texts):
            raise ModelprintError(
                f"{self.asker.target.name} often gives no log-probabilities; pass --access greedy"
            )
        greeting = screened.pop(greeting_among(screened))
        tops = {prompt.text: prompt.top for prompt in screened[: round(self.share**0.5 * FOR_NOISE)]}
        noise = [
            round(answers.gap_of(answers.differences(tops[text], answer.top, self.rule.compared)), 5)
            for text, answer in self._again(list(tops), "top-k")
            if answer.top
        ]
        if not noise or sum(gap > WILD_GAP for gap in noise) > MOST_WILD * len(noise):
            raise _mixed(self.asker.target.name, "gives one prompt wholly different answers")
        reference = Reference(
            shows="top-k", greeting=greeting, noise=noise, logit_step=answers.rounding_of(greeting.top)
        )
        chosen = nearest_ties(screened, Yardstick(reference, self.rule), round(self.share * KEPT))
        return reference, [screened[index] for index in chosen]

    def with_text(self, access: Shows | None) -> tuple[Reference, list[Prompt]] | None:
        text, *texts = prompts.draw(self.way, round(self.share * KEPT) + 1, self.rng)
        greeting = Prompt(way=self.way, text=text)
        steps = is_sampling(
            lambda number: self._query(f"greeting {number}", text, "greedy"), self.rule.opening
        )
        if access == "samples" or driven(steps, self.asker.exchanges):
            return self._with_samples(greeting, texts[:SAMPLED_PROMPTS]) if self.share == 1 else None
        first = {
            text: one for text, one in self._ask(texts, "Asking for replies", "greedy") if one.text.strip()
        }
        again = {text: one.text for text, one in self._again(list(first), "greedy") if one.text.strip()}
        if len({one.text for one in first.values()}) < len(texts) / 4 or not again:
            raise ModelprintError(
                f"{self.asker.target.name} answers most prompts alike, or not at all; pin it by a route "
                "with no filter"
            )
        kept = [
            Prompt(
                way=self.way,
                text=text,
                tokens=first[text].prompt_tokens,
                replies=sorted({first[text].text, reply}),
            )
            for text, reply in again.items()
        ]
        agreed = [answers.agreed_for(first[text].text, reply) for text, reply in again.items()]
        # Noise parts two replies at any point, and another model at their start.
        parted = [length for length in agreed if length is not None]
        at_once = sum(length < self.rule.opening for length in parted)
        if at_once > 2 * MOST_WILD * len(agreed) and at_once > 0.8 * len(parted):
            raise _mixed(self.asker.target.name, "gives one prompt wholly different answers")
        return Reference(shows="greedy", greeting=greeting, agreed_for=agreed), kept

    def _with_samples(self, greeting: Prompt, texts: list[str]) -> tuple[Reference, list[Prompt]]:
        drawn = self._ask(texts * SAMPLES, "Drawing samples", "samples")
        kept = [
            Prompt(
                way=self.way, text=text, tokens=own[0].prompt_tokens, replies=[one.first_word for one in own]
            )
            for text in texts
            if (own := [answer for asked, answer in drawn if asked == text])
        ]
        return Reference(shows="samples", greeting=greeting), kept

    def _again(self, texts: list[str], shows: Shows) -> list[tuple[str, Answer]]:
        """In other batches, and from the server's own cache of prefixes: all that sets off its noise."""
        return self._ask(self.rng.sample(texts, len(texts)), "Measuring its noise", shows, cached=True)

    def _ask(self, texts: list[str], label: str, shows: Shows, **more: Any) -> list[tuple[str, Answer]]:
        number = next(self.rounds)
        queries = [self._query(f"{number} {index}", text, shows, **more) for index, text in enumerate(texts)]
        return [
            (one.query.text, answer)
            for one in self.asker.exchanges(queries, label)
            if (answer := answer_of(one))
        ]

    def _query(self, name: str, text: str, shows: Shows, **more: Any) -> Query:
        settings = prompts.settings_for(shows, None, self.rule.reply_tokens) | more
        return prompts.query(
            f"{self.way} {shows} {name}", "secret", self.way, text, self.asker.seed, **settings
        )


def _mixed(name: str, how: str) -> ModelprintError:
    return ModelprintError(
        f"{name} {how}, so several models answer there; turn its fallbacks off, or pin one by its own name"
    )
