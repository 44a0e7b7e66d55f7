import itertools
import json
import unicodedata

import pytest
import simulated

import modelprint
from modelprint.targets import answers


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("speech", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        "café",
        "crème brûlée (93.1%)",
        "고양이 10.9%",
        '{"text": "déjà vu"}',
        '[{"label": "café", "score": 0.7}, {"label": "thé", "score": 0.2}]',
        '{"café": 0.7, "thé": 0.3}',
    ],
)
def test_both_spellings_give_one_answer(reply, speech, escaped):
    other = decomposed(reply)
    if escaped and reply[0] in "[{":
        other = json.dumps(json.loads(other))
    assert answers.read(other, speech=speech) == answers.read(reply, speech=speech)


def test_a_sheet_with_both_spellings_is_intact(tmp_path):
    made, classify = simulated.fingerprint(), simulated.application(simulated.EXACT, 0)
    sheet = modelprint.export(made, tmp_path / "out")
    spellings = zip(sorted(sheet.parent.glob("*.png")), itertools.cycle([str, decomposed]))
    rows = [f"{path.name},{spell('café')} {classify(path.read_bytes())}" for path, spell in spellings]
    sheet.write_text("\n".join(["file,answer", *rows]), encoding="utf-8")
    assert modelprint.verify(made, sheet, seed=0).verdict == "intact"
