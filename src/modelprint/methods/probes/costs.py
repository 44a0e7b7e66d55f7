"""How many queries a check takes, and a smaller check where they are capped."""

import math
from dataclasses import replace

from modelprint.core.budget import Budget
from modelprint.core.results import Cost
from modelprint.errors import ModelprintError
from modelprint.methods.probes.calibration import calibrate
from modelprint.methods.probes.interview import ProbeCheck
from modelprint.methods.probes.schema import LineageFingerprint
from modelprint.methods.probes.scores import Scorer
from modelprint.methods.probes.verdict import schedule
from modelprint.store.schema import Method
from modelprint.targets.observations import Access

LEAST_PROBES, LEAST_SAMPLES = 8, 8
LETTERS_PER_TOKEN = 4
TEMPLATE_TOKENS = 40  # a chat template with a short system prompt
PREFLIGHT = (3, 24)  # a server that never varies takes more, but is then asked each probe once


def queries(fingerprint: LineageFingerprint, method: Method, planned: int, samples: int) -> tuple[int, int]:
    """The fewest and the most that an endpoint is asked after the preflight, with the controls."""
    rule, counts = fingerprint.rule, [count for count, _ in schedule(planned, method, fingerprint.rule)]

    def total(probes: int, positives: int, repeats: int, respelt: int) -> int:
        controls = positives * min(rule.control_samples, samples) + repeats * (samples == 1)
        half = min(samples, 4 * math.ceil(samples / 8))
        return probes * samples + controls + respelt * half * (fingerprint.prompt_mode == "chat")

    first, repeats = counts[0], min(counts[0], rule.first_repeats)
    positives = min(planned, max(rule.least_positives, planned // rule.probes_per_positive))
    return (
        total(first, max(1, first // rule.probes_per_positive), repeats, min(first, rule.respelt_probes)),
        total(planned, positives, repeats + rule.later_repeats * (len(counts) - 1), planned),
    )


def best_p_value(fingerprint: LineageFingerprint) -> float:
    """The base's own, from all its probes."""
    scorer = Scorer(fingerprint, "default", Access(), list(range(fingerprint.size)))
    calibration = calibrate(scorer, fingerprint.rule)
    return max(
        1e-300,
        calibration.p_value(calibration.base)
        / schedule(fingerprint.size, "default", fingerprint.rule)[-1][1],
    )


def fitted(check: ProbeCheck, budget: Budget) -> tuple[ProbeCheck, int]:
    """Plan a smaller test if need be, before any probe is sent, so that it gets all of alpha."""
    fingerprint, terms, access, setup = (
        check.fingerprint,
        check.terms,
        check.conditions.access,
        check.conditions.setup,
    )
    count, samples, left = terms.window.count, access.queries_per_probe, budget.left
    if not setup:
        return check, (count + len(fingerprint.sanity_prompts)) * samples

    def most() -> int:
        return queries(fingerprint, terms.method, count, samples)[1]

    while left is not None and setup.route != "chat" and most() > left:
        if samples > LEAST_SAMPLES:
            samples = max(LEAST_SAMPLES, min(samples - 1, left // count))
        elif count > LEAST_PROBES:
            count = max(LEAST_PROBES, min(count - 1, left // samples))
        else:
            raise ModelprintError(
                f"the smallest test here takes {budget.spent + most()} queries; raise --max-queries"
            )
    access = access.model_copy(update={"samples": samples}) if access.kind == "samples" else access
    terms = terms.model_copy(update={"window": terms.window.model_copy(update={"count": count})})
    return replace(
        check, terms=terms, conditions=check.conditions.model_copy(update={"access": access})
    ), most()


def estimate(fingerprint: LineageFingerprint, method: Method, samples: int) -> list[Cost]:
    letters = max(len(probe.prompt) for probe in fingerprint.questions)
    costs = []
    for test, each in (("probes, with log-probabilities", 1), ("probes, with text alone", samples)):
        counts = queries(fingerprint, method, fingerprint.size, each)
        fewest, most = (count + extra for count, extra in zip(counts, PREFLIGHT, strict=True))
        read = most * (letters // LETTERS_PER_TOKEN + TEMPLATE_TOKENS)
        costs.append(Cost(test=test, fewest=fewest, most=most, input_tokens=read, output_tokens=most))
    return costs
