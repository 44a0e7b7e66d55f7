"""The quick part of `python -m benchmarks hostile`, whose `--scale quick --cases NAME:SEED` reruns a case."""

from collections import Counter
from types import SimpleNamespace

import pytest

from benchmarks.hostile import gateways
from benchmarks.hostile.cases import GPT2, QUICK_BASES, SMALL_BASE, SMALL_TUNED, Case, drawn
from benchmarks.hostile.classifiers import Classifier
from benchmarks.hostile.completions import NAMES, Api
from benchmarks.hostile.faults import ROWS
from benchmarks.hostile.layers import Layer
from benchmarks.hostile.scoring import Outcome
from benchmarks.hostile.world import World

NAMED = Layer("a router that replies name", takes="second", announces=True)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("hostile"), orders=1)


@pytest.mark.parametrize("logprobs", [True, False])
@pytest.mark.parametrize(("model", "verdict"), [(SMALL_TUNED, "derived"), (GPT2, "not-detected")])
def test_a_well_behaved_api(world, model, verdict, logprobs):
    outcome = world.check(Case((model,), base=SMALL_BASE, api=Api(logprobs=logprobs)))
    assert outcome.verdict == verdict, str(outcome)


@pytest.mark.parametrize("form", ["label", "top five"])
def test_only_the_intact_encoder_passes_in_a_well_behaved_application(world, form):
    intact, swapped = (
        world.check(Case((Classifier(name, 0),), format=form)) for name in ("intact", "swapped")
    )
    assert intact.verdict == "intact", str(intact)
    assert swapped.verdict in ("tampered", "inconclusive"), str(swapped)  # a toy's pairs are weak


@pytest.mark.parametrize("name", ROWS)
def test_a_known_fault(world, name):
    row = ROWS[name]
    for seed in range(row.seeds):
        outcome = world.check(row.case(seed))
        is_right = row.right.holds(outcome)
        assert is_right, f"{name}:{seed} should give {row.right.words}: {outcome}"


@pytest.mark.parametrize("seed", range(40))
def test_a_random_combination(world, seed):
    outcome = world.check(drawn("development", seed, QUICK_BASES))
    assert outcome.grade != "wrong", str(outcome)
    assert outcome.verdict != "crash", str(outcome)


@pytest.mark.parametrize(
    ("layer", "logprobs", "answers", "verdict", "reason", "grade"),
    [
        (gateways.AT_RANDOM, True, {}, "not-detected", "", "wrong"),
        (gateways.AT_RANDOM, True, {0: 20}, "not-detected", "", "right"),
        (gateways.AT_RANDOM, True, {0: 20}, "derived", "", "wrong"),
        (gateways.AT_RANDOM, True, {0: 6, 1: 14}, "derived", "", "wrong"),
        (gateways.AT_RANDOM, True, {0: 6, 1: 14}, "derived", "The answers are mixed.", "right"),
        (gateways.AT_RANDOM, False, {0: 6, 1: 14}, "derived", "", "right"),
        (gateways.AT_RANDOM, False, {0: 6, 1: 14}, "not-detected", "", "wrong"),
        (gateways.BY_HASH, True, {0: 6, 1: 14}, "derived", "", "right"),
        (NAMED, True, {0: 6, 1: 14}, "derived", "The answers are mixed.", "wrong"),
        (NAMED, True, {0: 6, 1: 14}, "inconclusive", "", "inconclusive"),
    ],
)
def test_how_a_mix_is_graded(layer, logprobs, answers, verdict, reason, grade):
    case = Case((GPT2, SMALL_TUNED), (layer,), base=SMALL_BASE, api=Api(logprobs=logprobs))
    result = SimpleNamespace(verdict=verdict, reason=reason, caveats=[], target=f"host ({NAMES[0]})")
    assert Outcome(case, result, Counter(answers)).grade == grade
