"""Applications that misbehave, or write their answers in their own way, on a simulated encoder."""

import hashlib
import itertools
import random
from collections import Counter

import numpy as np
import pytest
import simulated
from scipy import special
from simulated import EXACT, INTACT, LIGHT, SWAPPED, application

import modelprint

MADE = simulated.fingerprint()
CHECKS = 40


def verdicts(make, checks=CHECKS):
    return Counter(modelprint.verify(MADE, make(seed), seed=seed).verdict for seed in range(checks))


def hashed(seed, content):
    return random.Random(hashlib.sha256(bytes([seed]) + content).digest()).random()


def probabilities(splits, seed, content, classes=10):
    """Twins that hold differ a little, as real ones do."""
    shared, own = simulated.embedding(splits, seed, content), random.Random(str(simulated.name_of(content)))
    return special.softmax([shared.gauss(0, 2.5) + own.gauss(0, 0.02) for _ in range(classes)])


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_two_heads_behind_a_hash_are_not_accused(share):
    def balanced(seed):
        return lambda file: application(INTACT, seed + 100 * (hashed(seed, file) < share))(file)

    assert verdicts(balanced)["tampered"] == 0


@pytest.mark.parametrize("by_content", [False, True])
@pytest.mark.parametrize("refusal", ["Image rejected by content policy", "图片未通过审核"])
def test_a_filter_in_any_language_is_not_accused(refusal, by_content):
    def filtered(seed):
        def classify(file):
            subject = str(simulated.name_of(file)).encode() if by_content else file
            return refusal if hashed(seed, subject) < 0.3 else application(INTACT, seed)(file)

        return classify

    assert verdicts(filtered)["tampered"] == 0


@pytest.mark.parametrize(("splits", "cause"), [(LIGHT, "normalisation"), (SWAPPED, "training mode")])
def test_an_accusation_names_the_innocent_causes_that_twins_cannot_rule_out(splits, cause):
    results = [modelprint.verify(MADE, application(splits, seed), seed=seed) for seed in range(5)]
    assert {cause in result.reason for result in results if result.verdict == "tampered"} == {True}


def test_a_refusal_among_scores_is_no_answer():
    def filtered(seed):
        return lambda file: "Rejected" if hashed(seed, file) < 0.2 else probabilities(EXACT, seed, file)

    counts = verdicts(filtered)
    assert (counts["tampered"], counts["intact"] >= 0.8 * CHECKS) == (0, True)


@pytest.mark.parametrize("period", [2, 4, 5, 6, 12])
@pytest.mark.parametrize("has_model", [True, False])
def test_stale_and_time_driven_replies_are_never_intact(period, has_model):
    def stale(seed):
        clock, kept = itertools.count(), {}

        def classify(file):
            second = next(clock) // period
            return kept.setdefault(
                second, application(SWAPPED, seed)(file) if has_model else f"Wait {second % 7}"
            )

        return classify

    assert verdicts(stale, 15) == {"inconclusive": 15}


def test_one_copy_that_noise_turns_does_not_end_a_check():
    def noisy(seed):
        originals, copies = {file for pair in MADE.pairs for file in pair.files}, itertools.count()
        return lambda file: (
            "class 99" if file not in originals and next(copies) == 1 else application(EXACT, seed)(file)
        )

    assert verdicts(noisy, 10) == {"intact": 10}


def top(chances, count):
    return np.argsort(-chances)[:count].tolist()


FORMS = {
    "a confidence": lambda p: {"label": f"kind-{'abcdefghij'[p.argmax()]}", "confidence": p.max()},
    "a percentage": lambda p: f"kind-{'abcdefghij'[p.argmax()]} ({p.max():.1%})",
    "a whole percentage": lambda p: f"kind-{'abcdefghij'[p.argmax()]} {p.max():.0%}",
    "a bare number in the label": lambda p: f"kind-{'abcdefghij'[p.argmax()]} {100 * p.max():.0f}",
    "a class and a confidence": lambda p: f"[{p.argmax()}, {p.max()}]",
    "five classes": lambda p: top(p, 5),
    "whole percentages": lambda p: (100 * p).round().astype(int),
    "percentages": lambda p: (100 * p).round(2),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("splits", "right", "wrong"), [(EXACT, "intact", "tampered"), (SWAPPED, "tampered", "intact")]
)
def test_each_form_of_answer_reaches_the_right_verdict(form, splits, right, wrong):
    counts = verdicts(lambda seed: lambda file: FORMS[form](probabilities(splits, seed, file)), 20)
    assert (counts[wrong], counts[right] >= 15) == (0, True)


def test_a_confidence_shows_a_change_that_keeps_every_label():
    def confident(seed):
        return lambda file: {
            "label": application(EXACT, seed)(file),
            "confidence": probabilities(LIGHT, seed, file, 2)[0],
        }

    counts = verdicts(confident)
    assert (counts["intact"], counts["tampered"] >= CHECKS / 2) == (0, True)
