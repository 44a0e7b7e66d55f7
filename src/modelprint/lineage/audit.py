"""Gather the evidence on a suspect behind an API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from modelprint.errors import ModelprintError
from modelprint.lineage import chats, residual
from modelprint.lineage.verdict import Seen, choose_rule, decide
from modelprint.models.options import LoadOptions
from modelprint.progress import Reporter
from modelprint.store import commitment
from modelprint.store.lineage import LineageFingerprint, Probe
from modelprint.store.observations import Access, AccessKind, Setup
from modelprint.store.record import EndpointEvidence, PanelScores, Terms
from modelprint.targets import next_word
from modelprint.targets.endpoint import Endpoint
from modelprint.targets.preflight import Preflight

CANARY_SAMPLES = 4
FIRST_LISTS = 8
LEAST_PROBES, LEAST_SAMPLES = 8, 8


@dataclass
class Audit:
    fingerprint: LineageFingerprint
    endpoint: Endpoint
    terms: Terms
    reporter: Reporter
    asked: int = 0  # probes that have been sent, or are on their way
    has_begun: bool = False  # the preflight is over

    def run(self, kind: AccessKind | None, sizes: Access, options: LoadOptions) -> EndpointEvidence:
        with self.reporter.stage("Preflight", 1) as advance:
            mode, may_cover = self.fingerprint.prompt_mode, self.terms.method == "default"
            setup, access = Preflight(
                self.endpoint, self._easiest_canaries(), kind, sizes, mode=mode, may_cover=may_cover
            ).run()
            advance(1)
        self.reporter.note(" ".join(setup.notes))
        panel, self.has_begun = None, True
        if setup.route == "chat":
            panel = self._chat(setup, options)
        else:
            access = self._within_budget(access)
            self._probe(setup, access)
        return EndpointEvidence(setup=setup, access=access, exchanges=self.endpoint.exchanges, panel=panel)

    def _chat(self, setup: Setup, options: LoadOptions) -> PanelScores | None:
        if self.terms.method == "paper":
            raise ModelprintError("the paper's test needs raw completions; use --method default")
        if residual.unsuitable(self.fingerprint):
            return None
        looks = residual.schedule(bool(setup.top), self.endpoint.client.left)
        digest, panel = commitment.digest(self.fingerprint), None

        def lists(numbers: range, temperature: float | None) -> list[chats.Slot]:
            asks = [chats.ask(digest, number, temperature) for number in numbers]
            with self.reporter.stage("Asking for lists", len(asks)) as advance:
                return chats.slots(self.endpoint.send(setup, asks, advance))

        # An endpoint that writes no lists is found out before any model is fetched, and
        # a model that is missing before most of the requests are paid for.
        tried, asked = chats.temperatures(setup), min(FIRST_LISTS, looks[0][0])
        first = {t: lists(range(n, asked, len(tried)), t) for n, t in enumerate(tried)}
        if sum(len({slot.reply for slot in found}) for found in first.values()) < 2:
            return None
        from modelprint.lineage.readers import Readers  # brings in PyTorch

        readers = Readers(self.fingerprint, options, self.reporter)
        for count, share in looks:
            lists(range(asked, count), max(tried, key=lambda t: len(first[t])))  # no score has a say
            asked, slots = count, chats.slots(self.endpoint.exchanges)
            if len(slots) >= residual.LEAST_SLOTS:
                panel = readers.score(slots).model_copy(update={"spends": share})
                if residual.weigh(panel, self.terms.alpha) != "inconclusive":
                    break
        return panel

    def _easiest_canaries(self) -> list[Probe]:
        own = self.fingerprint.base.responses[self.fingerprint.size :]
        ranked = sorted(zip(self.fingerprint.canaries, own, strict=True), key=lambda pair: -pair[1].positive)
        return [canary for canary, _ in ranked]

    def _within_budget(self, access: Access) -> Access:
        """Plan a smaller test if need be, before any probe is sent, so that it gets all of alpha."""
        if (left := self.endpoint.client.left) is None:
            return access
        left -= len(self.fingerprint.canaries) * min(CANARY_SAMPLES, access.queries_per_probe)
        window = self.terms.window
        if access.kind == "samples":
            samples = min(access.samples, max(LEAST_SAMPLES, left // window.count))
            access = access.model_copy(update={"samples": samples})
        count = min(window.count, left // access.queries_per_probe)
        if count < (least := min(LEAST_PROBES, window.count)):
            needed = (self.endpoint.client.form.max_queries or 0) - left + least * access.queries_per_probe
            raise ModelprintError(f"the smallest test here takes {needed} queries; raise --max-queries")
        self.terms = self.terms.model_copy(update={"window": window.model_copy(update={"count": count})})
        return access

    def _probe(self, setup: Setup, access: Access) -> None:
        fingerprint, terms, each = self.fingerprint, self.terms, access.queries_per_probe
        canary_samples = min(CANARY_SAMPLES, each)
        most = len(fingerprint.canaries) * canary_samples + terms.window.count * each
        with self.reporter.stage("Asking the suspect", most) as advance:

            def observe(wanted: range) -> Seen:
                self.asked = wanted.stop
                return self._observe("probe", fingerprint.probes, wanted, setup, each, advance)

            everyday = range(len(fingerprint.canaries))
            canaries = self._observe("canary", fingerprint.canaries, everyday, setup, canary_samples, advance)
            rule = choose_rule(fingerprint, terms.method, terms.alpha, terms.z)
            decide(
                fingerprint,
                canaries,
                observe,
                planned=terms.window.count,
                access=access,
                method=terms.method,
                rule=rule,
            )

    def _observe(
        self,
        label: str,
        probes: Sequence[Probe],
        wanted: range,
        setup: Setup,
        samples: int,
        advance: Callable[[int], None],
    ) -> Seen:
        groups = [next_word.asks(f"{label} {index}", probes[index], setup, samples) for index in wanted]
        replies = iter(self.endpoint.send(setup, [ask for group in groups for ask in group], advance))
        return [
            next_word.observe(probes[index], setup, [next(replies) for _ in group])
            for index, group in zip(wanted, groups, strict=True)
        ]
