import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelprint.core.loop import decide
from modelprint.core.protocols import Check, Terms
from modelprint.core.transcript import Exchange
from modelprint.methods.probes.method import TEST
from modelprint.methods.probes.results import Conditions
from modelprint.methods.probes.schema import Control, LineageFingerprint, ProbeRule, Recipe, Reference
from modelprint.methods.probes.verdict import schedule
from modelprint.store import commitment
from modelprint.store.schema import ModelIdentity
from modelprint.targets.observations import Access, Observation, Probe, Response

PROBES, SANITY = 40, 8
WORKING = [Observation(positive=0.9, negative=0)] * SANITY
ACCESSES = [Access(kind=kind) for kind in ("full", "top-k", "samples")]


def responses(chances, negative=1e-4):
    def rank(chance):
        return 1 if chance > 0.005 else 100

    return [
        Response(
            positive=math.log(p),
            negative=math.log(negative),
            positive_rank=rank(p),
            negative_rank=rank(negative),
        )
        for p in [*np.broadcast_to(chances, PROBES), *[0.9] * SANITY]
    ]


def made(controls=(1e-5,) * 5, runs=None, quantised=0.1):
    identity, probe = ModelIdentity(name="model", digest="0"), Probe(prompt="a", positive=" b", negative=" c")
    return LineageFingerprint(
        seed=0,
        recipe=Recipe(),
        rule=ProbeRule(),
        probes=[probe.model_copy(update={"prompt": str(number)}) for number in range(PROBES)],
        sanity_prompts=[probe] * SANITY,
        base=Reference(model=identity, responses=responses(0.3)),
        quantised=responses(quantised),
        controls=[
            Control(model=identity, responses=responses(chances), run=run)
            for run, chances in zip(runs or range(len(controls)), controls, strict=True)
        ],
        decoys=[],
        dropped=[],
    )


def seen(chances, negative=0.0):
    return [
        Observation(positive=p, negative=negative, likeliest=str(n))
        for n, p in enumerate(np.broadcast_to(chances, PROBES))
    ]


def judge(observations, fingerprint=None, method="default", access=ACCESSES[0], alpha=0.01, z=None):
    """`observations` answer the probes, then the sanity prompts."""
    sealed = commitment.sealed(fingerprint or made())
    terms = Terms(target="", window=commitment.window(sealed), method=method, alpha=alpha, seed=0)

    def answer(query):
        seen = observations[int(query.name.split()[1]) + PROBES * (query.item is None)]
        return Exchange(query=query, reply=seen and seen.model_dump(), failure=None if seen else "no answer")

    return decide(
        TEST, Check(sealed, terms, Conditions(access=access, z=z)), lambda qs: list(map(answer, qs)), []
    )


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("method", ["default", "paper"])
class TestUnderEitherMethod:
    def test_the_base_is_derived(self, method, access):
        assert judge(seen(0.3) + WORKING, method=method, access=access).verdict == "derived"

    def test_neither_word_is_not_agreement(self, method, access):
        assert judge(seen(0) + WORKING, method=method, access=access).verdict == "not-detected"

    def test_noise_is_inconclusive(self, method, access):
        noise = [
            Observation(positive=a, negative=b) for a, b in np.random.default_rng(0).random((48, 2)) / 50
        ]
        result = judge(noise, method=method, access=access)
        assert (result.verdict, result.p_value) == ("inconclusive", 1)

    def test_missing_answers_are_inconclusive(self, method, access):
        for observations in ([None] * 48, [None] * 30 + seen(0.3)[:10] + WORKING, seen(0.3) + [None] * 8):
            assert judge(observations, method=method, access=access).verdict == "inconclusive"

    def test_one_answer_to_every_probe_is_inconclusive(self, method, access):
        refusals = [Observation(positive=0, negative=0, likeliest="Sorry")] * PROBES
        assert judge(refusals + WORKING, method=method, access=access).verdict == "inconclusive"


def test_a_few_missing_answers_do_not_count_against_the_suspect():
    result = judge([None] * 8 + seen(0.3)[:32] + WORKING)
    assert result.scores.suspect == pytest.approx(result.scores.base)


def test_a_near_miss_clears_nobody():
    assert judge(seen(0.004) + WORKING).verdict == "inconclusive"
    assert judge(seen(0.1) + WORKING, alpha=1e-7).verdict == "inconclusive"


def test_a_test_that_would_miss_a_quantised_copy_clears_nobody():
    assert judge(seen(0) + WORKING, made(quantised=0.002)).verdict == "inconclusive"


def test_copies_of_a_control_add_no_confidence():
    observations = seen(0.004) + WORKING
    three = judge(observations, made((1e-5,) * 3)).p_value
    assert judge(observations, made((1e-5,) * 6, runs=[0, 0, 1, 1, 2, 2])).p_value == pytest.approx(three)
    assert judge(observations, made((1e-5,) * 6)).p_value < three


def test_the_papers_threshold_is_mean_plus_z_deviations():
    agreeing = [12, 20, 16, 24]
    controls = [[1e-3] * count + [1e-5] * (PROBES - count) for count in agreeing]
    threshold = judge(seen(0.3) + WORKING, made(controls), "paper", z=2).scores.threshold
    assert threshold == pytest.approx((np.mean(agreeing) + 2 * np.std(agreeing, ddof=1)) / PROBES)


@pytest.mark.parametrize("controls", [3, 7])
def test_false_accusations_stay_in_budget_when_independent_models_differ_widely(controls):
    rng, accused = np.random.default_rng(controls), 0
    for _ in range(300):
        # Each model has a level of its own, far more spread than real ones are.
        levels = rng.normal(-8, 1, (controls + 1, 1)) + rng.normal(0, 2, (controls + 1, PROBES))
        suspect, *panel = np.exp(levels.clip(max=-0.1))
        accused += judge(seen(suspect) + WORKING, made(panel)).verdict == "derived"
    assert accused <= 3


@pytest.mark.parametrize(
    ("chance", "verdict", "probes"), [(0.3, "derived", 10), (0, "not-detected", 20), (0.008, "derived", 40)]
)
def test_it_stops_as_soon_as_the_answer_is_clear(chance, verdict, probes):
    result = judge(seen(chance) + WORKING)
    assert (result.verdict, len(result.probes)) == (verdict, probes)


@given(st.integers(1, 10_000))
def test_the_analyses_spend_alpha_once(planned):
    counts, shares = zip(*schedule(planned, "default", ProbeRule()), strict=True)
    assert list(counts) == sorted(set(counts))
    assert (counts[-1], sum(shares)) == (planned, pytest.approx(1))


def test_a_short_refusal_of_most_probes_clears_nobody():
    refusal = Observation(positive=0, negative=0, likeliest="Sorry")
    answers = [refusal if index % 5 else one for index, one in enumerate(seen(0.003))]
    assert judge(answers + WORKING).verdict == "inconclusive"


def test_a_bias_towards_the_words_of_a_weak_fingerprint_is_no_evidence():
    weak = made().model_copy(
        update={
            "base": Reference(model=made().base.model, responses=responses(0.006)),
            "quantised": responses(0.006),
        }
    )
    assert judge(seen(0.002) + WORKING, weak).verdict != "derived"
    assert judge(seen(0.006) + WORKING, weak).verdict == "derived"
