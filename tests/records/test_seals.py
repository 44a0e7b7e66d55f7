"""Signatures and timestamps, against keys from OpenSSL and its own authority on loopback."""

import base64
import json
import shutil
import subprocess
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from stand_in import StandIn

import modelprint
from benchmarks.servers import answering

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def record(smol, loopback, tmp_path, authority):
    """Signed and dated, from a fingerprint that was signed and dated before."""
    seal = {"key": authority.key, "tsa": authority.url, "tsa_cert": authority.root}
    modelprint.sign(smol, **seal)
    modelprint.verify(smol, loopback(StandIn(modelprint.load(smol))), record=tmp_path / "check.mpr")
    modelprint.sign(tmp_path / "check.mpr", **seal)
    return tmp_path / "check.mpr"


def edit(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members[member])
    change(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {member: json.dumps(document)}).items():
            archive.writestr(name, content)


def flipped(field, place, seal=-1):
    def change(document):
        data = bytearray(base64.b64decode(document["seals"][seal][field]))
        data[int(place * len(data))] ^= 1
        document["seals"][seal][field] = base64.b64encode(data).decode()

    return change


def test_a_report_verifies_and_shows_both(record, authority, tmp_path, cli):
    asked = len(authority.requests)
    result = modelprint.report(
        record, tmp_path / "page.html", signer=authority.public, tsa_cert=authority.root
    )
    assert [one.subject for one in result.attestations] == ["fingerprint", "record"]
    for one in result.attestations:
        assert (one.is_signer_trusted, one.is_authority_trusted) == (True, True)
        assert abs(one.time - datetime.now(UTC)) < timedelta(minutes=10)
        assert one.signer in (tmp_path / "page.html").read_text()
    assert "check that you trust this root" in cli("report", record).stdout
    assert len(authority.requests) == asked


def test_only_a_hash_leaves(record, authority):
    assert all(len(request) < 100 for request in authority.requests)


def test_a_seal_changes_no_digest_and_follows_an_excerpt(smol, authority, tmp_path, cli):
    before = modelprint.digest(smol)
    assert cli("sign", smol, "--key", authority.key).exit_code == 0
    modelprint.excerpt(smol, tmp_path / "part.mpf")
    modelprint.save(modelprint.load(tmp_path / "part.mpf"), tmp_path / "again.mpf")
    assert modelprint.digest(tmp_path / "again.mpf") == before
    assert "was signed by SHA256:" in cli("show", tmp_path / "again.mpf").stdout


@pytest.mark.parametrize(
    ("member", "change", "part"),
    [
        ("record.json", lambda one: one.update(started="2001-01-01T00:00:00Z"), "contents of the record"),
        ("manifest.json", lambda one: one.update(created="2001-01-01T00:00:00Z"), "contents of the record"),
        ("seals.json", flipped("signature", 0.5), "signature of its record"),
        ("seals.json", flipped("signature", 0.5, 0), "signature of its fingerprint"),
        *(("seals.json", flipped("timestamp", place), "timestamp") for place in (0.01, 0.1, 0.3, 0.6, 0.99)),
        ("seals.json", flipped("root", 0.5), "timestamp"),
        (
            "seals.json",
            lambda one: one["seals"][1].update(timestamp=one["seals"][0]["timestamp"]),
            "timestamp",
        ),
        ("seals.json", lambda one: one["seals"][1].update(timestamp=None, root=None), "signature"),
        ("seals.json", lambda one: one["seals"][1].update(time="2001"), "signatures or timestamps"),
    ],
)
def test_an_altered_part_is_refused_by_name(record, refused, member, change, part):
    edit(record, member, change)
    assert part in refused("report", record)


def test_a_reader_can_insist_on_the_seals(record, authority, refused):
    edit(record, "seals.json", lambda one: one["seals"].clear())
    assert "no signature by the key" in refused("report", record, "--signer", authority.public)
    assert "no timestamp" in refused("report", record, "--tsa-cert", authority.root)


@pytest.mark.parametrize("kind", [["RSA"], ["EC", "-pkeyopt", "ec_paramgen_curve:P-256"], ["ED25519"]])
def test_each_kind_and_form_of_key(tmp_path, monkeypatch, refused, kind):
    pem = subprocess.run(["openssl", "genpkey", "-algorithm", *kind], capture_output=True, check=True).stdout
    own, forms = serialization.load_pem_private_key(pem, None), serialization.PrivateFormat
    (tmp_path / "ssh").write_bytes(
        own.private_bytes(serialization.Encoding.PEM, forms.OpenSSH, serialization.NoEncryption())
    )
    locked = serialization.BestAvailableEncryption(b"phrase")
    (tmp_path / "pem").write_bytes(own.private_bytes(serialization.Encoding.PEM, forms.PKCS8, locked))
    record = shutil.copy(FIXTURES / "lineage-v1.mpr", tmp_path)
    modelprint.sign(record, key=tmp_path / "ssh")
    assert "MODELPRINT_KEY_PASSWORD" in refused("sign", record, "--key", tmp_path / "pem")
    monkeypatch.setenv("MODELPRINT_KEY_PASSWORD", "phrase")
    modelprint.sign(record, key=tmp_path / "pem")
    first, second = modelprint.report(record).attestations
    assert first.signer == second.signer


def test_a_failed_seal_leaves_the_file_as_it_was(smol, authority, refused):
    before = smol.read_bytes()
    assert "--key" in refused("sign", smol)
    assert "--tsa-cert" in refused("sign", smol, "--tsa", authority.url)
    with answering(lambda *_: (200, b"<html>")) as url:
        assert "no timestamp" in refused("sign", smol, "--tsa", url, "--tsa-cert", authority.root)
    assert smol.read_bytes() == before
