import random
from collections import Counter

import numpy as np
import pytest
import simulated
from simulated import INTACT, LIGHT, OTHER_PATH, SWAPPED, application

import modelprint
from modelprint.methods.twins.comparison import Comparer
from modelprint.methods.twins.schema import Rates, TwinRecipe
from modelprint.targets.answers import read

MADE = simulated.fingerprint()
HEADS = {"ten classes": (1,) * 10, "two classes": (1, 1), "a rare class": (19, 1), "skewed": (12, 4, 2, 1, 1)}
CHECKS = 200


def verdicts(make, checks=CHECKS, made=MADE, rate=0.05):
    results = (
        modelprint.verify(made, make(seed), alpha=rate, beta=rate, seed=seed) for seed in range(checks)
    )
    return Counter(result.verdict for result in results)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    ("splits", "wrong"),
    [(INTACT, "tampered"), (OTHER_PATH, "tampered"), (LIGHT, "intact"), (SWAPPED, "intact")],
)
def test_wrong_verdicts_stay_in_budget_under_early_stopping(head, splits, wrong):
    assert verdicts(lambda seed: application(splits, seed, HEADS[head]))[wrong] <= 0.05 * CHECKS


@pytest.mark.parametrize(
    ("splits", "right"), [(INTACT, "intact"), (LIGHT, "tampered"), (SWAPPED, "tampered")]
)
def test_right_verdicts_are_usual(splits, right):
    assert verdicts(lambda seed: application(splits, seed), 60)[right] >= 50


def test_it_stops_early_and_shuffles():
    orders = []
    for seed in (1, 2):
        sent, answer = [], application(INTACT, 0)
        result = modelprint.verify(
            MADE, lambda file, sent=sent, answer=answer: sent.append(file) or answer(file), seed=seed
        )
        assert (result.verdict, result.queries) == ("intact", len(sent))
        assert len(result.trials) < MADE.count("sensitive")
        orders.append(sent)
    assert orders[0] != orders[1]


@pytest.mark.parametrize(
    "reply",
    ["cat", [{"label": "a", "score": 0.71234567}, {"label": "b", "score": 0.2}], [1.5, -2.0], "", None],
)
def test_a_constant_or_empty_application_is_inconclusive(reply):
    assert modelprint.verify(MADE, lambda _: reply).verdict == "inconclusive"


@pytest.mark.parametrize("classes", [2, 10])
def test_a_random_application_is_never_intact(classes):
    def dice(seed):
        rng = random.Random(seed)
        return lambda _: rng.randrange(classes)

    counts = verdicts(dice, rate=0.01)
    assert counts["intact"] == 0
    assert counts["tampered"] <= 0.01 * CHECKS


def test_failed_requests_are_not_disagreements():
    def flaky(seed):
        rng, answer = random.Random(seed), application(simulated.EXACT, seed)
        return lambda file: 1 / 0 if rng.random() < 0.2 else answer(file)

    counts = verdicts(flaky, 60)
    assert counts["tampered"] == 0
    assert counts["intact"] >= 50
    result = modelprint.verify(MADE, lambda _: 1 / 0)
    assert (result.verdict, result.queries, result.failures) == ("inconclusive", 6, 6)
    assert "ZeroDivisionError" in result.reason


def test_another_input_path_is_named():
    result = modelprint.verify(MADE, application(OTHER_PATH | {"preprocessing-robust": 0}, 0), seed=0)
    assert result.verdict == "inconclusive"
    assert "--input-path" in result.reason


@pytest.mark.parametrize(("disagreeing", "verdict"), [(8, "intact"), (9, "tampered")])
def test_the_papers_rule_is_20_of_28(disagreeing, verdict):
    rates = {"sensitive": Rates(tolerance=0.1, intact_disagreement=1 - 0.824, tampered_agreement=0.529)}
    made = simulated.fingerprint({"sensitive": 28}, rates, TwinRecipe.paper())

    def answer(file):
        _, index, side = simulated.name_of(file)
        return f"class {int(index) + 100 * (side == 'b' and int(index) < disagreeing)}"

    assert modelprint.verify(made, answer).verdict == verdict
    assert modelprint.verify(made, lambda _: "cat").verdict == "inconclusive"


def test_sharpening_drops_what_disagrees_and_refuses_a_bad_deployment():
    good = application(INTACT | {"sensitive": 0.15}, 3)
    fitted = modelprint.sharpen(MADE, good)
    assert len(fitted.pairs) < len(MADE.pairs)
    assert all(good(pair.files[0]) == good(pair.files[1]) for pair in fitted.pairs)
    clean = modelprint.sharpen(MADE, application(simulated.EXACT, 0))
    assert (
        clean.rates["labels"]["sensitive"].intact_disagreement
        < MADE.rates["labels"]["sensitive"].intact_disagreement
    )
    with pytest.raises(modelprint.ModelprintError, match="does not look like the intact"):
        modelprint.sharpen(MADE, application(SWAPPED, 0))


@pytest.mark.parametrize(("decimals", "output"), [(None, "scores"), (6, "scores"), (2, "labels")])
def test_coarsely_rounded_scores_count_as_labels(decimals, output):
    scores = np.random.default_rng(0).dirichlet([1] * 5, 6)
    scores = scores.round(decimals) if decimals else scores
    answers = [
        read([{"label": label, "score": score} for label, score in enumerate(row.tolist())]) for row in scores
    ]
    assert Comparer(answers, answers, MADE.rule, speech=False).output == output


def test_transcripts_agree_within_a_word_error_rate():
    said, close, far = map(
        read, ["Please enter your password now.", "please enter your password no", "please enter"]
    )
    comparer = Comparer([said, close, far], [said], MADE.rule, speech=True)
    assert comparer.agree(said, close, 0)
    assert not comparer.agree(said, far, 0)


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("OTHER PART", "other par", True),
        ("BUT THE U", "BUT THEU", True),
        ("Other part.", "Other part you need.", False),
        ("FOLLY", "FOLLI SH", False),
        ("class 1", "class 2", False),
        ("A", "B", False),
    ],
)
def test_short_transcripts_may_differ_by_a_letter(first, second, agree):
    answers = [read(first), read(second)]
    assert Comparer(answers, answers, MADE.rule, speech=True, forgiving=True).agree(*answers, 0) == agree
    assert not Comparer(answers, answers, MADE.rule, speech=True).agree(*answers, 0)
