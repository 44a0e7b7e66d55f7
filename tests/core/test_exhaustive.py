"""An exhaustive check uses all the evidence, so its p-value does not depend on alpha."""

from pathlib import Path

import pytest
import simulated
import toy
from made_up import Embedder, Talker
from stand_in import StandIn

import modelprint

FIXTURES = Path(__file__).parents[1] / "fixtures"


def of_probes(smol, loopback):
    return (made := modelprint.load(smol)), loopback(StandIn(made)), {}


def of_chat_probes(smol, loopback):
    made = modelprint.load(FIXTURES / "lineage-chat-v1.mpf")
    return made, loopback(StandIn(made)), {}


def of_a_pin(_, loopback):
    url = f"{loopback(talker := Talker(noise=0))}/v1"
    made = modelprint.pin(url, seed=0)
    talker.become(noise=0, rounded=0.02)
    return made, url, {}


CASES = {
    "probes": of_probes,
    "chat probes": of_chat_probes,
    "pin": of_a_pin,
    "vectors": lambda *_: (modelprint.pin(Embedder().embed, seed=0), Embedder(lower_case=False).embed, {}),
    "loose pairs": lambda *_: (simulated.fingerprint(), simulated.swapped, {}),
    "exact pairs": lambda *_: (toy.twins(), toy.classifier(toy.pruned(toy.Encoder())), {}),
    "labels": lambda *_: (toy.twins(), toy.classifier(toy.Encoder(1), "label"), {"encoder": toy.source()}),
}


@pytest.mark.parametrize("case", CASES)
def test_alpha_changes_neither_the_queries_nor_the_p_value(smol, loopback, tmp_path, case):
    made, target, more = CASES[case](smol, loopback)
    brief = modelprint.verify(made, target, seed=0, **more)
    lenient, strict = (
        modelprint.verify(
            made, target, seed=0, alpha=alpha, exhaustive=True, record=tmp_path / str(alpha), **more
        )
        for alpha in (0.05, 1e-305)
    )
    assert (lenient.p_value, lenient.queries) == (strict.p_value, strict.queries)
    assert (lenient.verdict, strict.verdict) == (brief.verdict, "inconclusive")
    assert lenient.p_value <= brief.p_value <= 0.01
    assert lenient.queries > brief.queries or case == "vectors"
    assert modelprint.report(tmp_path / "1e-305") == strict
