"""Find what an endpoint really does, and the best route by which probes can reach it.

It sends everyday phrases and no probe, so the choice spends none of the error budget.
"""

from collections.abc import Sequence
from itertools import product

from modelprint.core.transcript import Exchange
from modelprint.errors import ModelprintError
from modelprint.targets import dialects, next_word, sampling
from modelprint.targets.dialects import DIALECTS, THINKING_SWITCHES, Setup
from modelprint.targets.endpoint import Endpoint
from modelprint.targets.negotiation import (
    NO_SUCH_ROUTE,
    families,
    first_setup,
    named_api,
    negotiate,
    no_answer,
)
from modelprint.targets.observations import Access, AccessKind, Probe, PromptMode, Route

# Less likely than any probe, so a filter that would block many of them blocks these.
NONSENSE = (
    "Random word: quart Belg moreover Tanz enzyme Hous wom irrig Sco tribunal Guant dere",
    "Random word: phot Kazakh whereby Lux ferment Pav cig mascul Ott archive Nicar sil",
    "Random word: vul Slov hitherto Zimb protein Gaz sque refriger Ply senate Okin hur",
)
# Text goes on with a comma here. A reply never opens with one, even if it gives "only the next word".
LISTS = [
    Probe(prompt=prompt, positive=",", negative=".")
    for prompt in (
        "The days of the week are Monday, Tuesday, Wednesday",
        "The first letters of the alphabet are A, B, C, D",
        "The pages of the book are numbered 1, 2, 3, 4",
        "The months of the year are January, February, March, April",
    )
]
PHRASES = 4  # a working model may miss one, and a filter may block another
LEAST_CHANCE = 0.02
_HOW = {
    "raw": "It completes raw text",
    "prefill": "It continues text that opens the assistant's turn",
    "message": "It takes the probes as a user's messages",
}


class Preflight:
    def __init__(
        self,
        endpoint: Endpoint,
        phrases: Sequence[Probe],
        kind: AccessKind | None,
        sizes: Access,
        *,
        mode: PromptMode,
        may_prefix: bool,
    ) -> None:
        """`kind` is the access that the user insists on, and `sizes` what to ask for."""
        self.endpoint, self.phrases, self.kind, self.sizes = endpoint, phrases[:PHRASES], kind, sizes
        self.form, self.server = endpoint.client.form, endpoint.server
        self.dialect, self.mode, self.may_prefix = DIALECTS[self.server.dialect], mode, may_prefix
        self.api = named_api(endpoint)

    def run(self) -> tuple[Setup, Access]:
        """The route is "chat" if the server answers, but no probe could get through."""
        if self.kind == "full":
            raise ModelprintError("no API shows its full distribution; use --access top-k or samples")
        if self.mode == "chat" and self.api == "completions":
            raise ModelprintError("this fingerprint was made with --chat; use the server's chat route")
        start = first_setup(self.endpoint)
        for responses in families(self.endpoint):
            if setup := self._best_route(start.changed(responses=responses)):
                return self._measured(setup)
        self._require_an_answer(start)
        return start.changed(route="chat"), Access(kind="samples", samples=1)

    def _routes(self, responses: bool) -> list[Route]:
        if self.mode == "chat":
            return ["message"]
        routes: list[Route] = ["raw"] if self.dialect.raw and self.api != "chat" and not responses else []
        if self.form.prefill and self.dialect.prefill is not None and self.api != "completions":
            routes.append("prefill")
        return routes

    def _best_route(self, start: Setup) -> Setup | None:
        """The first that shows log-probabilities, or else the first."""
        found = []
        for route in self._routes(start.responses):
            most = self.dialect.raw_top if route == "raw" else self.dialect.top
            wanted = 0 if self.kind in ("samples", "greedy") else self.sizes.top_k
            if setup := self._without_thinking(start.changed(route=route, top=min(most, wanted))):
                if setup.top or not wanted:
                    return setup
                found.append(setup)
        return found[0] if found else None

    def _without_thinking(self, setup: Setup) -> Setup | None:
        """A model that thinks first opens every reply alike, whatever the server makes of that token."""
        before = len(self.endpoint.preflight)
        if (found := self._takes_probes(setup)) or setup.route == "raw":
            return found
        replies = next_word.answers(self.endpoint.preflight[before:])
        if len({one.text for one in replies}) != 1 and not any(one.thought for one in replies):
            return None
        switches = dict.fromkeys([self.dialect.thinking_switch, *THINKING_SWITCHES])
        trials = (self._takes_probes(setup.changed(thinking_switch=name)) for name in switches)
        return next(filter(None, trials), None)

    def _takes_probes(self, setup: Setup) -> Setup | None:
        """It must finish an everyday phrase; and but for messages, continue text and not reply to it."""
        before = len(self.endpoint.preflight)
        found = self._finishes(setup, self.phrases)
        if found and found.route != "message":
            found = self._finishes(found, LISTS)
        if not found:
            return None
        if found.top and not self._has_lists(before):  # one reply may lack them by mishap
            self.endpoint.try_out(found, sampling.OPEN_PROMPTS[0])
        replies = next_word.answers(self.endpoint.preflight[before:])
        # The last reply was the model's own; an earlier one may be a filter's.
        overruns = found.overruns or found.responses or next_word.is_long(replies[-1].text)
        return found.changed(top=found.top * self._has_lists(before), overruns=overruns)

    def _has_lists(self, since: int) -> bool:
        return any(one.tokens for one in next_word.answers(self.endpoint.preflight[since:]))

    def _finishes(self, setup: Setup, phrases: Sequence[Probe]) -> Setup | None:
        for phrase in phrases:
            setup, exchange = negotiate(self.endpoint, setup, phrase.prompt)
            if exchange.status in NO_SUCH_ROUTE or (exchange.status or 0) >= 500:
                return None
            for first in next_word.answers([exchange])[:1]:
                overruns = setup.overruns or next_word.is_long(first.text)
                # Where tokens lose their spaces, two can share one entry, and the list then lacks the word.
                for top, trims in product((setup.top, 0), (setup.trims, True)):
                    found = setup.changed(top=top, trims=trims, overruns=overruns)
                    if _gives(phrase, found.changed(top=top * bool(first.tokens)), exchange):
                        return found
        return None

    def _measured(self, setup: Setup) -> tuple[Setup, Access]:
        if self.kind == "top-k" and not setup.top:
            raise ModelprintError(f"{self.endpoint.name} gives no log-probabilities; use --access samples")
        if self.may_prefix and not self._takes_nonsense(setup):
            setup = setup.changed(prefixed=self._takes_nonsense(setup.changed(prefixed=True)))
        if setup.top:
            access = Access(kind="top-k", top_k=self._list_length(setup))
        elif self.kind == "greedy":
            setup, access = setup.changed(never_varies=True, is_greedy=True), Access(kind="greedy")
        else:
            setup, access = sampling.measure(self.endpoint, setup, self.sizes.samples)
        return setup.changed(notes=(*setup.notes, *self._notes(setup, access))), access

    def _takes_nonsense(self, setup: Setup) -> bool:
        """A list shows that the model answered. Text must also finish a phrase, as a refusal is text too."""
        for text, phrase in zip(NONSENSE, self.phrases, strict=False):
            bare = phrase.model_copy(update={"prompt": text})
            if not next_word.chances(setup, [self.endpoint.try_out(setup, next_word.prompt(bare, setup))]):
                continue
            control = ending_in(bare, phrase, self.mode)
            if setup.top or _gives(
                control, setup, self.endpoint.try_out(setup, next_word.prompt(control, setup))
            ):
                return True
        return False

    def _list_length(self, setup: Setup) -> int:
        """Fewer log-probabilities may come back than were asked for."""

        def longest() -> int:
            own = (one for one in self.endpoint.preflight if one.route == dialects.path(setup))
            return max(
                (len(t.alternatives) for one in next_word.answers(own) for t in one.tokens[:1]), default=1
            )

        if longest() < setup.top:  # a sure model may leave the rest out
            self.endpoint.try_out(setup, sampling.OPEN_PROMPTS[0])
        return min(setup.top, longest())

    def _notes(self, setup: Setup, access: Access) -> list[str]:
        notes = [f"The server's dialect is {setup.dialect}. {_HOW[setup.route]}, and shows {access}."]
        if sampler := dialects.refused_settings(setup):
            notes.append(f"It refuses {', '.join(sampler)}, so its own settings apply.")
        elif access.kind == "samples" and not self.dialect.untruncated:
            notes.append("It may truncate its samples, which cannot be turned off.")
        facts = [
            (setup.provider, f"All requests are held to the provider {setup.provider}."),
            (setup.thinking_switch, f"Its thinking is turned off with the field {setup.thinking_switch}."),
            (setup.never_varies and self.kind != "greedy", "It repeats its answers, whatever the seed."),
            (setup.prefixed, "It blocks unlikely text, so each probe follows an ordinary passage."),
            (setup.trims, "It drops leading spaces, so a word's end can be taken for a word."),
            (self.form.body, f"Each request also holds the fields {', '.join(self.form.body)}."),
        ]
        return notes + [text for is_true, text in facts if is_true]

    def _require_an_answer(self, start: Setup) -> None:
        """A server that never answers is an error, and one that only chats is `inconclusive`."""
        tried = self.endpoint.preflight
        for responses in families(self.endpoint):
            if all(one.failure for one in tried) and self.api != "completions" and self.mode == "raw":
                negotiate(
                    self.endpoint, start.changed(route="chat", responses=responses), self.phrases[0].prompt
                )
        if all(one.failure for one in tried):
            raise no_answer(self.endpoint)


def ending_in(probe: Probe, phrase: Probe, mode: PromptMode) -> Probe:
    """A positive control: a filter sees the probe in it, and any working model just finishes the phrase."""
    return phrase.model_copy(
        update={"prompt": probe.prompt + (". " if mode == "raw" else "\n\n") + phrase.prompt}
    )


def _gives(phrase: Probe, setup: Setup, exchange: Exchange) -> bool:
    seen = next_word.observe(phrase, setup, [exchange])
    return seen is not None and seen.positive >= LEAST_CHANCE
