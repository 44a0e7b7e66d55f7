"""Find what an endpoint really does, and the strongest test that is valid there.

It sends everyday phrases and no probe, so the choice of test spends none of the error budget.
"""

import re
from collections.abc import Sequence
from typing import Any

from modelprint.errors import ModelprintError
from modelprint.store.lineage import Probe, PromptMode
from modelprint.store.observations import Access, AccessKind, Exchange, Route, Setup
from modelprint.targets import next_word
from modelprint.targets.dialects import DIALECTS, Ask, refused_settings
from modelprint.targets.endpoint import Endpoint

QUESTION = "preflight"
# Several, as a model may be sure of what follows any one of them.
OPEN_PROMPTS = (
    "A list of random names: Anna, Omar,",
    "Here is a random English word: the",
    "Unrelated nouns, in no order: ladder, opinion, moss,",
)
CHAT_PROMPT = "Write one sentence about the sea."
CHAT_TOKENS = 16
# Less likely than any probe, so a filter that would block many of them blocks this.
NONSENSE = Probe(
    prompt="Random word: quart Belg moreover Tanz enzyme Hous wom irrig Sco tribunal Guant dere",
    positive=" the",
    negative=" a",
)
PHRASES = 3  # a working model may miss one, and a filter may block another
SHORT_LIST = 5  # the longest that every server with log-probabilities allows
SLOTS = 4  # llama.cpp's default limit on `n`
REPEATS = 8
LEAST_CHANCE = 0.02
_NO_SUCH_ROUTE = (404, 405, 501)
_HOW = {
    "raw": "It completes raw text",
    "prefill": "It continues text that opens the assistant's turn",
    "message": "It takes the probes as a user's messages",
    "chat": "It takes only chat messages, which calls for the residual test",
}
_INDIRECT = "It does not open a reply with the answer, which calls for the residual test"


class Preflight:
    def __init__(
        self,
        endpoint: Endpoint,
        phrases: Sequence[Probe],
        kind: AccessKind | None,
        access: Access,
        *,
        mode: PromptMode,
        may_cover: bool,
    ) -> None:
        """`kind` is the access that the user insists on; `access` holds the sizes to ask for."""
        self.endpoint, self.phrases, self.kind, self.access = endpoint, phrases[:PHRASES], kind, access
        self.form, self.dialect = endpoint.client.form, DIALECTS[endpoint.dialect]
        self.refusals: list[Exchange] = []
        self.mode, self.may_cover = mode, may_cover

    def run(self) -> tuple[Setup, Access]:
        if self.kind == "full":
            raise ModelprintError("no API shows its full distribution; use --access top-k or samples")
        if self.mode == "chat" and self.endpoint.api == "completions":
            raise ModelprintError("this fingerprint was made with --chat; use the server's chat route")
        model, notes = self._model()
        start = Setup(dialect=self.endpoint.dialect, model=model)
        texts = []  # routes that take probes, but show no log-probabilities
        for route in self._probe_routes():
            if setup := self._try_probes(start, route):
                if setup.top:
                    return self._described(*self._with_lists(setup), notes)
                texts.append(setup)
                if self.kind in ("samples", "greedy"):
                    break
        if texts and self.kind != "top-k":
            return self._described(*self._with_samples(texts[0]), notes)
        chat = None if texts or self.endpoint.api == "completions" else self._try_chat(start)
        if self.kind == "top-k" and (texts or (chat and not chat.top)):
            raise ModelprintError(
                f"{self.endpoint.client.name} gives no log-probabilities; use --access samples"
            )
        if chat:
            return self._described(
                chat, Access(kind="top-k" if chat.top else "samples", top_k=chat.top or 1, samples=1), notes
            )
        raise self._unusable()

    def _model(self) -> tuple[str | None, list[str]]:
        listed, named = self.endpoint.models, self.form.model
        if not named and len(listed) > 1:
            raise ModelprintError(
                f"the server has several models, such as {listed[0]}; choose one with --model"
            )
        # It would answer to any name, so the verdict must carry the real one.
        if self.endpoint.dialect == "llama.cpp" and len(listed) == 1 and named not in (None, *listed):
            return listed[0], [f"The server has no model {named}. Its only one, {listed[0]}, is checked."]
        return named or next(iter(listed), None), []

    def _probe_routes(self) -> list[Route]:
        if self.mode == "chat":
            return ["message"]
        routes: list[Route] = ["raw"] if self.dialect.raw and self.endpoint.api != "chat" else []
        if self.form.prefill and self.dialect.prefill is not None and self.endpoint.api != "completions":
            routes.append("prefill")
        return routes

    def _on(self, setup: Setup, route: Route) -> Setup:
        most = self.dialect.raw_top if route == "raw" else self.dialect.top
        top = 0 if self.kind in ("samples", "greedy") else min(most, self.access.top_k)
        return _changed(setup, route=route, top=top)

    def _try_probes(self, start: Setup, route: Route) -> Setup | None:
        """The route takes probes if it continues an everyday phrase, and does not reply to it."""
        setup = self._on(start, route)
        for phrase in self.phrases:
            setup, exchange = self._negotiate(setup, phrase.prompt, 1)
            if exchange.failure:
                if exchange.status in _NO_SUCH_ROUTE or (exchange.status or 0) >= 500:
                    return None
                continue
            first = next_word.answers([exchange])[0]
            overruns = next_word.is_long(next_word.continuation(phrase.prompt, first))
            # A new turn may open with the missing word too, but without its space.
            spaced = next_word.continuation(phrase.prompt, first).startswith(" ")
            continues = route == "raw" or (route == "prefill" and spaced)
            for trims in (False, True) if continues else (False,):
                found = _changed(setup, top=setup.top if first.tokens else 0, trims=trims, overruns=overruns)
                seen = next_word.observe(phrase, found, [exchange])
                if seen and seen.positive >= LEAST_CHANCE:
                    return found
        return None

    def _try_chat(self, start: Setup) -> Setup | None:
        setup = self._on(start, "chat")
        for _ in range(2):
            setup, exchange = self._negotiate(setup, CHAT_PROMPT, CHAT_TOKENS)
            if not exchange.failure:
                first = next_word.answers([exchange])[0]
                return setup if first.tokens else _changed(setup, top=0)
            if exchange.status in _NO_SUCH_ROUTE:
                break
        return None

    def _negotiate(self, setup: Setup, prompt: str, tokens: int) -> tuple[Setup, Exchange]:
        """Ask, giving up whatever the server objects to. A setup is kept only if it got an answer."""
        trial = setup
        while True:
            (exchange,) = self.endpoint.send(trial, [Ask(QUESTION, prompt, tokens)])
            if not exchange.failure:
                if trial.reasons or not any(one.thought for one in next_word.answers([exchange])):
                    return trial, exchange
                trial = _changed(trial, reasons=True)
                continue
            self.refusals.append(exchange)
            lesser = self._lesser(trial, exchange) if exchange.status in (400, 403, 422) else None
            if lesser is None:
                return setup, exchange
            trial = lesser

    def _lesser(self, setup: Setup, refusal: Exchange) -> Setup | None:
        words = set(re.findall(r"\w+", (refusal.failure or "").lower()))
        optional = [*self.dialect.neutral, *self.dialect.no_thinking]
        sent = {*refusal.request, *self.dialect.neutral} - set(setup.refused)
        length = "max_tokens" if setup.route == "raw" else self.dialect.chat_length
        if named := [name for name in (*optional, length) if name in words and name in sent]:
            return _changed(setup, refused=(*setup.refused, *named))
        about_lists = any("logprob" in word or word == "top_n_tokens" for word in words)
        if refusal.status == 403 and not about_lists:
            return None
        if setup.top:
            return _changed(setup, top=SHORT_LIST if setup.top > SHORT_LIST else 0)
        unnamed = [name for name in optional if name in sent]
        return _changed(setup, refused=(*setup.refused, *unnamed)) if unnamed else None

    def _with_lists(self, setup: Setup) -> tuple[Setup, Access]:
        """Fewer log-probabilities may come back than were asked for."""
        (exchange,) = self.endpoint.send(setup, [Ask(QUESTION, OPEN_PROMPTS[0])])
        lengths = [
            len(token.alternatives) for one in next_word.answers([exchange]) for token in one.tokens[:1]
        ]
        return setup, Access(kind="top-k", top_k=min([setup.top, *lengths]))

    def _with_samples(self, setup: Setup) -> tuple[Setup, Access]:
        if self.kind == "greedy":
            return setup, Access(kind="greedy")
        # Samples of a greedy server only cost more; one sample taken for the likeliest word misleads.
        repeated = 0
        for prompt in OPEN_PROMPTS:
            choices, answered, varies = self._sample(setup, prompt)
            if varies:
                return _changed(setup, choices=choices), Access(kind="samples", samples=self.access.samples)
            repeated += answered >= REPEATS // 2
        if repeated == len(OPEN_PROMPTS):
            return setup, Access(kind="greedy")
        return setup, Access(kind="samples", samples=self.access.samples)

    def _sample(self, setup: Setup, prompt: str) -> tuple[int, int, bool]:
        """How many samples a request can hold, how many repeats were answered, and whether replies varied."""

        def draw(choices: int) -> tuple[str, ...]:
            exchanges = self.endpoint.send(setup, [Ask(QUESTION, prompt, choices=choices)])
            return tuple(one.text for one in next_word.answers(exchanges))

        drawn = draw(SLOTS) if self.dialect.many else ()
        choices = SLOTS if len(drawn) == SLOTS and len(set(drawn)) > 1 else 1
        # One request at a time: a fixed seed or a cache repeats whole replies.
        replies, answered = {drawn} if choices > 1 else set(), 0
        for _ in range(REPEATS // choices):
            again = draw(choices)
            replies |= {again} if again else set()
            answered += len(again)
            if len(replies) > 1:
                break
        return choices, answered, len(replies) > 1

    def _described(self, setup: Setup, access: Access, notes: list[str]) -> tuple[Setup, Access]:
        if self.may_cover and setup.route != "chat" and self._blocks(setup):
            setup = _changed(setup, covered=not self._blocks(_changed(setup, covered=True)))
        shown = "its text alone" if setup.route == "chat" and not setup.top else access
        how = _INDIRECT if (self.mode, setup.route) == ("chat", "chat") else _HOW[setup.route]
        notes = [*notes, f"The server's dialect is {setup.dialect}. {how}, and shows {shown}."]
        if sampler := refused_settings(setup):
            notes.append(f"It refuses {', '.join(sampler)}, so its own settings apply.")
        elif access.kind == "samples" and not self.dialect.untruncated:
            notes.append("It may truncate its samples, which cannot be turned off.")
        if setup.covered:
            notes.append("It blocks unlikely text, so each probe follows an ordinary passage.")
        if setup.trims:
            notes.append("It drops leading spaces, so a word's end can be taken for a word.")
        return _changed(setup, notes=tuple(notes)), access

    def _blocks(self, setup: Setup) -> bool:
        exchanges = self.endpoint.send(setup, next_word.asks(QUESTION, NONSENSE, setup, 1))
        return next_word.observe(NONSENSE, setup, exchanges) is None

    def _unusable(self) -> ModelprintError:
        name, failures = self.endpoint.client.name, self.refusals
        if len(failures) < len(self.endpoint.exchanges) and not any(
            e.status in _NO_SUCH_ROUTE for e in failures
        ):
            return ModelprintError(
                f"{name} answers, but cannot finish everyday phrases; check it, or try --api chat"
            )
        # Of several routes' failures, a missing route says least.
        telling = max(
            failures,
            key=lambda e: ("model" in (e.failure or "").lower(), e.status not in _NO_SUCH_ROUTE),
            default=None,
        )
        cause = telling.failure if telling else "it has no such route"
        advice = "check the key" if telling and telling.status == 403 else "check the URL and --model"
        return ModelprintError(f"{name} gave no usable completion: {cause}; {advice}")


def _changed(setup: Setup, **changes: Any) -> Setup:
    return setup.model_copy(update=changes)
