"""Gather the evidence on a suspect whose weights are at hand."""

import secrets

from modelprint.lineage.verdict import Seen, choose_rule, decide
from modelprint.models.chat import require_template
from modelprint.models.loading import Source
from modelprint.progress import Reporter
from modelprint.store.lineage import LineageFingerprint
from modelprint.store.observations import Access
from modelprint.store.record import LocalEvidence, Terms
from modelprint.targets.local import ask, observe


def question_model(
    fingerprint: LineageFingerprint,
    source: Source,
    terms: Terms,
    access: Access,
    seed: int | None,
    reporter: Reporter,
) -> LocalEvidence:
    rule, questions = choose_rule(fingerprint, terms.method, terms.alpha, terms.z), fingerprint.questions
    # One batch costs less than three, so the model answers every probe, and the test reads those it needs.
    with reporter.stage("Asking the suspect", len(questions)) as advance, source.open(exact=True) as model:
        if fingerprint.prompt_mode == "chat":
            require_template(model, "check it with a fingerprint that was made without --chat")
        answers = ask(model, questions, fingerprint.prompt_mode, advance)
    seen = observe(answers, access, secrets.randbits(63) if seed is None else seed)
    canaries, used = seen[fingerprint.size :], []

    def read(wanted: range) -> Seen:
        used.extend(seen[wanted.start : wanted.stop])
        return used[wanted.start :]

    decide(
        fingerprint, canaries, read, planned=fingerprint.size, access=access, method=terms.method, rule=rule
    )
    return LocalEvidence(access=access, canaries=canaries, probes=used)
