"""The digest covers the rule, and nothing that a later release adds."""

import json
from pathlib import Path

import pytest
import simulated
from stand_in import StandIn

import modelprint
from modelprint.methods.probes.method import TEST
from modelprint.methods.probes.schema import LineageFingerprint, ProbeRule
from modelprint.methods.twins.schema import TwinRule
from modelprint.store.schema import Schema

FIXTURES = Path(__file__).parents[1] / "fixtures"
DIGESTS = {  # a published digest must never change
    "integrity-v1.mpf": "9c7d446f6a50aa54ecf3a84ed6f8e95ed022b8fe8d97054c85c08abff8f42d8a",
    "lineage-360m-v1.mpf": "b883aff52f05061eecb45ac8fedb4d6b1c12a316e8ef606a8f231808df8bf8be",
    "lineage-chat-v1.mpf": "02776504b2221d118d226e3cb31ce8c3266a32845f671e0445a41dd573aea73d",
    "lineage-v1.mpf": "6362473b8581c96777b90cb668b40145e06c81894d14b2dc9b8405e0a43787a7",
}


@pytest.mark.parametrize("name", DIGESTS)
def test_a_stored_digest_outlasts_saving_and_excerpts(name, tmp_path):
    made = modelprint.load(FIXTURES / name)
    modelprint.save(made, tmp_path / "whole")
    modelprint.excerpt(made, tmp_path / "part")
    assert {modelprint.digest(one) for one in (made, tmp_path / "whole", tmp_path / "part")} == {
        DIGESTS[name]
    }
    assert modelprint.load(tmp_path / "whole") == made


@pytest.mark.parametrize("rule", [ProbeRule, TwinRule])
def test_the_digest_covers_every_constant(rule, tiny_print):
    made = tiny_print if rule is ProbeRule else simulated.fingerprint()

    def variants(constants):
        for name, value in constants:
            if isinstance(value, Schema):
                others = list(variants(value))
            elif isinstance(value, str | tuple):
                others = [value[:1]]
            else:
                others = [value + 1 if isinstance(value, int) else value / 2]
            yield from (constants.model_copy(update={name: other}) for other in others)

    rules = [made.rule, *variants(made.rule)]
    assert len({modelprint.digest(made.model_copy(update={"rule": one})) for one in rules}) == len(rules) > 20


def test_the_stored_constants_decide(smol, loopback):
    made = modelprint.load(smol)
    wary = made.model_copy(update={"rule": made.rule.model_copy(update={"model_spread": 0.5})})
    url = loopback(StandIn(made))
    assert [modelprint.verify(one, url).verdict for one in (made, wary)] == ["derived", "inconclusive"]


def test_a_later_release_keeps_digests_and_calls_no_record_forged(smol, loopback, tmp_path, monkeypatch):
    made = modelprint.load(smol).model_copy(update={"rule": ProbeRule()})
    modelprint.save(made, tmp_path / "two.mpf")
    live = modelprint.verify(made, loopback(StandIn(made)), record=tmp_path / "record")

    class LaterRule(ProbeRule):
        bias_spread: float = 9.0
        added: int = 0

    class Later(LineageFingerprint):
        rule: LaterRule
        sketch: list[float] | None = None

    monkeypatch.setattr(TEST, "fingerprint_type", Later)
    monkeypatch.setattr("modelprint.methods.probes.procedure.ProbeRule", LaterRule)
    assert modelprint.load(tmp_path / "two.mpf").rule.added == 0
    assert modelprint.digest(tmp_path / "two.mpf") == live.digest
    assert modelprint.report(tmp_path / "record", digest=live.digest) == live


def test_results_say_what_their_error_rate_rests_on(cli, smol, loopback):
    result = json.loads(cli("verify", smol, loopback(StandIn(modelprint.load(smol))), "--json").stdout)
    assert (result["guarantee"], result["rule"]) == ("modelled", "probes/3")
    assert [(one["kind"], one["holds"]) for one in result["controls"]] == [
        ("positive", True),
        ("repeat", True),
    ]


def test_show_promises_nothing_that_the_pairs_cannot_reach(cli, tmp_path):
    assert "INT8" not in cli("show", FIXTURES / "integrity-v1.mpf").stdout
    modelprint.save(simulated.fingerprint(), tmp_path / "full")
    assert "from labels: noise" in cli("show", tmp_path / "full").stdout


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        *(
            ("lineage-v1.mpf", flag)
            for flag in ("--beta=0.1", "--send=base64", "--field=x", "--select=x", "--z=2", "--encoder=x")
        ),
        *(
            ("integrity-v1.mpf", flag)
            for flag in ("--access=top-k", "--top-k=20", "--samples=5", "--model=m")
        ),
        *(("integrity-v1.mpf", flag) for flag in ("--no-prefill", "--dialect=vllm", "--api=chat")),
    ],
)
def test_an_option_that_does_not_apply_is_an_error(refused, loopback, name, flag):
    url = loopback(lambda _: pytest.fail("a request was sent"))
    assert flag.split("=")[0] in refused("verify", FIXTURES / name, url, flag)


def test_so_is_one_that_only_the_other_method_reads(refused, tmp_path):
    assert "--method paper" in refused("fingerprint", "any/model", "-o", tmp_path / "a", "--margin-weight=1")
    assert "--beta" in refused("scan", FIXTURES / "lineage-v1.mpf", "any/model", "--beta=0.1")


def test_a_tilde_in_an_option_is_the_home_folder(cli, smol, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert cli("excerpt", smol, "--output=~/part.mpf").exit_code == 0
    assert modelprint.export(simulated.fingerprint(), "~/sheet").is_relative_to(tmp_path)
    assert modelprint.load("~/part.mpf").size == 20
