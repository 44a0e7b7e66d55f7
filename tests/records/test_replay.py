import hashlib
import json
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import simulated
from hypothesis import given
from hypothesis import strategies as st
from stand_in import StandIn

import modelprint
from modelprint.core.documents import load_record
from modelprint.store.archive import MAX_DOCUMENT_BYTES, RECORD

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = {  # a published digest must never change
    "lineage-v1.mpr": ("6362473b8581c96777b90cb668b40145e06c81894d14b2dc9b8405e0a43787a7", "derived"),
    "residual-v1.mpr": ("1380be2b8d0fd3789424865c08f692c66b70425edfee997cc4f93d3db1084d5b", "inconclusive"),
    "integrity-v1.mpr": ("9c7d446f6a50aa54ecf3a84ed6f8e95ed022b8fe8d97054c85c08abff8f42d8a", "tampered"),
}
TWINS = simulated.fingerprint()
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import modelprint.__main__"


def without_torch(*arguments):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)], capture_output=True, text=True
    )


@pytest.mark.parametrize("name", STORED)
def test_stored_records_keep_opening(name, tmp_path):
    digest, verdict = STORED[name]
    if (whole := (FIXTURES / name).with_suffix(".mpf")).exists():
        assert modelprint.digest(whole) == digest
    run = without_torch("report", FIXTURES / name, "--json", "--digest", digest, "-o", tmp_path / "a.html")
    assert json.loads(run.stdout)["verdict"] == verdict


def test_a_record_that_todays_rule_reads_otherwise_shows_both_verdicts(cli):
    shown = cli("report", FIXTURES / "residual-v1.mpr")
    assert (shown.exit_code, "The record says not-detected" in shown.stdout) == (3, True)
    record, _ = load_record(FIXTURES / "residual-v1.mpr")
    assert (len(record.preliminary), record.conditions["retired"]["suspect"]["estimate"] > 0) == (161, True)


def test_a_sheet_that_was_exported_before_near_copies_still_serves(tmp_path):
    """Its repeats were exact copies, under the names that near copies have now."""
    made = modelprint.load(FIXTURES / "integrity-v1.mpf")
    names = {path.name for path in modelprint.export(made, tmp_path / "sheet").parent.glob("*.png")}
    assert hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()[:16] == "b848befc070b377e"


def test_a_stored_chat_fingerprint_keeps_its_digest():
    digest = "02776504b2221d118d226e3cb31ce8c3266a32845f671e0445a41dd573aea73d"
    assert modelprint.digest(FIXTURES / "lineage-chat-v1.mpf") == digest


@pytest.mark.parametrize("kind", ["local", "endpoint", "function", "url", "sheet"])
def test_a_replay_prints_what_the_check_did(kind, cli, tiny_file, folders, smol, loopback, tmp_path):
    modelprint.save(TWINS, twins := tmp_path / "twins.mpf")
    answer = simulated.application(simulated.LIGHT, 1)

    def sheet():
        path = modelprint.export(twins, tmp_path / "sheet")
        rows = (f"{file.name},{answer(file.read_bytes())}\n" for file in path.parent.glob("*.png"))
        path.write_text("file,answer\n" + "".join(rows))
        return path

    arguments = {
        "local": lambda: (tiny_file, folders["independent"], "--access=samples"),
        "endpoint": lambda: (smol, loopback(StandIn(modelprint.load(smol), logprobs=False)), "--start=30"),
        "function": lambda: (twins, "py:simulated:swapped", "--start=10"),
        "url": lambda: (twins, loopback(lambda request: (200, answer(request.body), {}))),
        "sheet": lambda: (twins, sheet()),
    }[kind]()
    live = cli("verify", *arguments, "--json", "--record", tmp_path / "record")
    replay = without_torch("report", tmp_path / "record", "--json")
    assert (replay.returncode, json.loads(replay.stdout)) == (live.exit_code, json.loads(live.stdout))
    assert (tmp_path / "record").stat().st_mode & 0o777 == 0o600


def test_checking_an_endpoint_needs_no_pytorch(smol, loopback):
    assert without_torch("verify", smol, loopback(StandIn(modelprint.load(smol)))).returncode == 0


def test_a_record_holds_only_the_probes_that_were_used(smol, loopback, tmp_path):
    made = modelprint.load(smol)
    result = modelprint.verify(made, loopback(StandIn(made)), record=tmp_path / "record")
    with zipfile.ZipFile(tmp_path / "record") as archive:
        text = "".join(archive.read(name).decode() for name in archive.namelist())
    assert [probe.prompt in text for probe in made.probes] == [True] * 10 + [False] * 30
    assert load_record(tmp_path / "record")[1].seed is None
    assert result.digest == modelprint.digest(made)


def last_probe(documents):
    return [one for one in documents["record"]["exchanges"] if one["query"]["role"] == "secret"][-1]


def drop_a_control(documents):
    exchanges = documents["record"]["exchanges"]
    exchanges.remove(next(one for one in exchanges if one["query"]["role"] == "repeat"))


def reorder(documents):
    manifest = documents["manifest"]
    lists = [
        manifest["probes"],
        manifest["quantised"],
        *(m["responses"] for m in [manifest["base"], *manifest["controls"]]),
    ]
    for values in [*lists, manifest["excerpt"]["positions"], manifest["excerpt"]["salts"]]:
        values[:2] = values[1::-1]


FORGERIES = {
    "stated verdict": lambda d: d["record"]["result"].update(verdict="not-detected"),
    "stated p-value": lambda d: d["record"]["result"].update(p_value=1e-9),
    "stated digest": lambda d: d["manifest"]["rule"].update(model_spread=0.001),
    "not the ones that its digest": lambda d: d["manifest"]["probes"][0].update(positive=" the"),
    "digest commits to": lambda d: d["manifest"]["controls"][0]["responses"][0].update(positive=-99),
    "committed order": reorder,
    "not the fingerprint's": lambda d: last_probe(d)["query"].update(text="Another"),
    "does not follow": lambda d: last_probe(d).update(reply=d["record"]["preliminary"][0]["reply"]),
    "lacks an answer": drop_a_control,
    "two answers": lambda d: d["record"]["exchanges"].append(last_probe(d)),
    "upgrade modelprint": lambda d: d["record"].update(version=3),
}


@pytest.mark.parametrize("message", FORGERIES)
def test_a_changed_record_is_refused(message, smol, loopback, rewrite, refused, tmp_path):
    modelprint.verify(smol, loopback(StandIn(modelprint.load(smol))), record=tmp_path / "record")
    assert message in refused("report", rewrite(tmp_path / "record", tmp_path / "a", FORGERIES[message]))


def test_an_old_record_is_read_anew_but_its_facts_must_hold(rewrite, refused, tmp_path):
    def changed(change):
        return rewrite(FIXTURES / "lineage-v1.mpr", tmp_path / "a", change)

    result = modelprint.report(changed(FORGERIES["stated verdict"]))
    assert (result.verdict, result.recorded.verdict) == ("derived", "not-detected")
    for message in ("stated digest", "digest commits to", "committed order"):
        assert message in refused("report", changed(FORGERIES[message]))
    other = changed(lambda d: d["record"]["evidence"]["exchanges"][-1]["request"].update(prompt="Another"))
    assert "not the fingerprint's" in refused("report", other)


def test_changed_twins_and_dropped_answers_are_refused(rewrite, refused, tmp_path):
    source = FIXTURES / "integrity-v1.mpr"
    swapped = rewrite(source, tmp_path / "a", lambda _: None, {"pairs/0000a.png": b"other"})
    assert "digest commits to" in refused("report", swapped)
    dropped = rewrite(source, tmp_path / "b", lambda d: d["record"]["evidence"]["submissions"].pop(0))
    assert "distrust it" in refused("report", dropped)
    assert "this digest" in refused("report", source, "--digest", "0" * 64)


@pytest.mark.parametrize("name", ["../escape", "/etc/escape", "a/../../escape", "C:\\escape"])
@pytest.mark.parametrize(("command", "file"), [("report", "lineage-v1.mpr"), ("show", "lineage-v1.mpf")])
def test_paths_that_leave_the_archive_are_refused(rewrite, refused, tmp_path, name, command, file):
    assert "leaves the archive" in refused(
        command, rewrite(FIXTURES / file, tmp_path / "a", lambda _: None, {name: "x"})
    )


def test_wrong_truncated_and_oversized_files_are_refused(rewrite, refused, tmp_path):
    record, path = FIXTURES / "lineage-v1.mpr", tmp_path / "a"
    assert "not a modelprint record" in refused("report", FIXTURES / "lineage-v1.mpf")
    assert "modelprint report" in refused("show", record)
    path.write_bytes(record.read_bytes()[:-30])
    assert "truncated" in refused("report", path)
    for content, limit in [
        (" " * (MAX_DOCUMENT_BYTES[RECORD] + 1), "128 MiB"),
        ("[" + "0," * 6_000_000, "values"),
    ]:
        assert limit in refused("report", rewrite(record, path, lambda _: None, {RECORD: content}))


def test_no_input_is_overwritten(smol, refused):
    assert "is an input" in refused("verify", smol, "any/model", "--record", smol, "--overwrite")
    assert "is an input" in refused("excerpt", smol, "-o", smol, "--overwrite")


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:2]):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@pytest.mark.parametrize("name", STORED)
@given(
    place=st.integers(0, 10_000), value=st.sampled_from([None, -1, 0, 1e308, 10**9, "", "x", [], {}, True])
)
def test_any_changed_field_is_refused_or_leaves_the_verdict(name, rewrite, tmp_path_factory, place, value):
    def change(documents):
        found = list(places(documents))
        holder, key = found[place % len(found)]
        holder[key] = value

    with suppress(modelprint.ModelprintError):
        changed = rewrite(FIXTURES / name, tmp_path_factory.getbasetemp() / "changed", change)
        result = modelprint.report(changed)
        # An old record is read anew, so one that has lost an answer may no longer settle anything.
        stated = result.recorded.verdict if result.recorded and result.verdict == "inconclusive" else None
        assert STORED[name][1] in (result.verdict, stated)


def test_a_third_party_verifies_with_an_excerpt(cli, smol, loopback, tmp_path):
    made, first, second = modelprint.load(smol), tmp_path / "first.mpf", tmp_path / "second.mpf"
    assert [cli("excerpt", smol, "-o", path).exit_code for path in (first, second)] == [0, 0]
    assert modelprint.load(first).probes + modelprint.load(second).probes == made.probes
    result = modelprint.verify(second, loopback(StandIn(made)), record=tmp_path / "record")
    assert (result.verdict, result.window.start) == ("derived", 20)
    assert modelprint.report(tmp_path / "record", digest=modelprint.digest(made)) == result
    assert "position 20" in " ".join(result.caveats)


def test_an_excerpt_of_twins_has_every_kind():
    part = modelprint.excerpt(TWINS)
    assert (part.size, modelprint.digest(part)) == (24, modelprint.digest(TWINS))
    assert modelprint.verify(part, simulated.swapped, alpha=0.05).verdict == "tampered"
