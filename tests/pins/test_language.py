"""Pins of a URL, against made-up models whose changes are known."""

import itertools
import json
from itertools import count

import pytest
from made_up import Talker

import modelprint

IN_TURN = modelprint.RequestFormat(concurrency=1)  # so that the server's own chance is seeded too


def check(made, url, **settings):
    return modelprint.verify(made, f"{url}/v1", **{"seed": 1, "request": IN_TURN} | settings)


@pytest.mark.parametrize(
    ("pin_has_lists", "has_lists", "most"), [(True, True, 60), (True, False, 120), (False, False, 120)]
)
def test_an_unchanged_endpoint_is_the_same(pinned, loopback, tmp_path, pin_has_lists, has_lists, most):
    result = check(pinned(lists=pin_has_lists), loopback(Talker(lists=has_lists)), record=tmp_path / "record")
    assert (result.verdict, result.exit_code) == ("same", 0)
    assert result.queries <= most
    assert 0 < result.resolution < 0.1
    assert "10% of requests" in result.reason
    assert modelprint.report(tmp_path / "record") == result


@pytest.mark.parametrize("lists", [True, False])
@pytest.mark.parametrize(
    ("fields", "change", "most"),
    [
        ({"rounded": 0.07}, "8-bit", (20, 80)),
        ({"rounded": 0.3}, "4-bit", (10, 30)),
        ({"weights": 1}, "another model", (10, 30)),
        ({"persona": "Be rude."}, "template", (12, 60)),
        ({"diverted": 0.12}, "mixed", (100, 150)),
    ],
)
def test_each_change_is_named(pinned, loopback, tmp_path, lists, fields, change, most):
    result = check(pinned(lists=lists), loopback(Talker(lists=lists, **fields)), record=tmp_path / "record")
    assert (result.verdict, result.change) == ("changed", change)
    assert result.queries <= most[not lists]
    assert result.p_value <= 0.01
    if change == "mixed":
        assert result.share.low < 0.12 < result.share.high < 0.3
    elif lists and "rounded" in fields:
        assert result.gap.value == pytest.approx(fields["rounded"], rel=0.3)
    assert modelprint.report(tmp_path / "record") == result


def test_a_shift_in_one_direction_is_a_fine_tune_only_past_the_allowance(pinned, loopback):
    """Other kernels also move every answer alike, by a little."""
    assert check(pinned(habit=4), loopback(Talker(habit=4, tuned=0.005))).verdict == "same"
    assert check(pinned(habit=4), loopback(Talker(habit=4, tuned=0.05))).change == "fine-tune"


def test_a_mix_with_a_close_relative_is_not_the_same(pinned, loopback):
    """Its replies part late, as noise does."""
    honest, relative, turns = Talker(lists=False), Talker(lists=False, rounded=0.15), count()
    url = loopback(lambda request: (relative if next(turns) % 9 == 8 else honest)(request))
    assert check(pinned(lists=False), url).verdict != "same"


def test_without_raw_text_a_changed_template_is_not_called_changed_weights(pinned, loopback):
    chat = {"routes": ("/v1/chat/completions",)}
    longer = check(pinned(**chat), loopback(Talker(persona="Be very very kind.", **chat)))
    assert longer.change == "template"
    assert "2 tokens more" in longer.reason
    assert (
        "system prompt of the same length"
        in check(pinned(**chat), loopback(Talker(persona="Be rude.", **chat))).reason
    )


def test_a_noisy_endpoint_is_held_to_its_own_noise(pinned, loopback):
    made = pinned(noise=0.05)
    assert check(made, loopback(Talker(noise=0.05))).verdict == "same"
    assert check(made, loopback(Talker(noise=0.05, rounded=0.4))).verdict == "changed"


def test_noise_that_the_pin_never_saw_accuses_nobody(pinned, loopback):
    result = check(pinned(noise=0), loopback(Talker(noise=0.05)))
    assert (result.verdict, result.change) == ("inconclusive", "noise")


@pytest.mark.parametrize("pin_has_lists", [True, False])
def test_a_target_that_ignores_the_temperature_is_not_accused(pinned, loopback, pin_has_lists):
    result = check(pinned(lists=pin_has_lists), loopback(Talker(lists=False, heeds_temperature=False)))
    assert result.verdict == "inconclusive"


def test_an_endpoint_that_only_samples_is_pinned_by_its_samples(pinned, loopback):
    sampler = {"lists": False, "heeds_temperature": False}
    made = pinned(**sampler)
    assert made.references["message"].shows == "samples"
    assert check(made, loopback(Talker(**sampler))).verdict == "same"
    assert check(made, loopback(Talker(weights=1, **sampler))).verdict == "changed"


@pytest.mark.parametrize("notice", ["Sorry, this request was blocked by our policy.", ""])
def test_a_notice_among_samples_is_no_change(pinned, loopback, notice):
    talker, turns = Talker(lists=False, heeds_temperature=False), itertools.count()

    def filtered(request):
        status, text, extra = talker(request)
        if status == 200 and next(turns) % 2 and len(talker.bodies) > 1:
            text = json.dumps({"choices": [{"message": {"content": notice}}]})
        return status, text, extra

    assert check(pinned(lists=False, heeds_temperature=False), loopback(filtered)).verdict == "inconclusive"


@pytest.mark.parametrize("lists", [True, False])
@pytest.mark.parametrize("cached_by", [(), ("max_tokens",)])
def test_a_cache_cannot_pass_for_the_pinned_model(loopback, lists, cached_by):
    url = loopback(talker := Talker(lists=lists, cache={}, cached_by=cached_by))
    made = modelprint.pin(f"{url}/v1", seed=0)
    talker.become(weights=1, lists=lists, cached_by=cached_by)
    result = check(made, url)
    assert result.verdict == "inconclusive"
    assert "cache" in result.reason


def test_a_filters_notice_is_not_another_model(pinned, loopback):
    result = check(pinned(lists=False), loopback(Talker(lists=False, notice="I cannot help with that.")))
    assert result.verdict == "inconclusive"
    assert "filter" in result.reason


def test_a_mix_that_names_itself_is_still_changed(pinned, loopback):
    result = check(pinned(names_itself=True), loopback(Talker(diverted=0.3, names_itself=True)))
    assert (result.verdict, result.change) == ("changed", "mixed")
    assert "model-99" in result.reason


@pytest.mark.parametrize("fields", [{"names_itself": True}, {}, {"lists": False}])
def test_a_mix_cannot_be_pinned(loopback, fields):
    with pytest.raises(modelprint.ModelprintError, match="several models"):
        modelprint.pin(f"{loopback(Talker(diverted=0.2, **fields))}/v1", seed=0)


@pytest.mark.parametrize("text", ["Blocked", ""])
def test_a_constant_reply_is_not_another_model(pinned, loopback, text):
    honest = Talker(lists=False)
    constant = (200, json.dumps({"choices": [{"text": text}]}), {})
    url = loopback(lambda request: honest(request) if len(honest.bodies) < 1 else constant)
    assert check(pinned(lists=False), url).verdict == "inconclusive"


def test_same_needs_an_answer_to_the_control_for_a_cache(pinned, loopback):
    talker = Talker()
    url = loopback(
        lambda request: (400, "{}", {}) if b'"max_tokens":1,' not in request.body else talker(request)
    )
    result = check(pinned(), url)
    assert result.verdict == "inconclusive"
    assert "rule out a cache" in result.reason


def test_failures_settle_nothing(pinned, loopback):
    capped = modelprint.RequestFormat(max_queries=9)
    result = check(pinned(), loopback(Talker()), request=capped)
    assert result.verdict == "inconclusive"
    assert "--max-queries" in result.reason


@pytest.mark.parametrize(("weights", "resumes"), [(0, True), (1, False)])
def test_a_killed_pin_resumes_only_on_the_same_model(loopback, tmp_path, notes, weights, resumes):
    talker, credit = Talker(), [200]

    def server(request):
        credit[0] -= 1
        return talker(request) if credit[0] > 0 else (402, "{}", {})

    url = loopback(server)
    with pytest.raises(modelprint.ModelprintError, match="credit"):
        modelprint.pin(f"{url}/v1", tmp_path / "pin.mpf")
    talker.become(weights=weights)
    credit[0] = 10**6
    made = modelprint.pin(f"{url}/v1", tmp_path / "pin.mpf", reporter=notes)
    assert ("Resuming" in notes.text, len(talker.bodies) < 550) == (resumes, resumes)
    assert check(made, url).verdict == "same"
    assert [path.name for path in tmp_path.iterdir()] == ["pin.mpf"]


def test_the_commands_keep_the_prompts_secret(pinned, loopback, cli, tmp_path):
    modelprint.save(made := pinned(), path := tmp_path / "pin.mpf")
    url = f"{loopback(Talker(rounded=0.3))}/v1"
    outputs = [
        cli("show", path),
        cli("show", path, "--json"),
        cli("verify", path, url),
        cli("verify", path, url, "--json"),
    ]
    assert [one.exit_code for one in outputs] == [0, 0, 1, 1]
    assert not any(prompt.text in one.output for one in outputs for prompt in made.prompts)
    assert {"verdict", "p_value", "queries", "guarantee", "change"} <= json.loads(outputs[-1].stdout).keys()
    assert made.prompts[0].text in cli("show", path, "--reveal").stdout


def test_stray_options_are_refused(pinned, loopback, refused, tmp_path):
    modelprint.save(pinned(lists=False), path := tmp_path / "pin.mpf")
    url = f"{loopback(Talker())}/v1"
    assert "language model" in refused("verify", path, f"{url}/embeddings")
    assert "--access greedy" in refused("verify", path, url, "--access=top-k")
    assert "--samples" in refused("verify", path, url, "--samples=3")
    assert "--texts" in refused("pin", url, "-o", tmp_path / "b", "--texts", __file__)
    assert "no usable completion" in refused("pin", f"{url}/missing", "-o", tmp_path / "b")
