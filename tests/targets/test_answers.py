"""Replies as applications write them."""

import base64
import collections
import dataclasses
import json
import struct
from contextlib import suppress
from decimal import Decimal

import jmespath
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from modelprint.errors import RequestFailedError
from modelprint.targets.answers import UnreadableError, read
from modelprint.targets.observations import Answer
from modelprint.targets.streams import events

CAT = Answer(text="cat", values={"cat": 0.931})
BOTH = Answer(text="cat", values={"cat": 0.931, "dog": 0.052})
VECTOR = Answer(values={"0": 0.25, "1": -1.5, "2": 3.0})
UUID = "7796df8e-acbc-45fc-90b4-1b0c81b73639"
RANKED = [{"label": "cat", "score": 0.931}, {"label": "dog", "score": 0.052}]
GRADIO = {"label": "cat", "confidences": [{"label": e["label"], "confidence": e["score"]} for e in RANKED]}
NOISE = {
    "request_id": "a81f", "id": 41, "timestamp": 1767225600.25, "latency": 0.031, "inference_time_ms": 31,
    "filename": "0a3f.png", "status": "ok", "message": "Prediction complete", "success": True, "error": None,
    "model": "resnet50", "modelVersion": 1.0, "threshold": 0.5,
}  # fmt: skip


def label(text, score=None):
    return Answer(text=text, values={} if score is None else {text: score})


def sse(*items):
    return "".join(f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in items)


def lines(*items):
    return "".join(json.dumps(item) + "\n" for item in items)


def delta(text):
    return {"id": "chatcmpl-1", "choices": [{"index": 0, "delta": {"content": text}}]}


def tensor(name, data):
    return {"name": name, "shape": [1, len(data)], "datatype": "FP32", "data": data}


TEXTS = [
    *[(text, CAT) for text in [
        "cat (93.1%)", "cat 93.1%", "cat: 0.931", "cat,0.931", "cat\t0.931", "cat - 93.1 %", "93.1% cat",
        "0.931 cat", "cat [0.931]", "cat=9.31e-01", "cat (p=.931)", "cat (confidence: 93.1%)", "cat\n0,931",
        "Prediction: cat (93.1% confidence)", "Label: cat, Confidence: 0.931", "0a3f.png: cat (93.1%)",
        "cat with a 93.1 percent confidence.", "cat with a confidence of 0.931",
        "Confidence: 93.1%, Label: cat", "('cat', 0.931)", "[{'label': 'cat', 'score': 0.931}]",
        "0.931:281:cat",
    ]],
    *[(text, BOTH) for text in [
        "cat (93.1%), dog (5.2%)", "dog: 0.052; cat: 0.931", "93,1 % cat, 5,2 % dog", "cat 0.931 dog 0.052",
        "Top 2:\n1. cat: 93.1%\n2. dog: 5.2%\n", "cat 93.1% | dog 5.2%", "Predictions: 93.1% cat, 5.2% dog",
    ]],
    ("bulbul 10.9%", label("bulbul", 0.109)),
    ("93,1\xa0% Katze", label("Katze", 0.931)),
    ("猫93%", label("猫", 0.93)),
    ("cat: 1", label("cat", 1)),
    ("cat: 1, dog: 0", Answer(text="cat", values={"cat": 1, "dog": 0})),
    ("cat: 3.2, dog: -1.5", Answer(text="cat", values={"cat": 3.2, "dog": -1.5})),
    ("tabby, tabby cat (40%)", label("tabby, tabby cat", 0.4)),
    ("crane (bird) (40%)", label("crane (bird)", 0.4)),
    ("Speed limit 30 (99%)", label("Speed limit 30", 0.99)),
    ("7: 0.5", label("7", 0.5)),
    ("P (50%)", label("P", 0.5)),
    ("a (50%)", label("a", 0.5)),
    ("A- (50%)", label("A-", 0.5)),
    *[(text, label(text)) for text in [
        "Speed limit 30", "class 7", "n01440764 tench", "MiG-29", "7", "007", "-1", "class: 1", "C43.9",
        "20-29", "St. Bernard", "<unk>", "Retry in 3 seconds", "id: 7", "class: 42",
    ]],
    ("0.93", Answer(values={"0": 0.93})),
    ("93.1%", Answer(values={"0": 0.931})),
    ("0.25, -1.5, 3", VECTOR),
    ("[ 0.25 -1.5   3.  ]", VECTOR),
]  # fmt: skip

DOCUMENTS = {
    "label and confidence": ({"label": "cat", "confidence": 0.931}, CAT),
    "among metadata": (NOISE | {"label": "cat", "confidence": 0.931}, CAT),
    "unknown names": ({"Tier": "cat", "Sicherheit": 0.931}, CAT),
    "unknown names among metadata": (NOISE | {"animal": "cat", "belief": 0.931}, CAT),
    "an id under an unknown name": ({"ref": UUID, "animal": "cat", "score": 0.931}, CAT),
    "a label alone among metadata": (NOISE | {"prediction": "cat"}, label("cat")),
    "a score alone among metadata": ({"request_id": "a81f", "score": 0.5}, Answer(values={"0": 0.5})),
    "a list of one": (RANKED[:1], CAT),
    "a percentage in a string": ({"class": "cat", "confidence": "93.1%"}, CAT),
    "a percentage as a number": ({"class": "cat", "confidence": 93.1}, CAT),
    "text in a field": ({"result": "cat (93.1%)"}, CAT),
    "a decimal in a label": ({"label": "USB 3.0", "score": 0.5}, label("USB 3.0", 0.5)),
    "class 0": ({"class_id": 0, "confidence": 0.27}, label("0", 0.27)),
    "class 1": ({"class_id": 1, "confidence": 1}, label("1", 1)),
    "a digit": ({"digit": 7, "belief": 0.27}, label("7", 0.27)),
    "a status as the result": ({"result": "ok", "class_id": 3, "score": 0.5}, label("3", 0.5)),
    "a status beside the data": ({"result": "success", "data": {"label": "cat", "score": 0.931}}, CAT),
    "a name beside the data": ({"name": "resnet", "predictions": RANKED}, BOTH),
    "two lists": ({"sequence": "x", "labels": ["dog", "cat"], "scores": [0.052, 0.931]}, BOTH),
    "two lists of one": ({"labels": ["cat"], "scores": [0.931]}, CAT),
    "ids and scores": (
        {"indices": [3, 5], "values": [0.9, 0.1]},
        Answer(text="3", values={"3": 0.9, "5": 0.1}),
    ),
    "a pair": (["cat", 0.931], CAT),
    "pairs": ([["cat", 0.931], ["dog", 0.052]], BOTH),
    "numbered pairs": ([[3, 1], [0, 0.001]], Answer(text="3", values={"3": 1, "0": 0.001})),
    "scored strings": (["cat (93.1%)", "dog (5.2%)"], BOTH),
    "ranked labels": (["cat", "dog"], label("cat")),
    "class indices": ([281, 0, 1], Answer(values={"0": 281, "1": 0, "2": 1})),
    "a bare integer": ({"prediction": [7]}, label("7")),
    "logits": ({"cat": 3.2, "dog": -1.5}, Answer(text="cat", values={"cat": 3.2, "dog": -1.5})),
    "a large score": ({"label": "cat", "score": 12.5}, label("cat", 12.5)),
    "distances": (
        [{"name": "Ann", "distance": 4.5}, {"name": "Bo", "distance": 1.5}],
        Answer(text="Bo", values={"Ann": 4.5, "Bo": 1.5}),
    ),
    "a label and its map": ({"label": "cat", "probabilities": BOTH.values}, BOTH),
    "a label and a vector": (
        {"classes": 2, "logits": [0.25, -1.5, 3]},
        Answer(text="2", values=VECTOR.values),
    ),
    "a map among metadata": (NOISE | BOTH.values, BOTH),
    "a map of one": ({"cat": 0.931}, CAT),
    "a map of numbered classes": (
        {"class_0": 1, "class_1": 0},
        Answer(text="class_0", values={"class_0": 1, "class_1": 0}),
    ),
    "labels that look like fields": (
        {"file": 0.5, "tank top": 0.3, "error": 0.2},
        Answer(text="file", values={"file": 0.5, "tank top": 0.3, "error": 0.2}),
    ),
    "phrases as labels": (
        {"Speed limit 30": 0.75, "time machine": 0.25, "wall time": 0.5},
        Answer(text="Speed limit 30", values={"Speed limit 30": 0.75, "time machine": 0.25}),
    ),
    "a class as a float": ({"class": 3.0, "confidence": 0.5}, label("3", 0.5)),
    "a count of classes": ({"num_classes": 3, "logits": [0.25, -1.5, 3]}, VECTOR),
    "an index": ({"index": 3, "score": 0.5}, label("3", 0.5)),
    "a label and a prediction": (
        {"label": "cat", "prediction": [0.25, -1.5, 3]},
        Answer(text="cat", values=VECTOR.values),
    ),
    "a regression": ({"prediction": 12.5}, Answer(values={"0": 12.5})),
    "Hugging Face": ([RANKED], BOTH),
    "Keras": ([[["n02123045", "cat", 0.931], ["n02084071", "dog", 0.052]]], BOTH),
    "TorchServe": (BOTH.values, BOTH),
    "TensorFlow Serving": ({"predictions": [[0.25, -1.5, 3]]}, VECTOR),
    "Gradio": (
        {"data": [GRADIO, 0.02], "is_generating": False, "duration": 0.4, "average_duration": 0.3},
        BOTH,
    ),
    "AWS Lambda": ({"statusCode": 200, "headers": {"a": "b"}, "body": json.dumps(RANKED)}, BOTH),
    "AWS Rekognition": (
        {
            "Labels": [
                {"Name": name, "Confidence": percent, "Instances": [], "Parents": [{"Name": "Pet"}]}
                for name, percent in [("cat", 93.1), ("dog", 5.2)]
            ],
            "LabelModelVersion": "3.0",
            "ResponseMetadata": {"RequestId": UUID, "HTTPStatusCode": 200},
        },
        BOTH,
    ),
    "Google Vision": (
        {
            "responses": [
                {
                    "labelAnnotations": [
                        {"mid": "/m/01yrx", "description": name, "score": score, "topicality": 0.7}
                        for name, score in BOTH.values.items()
                    ]
                }
            ]
        },
        BOTH,
    ),
    "Vertex AI": (
        {
            "predictions": [
                {"ids": ["12", "34"], "displayNames": ["cat", "dog"], "confidences": [0.931, 0.052]}
            ],
            "deployedModelId": "123",
        },
        BOTH,
    ),
    "Azure Custom Vision": (
        {
            "id": UUID,
            "project": UUID,
            "iteration": UUID,
            "created": "2026-01-01T10:00:00Z",
            "predictions": [
                {"probability": p, "tagId": UUID, "tagName": name} for name, p in BOTH.values.items()
            ],
        },
        BOTH,
    ),
    "Roboflow": (
        {
            "inference_id": UUID,
            "time": 0.04,
            "image": {"width": 224, "height": 224},
            "top": "cat",
            "confidence": 0.931,
            "predictions": [
                {"class": name, "class_id": n, "confidence": p}
                for n, (name, p) in enumerate(BOTH.values.items())
            ],
        },
        BOTH,
    ),
    "Roboflow, several labels": (
        {
            "predictions": {
                name: {"confidence": p, "class_id": n} for n, (name, p) in enumerate(BOTH.values.items())
            },
            "predicted_classes": ["cat"],
        },
        BOTH,
    ),
    "Ultralytics": (
        {
            "images": [
                {
                    "results": [
                        {"class": 15, "name": "cat", "confidence": 0.931, "box": {"x1": 0.1, "x2": 0.5}}
                    ],
                    "shape": [224, 224],
                    "speed": {"inference": 0.9, "preprocess": 0.2},
                }
            ],
            "metadata": {"imageCount": 1, "functionTimeAlive": 0.5},
        },
        CAT,
    ),
    "KServe": ({"model_name": "m", "id": "1", "outputs": [tensor("output0", [0.25, -1.5, 3])]}, VECTOR),
    "KServe, two tensors": (
        {"outputs": [tensor("labels", ["cat", "dog"]), tensor("scores", [0.931, 0.052])]},
        BOTH,
    ),
    "OpenAI embeddings": (
        {
            "object": "list",
            "data": [{"object": "embedding", "index": 0, "embedding": [0.25, -1.5, 3]}],
            "model": "m",
            "usage": {"prompt_tokens": 1, "total_tokens": 1},
        },
        VECTOR,
    ),
    "OpenAI embeddings in base64": (
        {"data": [{"index": 0, "embedding": base64.b64encode(struct.pack("<3f", 0.25, -1.5, 3)).decode()}]},
        VECTOR,
    ),
    "OpenAI chat": (
        {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "choices": [
                {
                    "index": 0,
                    "message": {"role": "assistant", "content": "cat (93.1%)"},
                    "finish_reason": "stop",
                }
            ],
        },
        CAT,
    ),
}

STREAMS = [
    (sse({"label": "cat", "confidence": 0.931}, "[DONE]"), CAT),
    (sse({"status": "queued"}, {"stage": "resize", "progress": 0.5}, RANKED, {"done": True}), BOTH),
    (
        sse({"type": "progress", "value": 0.5}, {"type": "prediction", **RANKED[0]}, {"type": "end"}, "bye"),
        CAT,
    ),
    (sse("working", "working", "cat (93.1%)"), CAT),
    (sse("cat", " (", "93", ".", "1", "%)"), CAT),
    (sse(*map(delta, ["c", "at (9", "3.1%)"]), "[DONE]"), CAT),
    (sse(*map(delta, ['{"label": "cat", ', '"score": 0.931}'])), CAT),
    (f"event: heartbeat\ndata: null\n\nevent: complete\ndata: {json.dumps([GRADIO])}\n\n", BOTH),
    ("event: progress\r\ndata: 50%\r\n\r\ndata: cat\r\n\r\nevent: done\r\ndata: bye\r\n\r\n", label("cat")),
    (lines({"progress": 0.5}, {"result": RANKED}), BOTH),
    (lines(*RANKED), BOTH),
    (lines({"response": "c", "done": False}, {"response": "at", "done": True}), label("cat")),
]


@pytest.mark.parametrize(("reply", "answer"), TEXTS + STREAMS)
def test_text_and_streams(reply, answer):
    assert read(reply, speech=False) == answer


@pytest.mark.parametrize("name", DOCUMENTS)
def test_json_however_it_is_wrapped(name):
    document, answer = DOCUMENTS[name]
    text = json.dumps(document)
    assert read(document) == answer
    for reply in (text, text.encode(), json.dumps(document, indent=2), json.dumps(text), sse(document)):
        assert read(reply, speech=False) == answer


@dataclasses.dataclass
class Prediction:
    label: str
    score: float


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (torch.tensor([[0.25, -1.5, 3]], requires_grad=True), VECTOR),
        ({"logits": np.array([0.25, -1.5, 3], dtype=np.float32)}, VECTOR),
        (np.int64(7), label("7")),
        ((0, 0.27), label("0", 0.27)),
        ((torch.tensor(3), torch.tensor(0.5)), label("3", 0.5)),
        (torch.tensor([[0.25, 0.5, 0]]).topk(2), Answer(text="1", values={"1": 0.5, "0": 0.25})),
        ({np.int64(3): np.float32(0.75), 4: 0.25}, Answer(text="3", values={"3": 0.75, "4": 0.25})),
        (Prediction("cat", 0.931), CAT),
        (collections.namedtuple("Top", "label score latency")("cat", 0.931, 0.2), CAT),
    ],
)
def test_what_functions_return(reply, answer):
    assert read(reply, speech=False) == answer


SAID = "it rose 2.5% to 0.93"


@pytest.mark.parametrize(
    "reply",
    [
        SAID,
        {"text": f" {SAID}", "language": "en", "duration": 0.9, "segments": [{"id": 0, "text": "it rose"}]},
        {"transcript": SAID, "confidence": 0.9},
        {"RecognitionStatus": "Success", "DisplayText": SAID, "Offset": 1, "Duration": 9},
        {"results": {"channels": [{"alternatives": [{"transcript": SAID}, {"transcript": "it froze"}]}]}},
        {"results": [{"alternatives": [{"transcript": t, "confidence": 0.9}]} for t in (SAID[:7], SAID[7:])]},
        [{"start": 0.0, "end": 0.5, "text": SAID[:7]}, {"start": 0.5, "end": 0.9, "text": SAID[7:]}],
        {"result": SAID, "confidence": 0.9},
        sse({"delta": SAID[:4]}, {"delta": SAID[4:]}, {"type": "transcript.text.done", "text": SAID}),
        sse({"text": "it"}, {"text": "it rose"}, {"text": SAID}),
        sse({"text": "it rose"}, {"text": SAID[8:]}),
        lines({"text": "eat", "is_final": False}, {"text": SAID, "is_final": True}),
    ],
)
def test_a_transcript_is_not_searched_for_a_confidence(reply):
    assert read(reply, speech=True) == label(SAID)


def test_speech_may_be_a_number_or_be_classified():
    assert read("1.50", speech=True) == label("1.50")
    assert read("[MUSIC]", speech=True) == label("[MUSIC]")
    assert read(json.dumps(RANKED), speech=True) == BOTH
    assert read("[0.25, -1.5, 3]", speech=True) == VECTOR


@pytest.mark.parametrize(
    ("reply", "path", "answer"),
    [
        (json.dumps({"a": "cat", "b": "dog", "c": 0.931}), "[a, c]", CAT),
        (json.dumps({"body": json.dumps({"top": "cat (93.1%)"})}), "body.top", CAT),
        (sse({"progress": 1}, {"mine": RANKED}, {"other": 1}), "mine", BOTH),
        (sse(delta("c"), delta("at")), "choices[0].delta.content", label("cat")),
        (sse(delta('{"a": "c'), delta('at", "b": "dog"}')), "a", label("cat")),
        ({"heads": np.array([[0.25, -1.5, 3], [0, 0, 0]])}, "heads[0]", VECTOR),
        ("cat (93.1%)", "@", CAT),
    ],
)
def test_select(reply, path, answer):
    assert read(reply, speech=False, select=jmespath.compile(path)) == answer


@pytest.mark.parametrize("path", ["missing", "abs(label)"])
def test_a_wrong_select_is_told_from_an_error_body(path):
    with pytest.raises(UnreadableError, match="--select f"):
        read('{"label": "cat"}', speech=False, select=jmespath.compile(path))
    with pytest.raises(RequestFailedError, match=r"an error.*busy") as failure:
        read('{"error": "busy"}', speech=False, select=jmespath.compile(path))
    assert type(failure.value) is RequestFailedError


@pytest.mark.parametrize(
    "reply",
    [
        "cat 93.1", "USB 3.0", "cat in 0.23 seconds", "cat 0.23s", "cat, took 0.23", "cat (93.1%) in 0.2 s",
        "cat: 0.93, latency: 0.03", "cat (31 ms)", "cat 250%", "0a3f.png cat", f"{UUID} cat (93.1%)",
        "7 0.93", "2026-01-01 10:00:00 cat", "<!DOCTYPE html><p>login", "<div>cat</div>",
        '{"label": "ca', "\x1b[0m 2.5\n\nx",
        '{"label": "cat", "category": "dog"}', '{"one": "cat", "other": "dog", "score": 0.9}',
        "cat: 93", "cat (93)", '{"ticket": "a81f", "score": 0.9}', '{"0a3f.png": 0.9}',
        '{"label": "cat", "a": 0.9, "b": 0.1}', '{"id": 3, "score": 0.9}', '{"ticket": "a81f"}',
        '{"klasse": 0, "wert": 0.999}', '{"label": "0a3f.png"}', '{"corners": [1, 2, 3, 4], "a": "b"}',
        '{"labels": ["cat", "dog"], "scores": [0.9, 0.05, 0.05]}', "[[0.1, 0.9], [0.8, 0.2]]",
        '{"colour": {"red": 0.9, "blue": 0.1}, "animal": {"cat": 0.9, "dog": 0.1}}',
        sse("cat (93.1%)", "done"), sse(RANKED[0], {"label": "cat", "category": "dog"}), object(),
    ],
)  # fmt: skip
def test_what_is_unclear_is_shown_and_not_guessed(reply):
    with pytest.raises(UnreadableError, match="--select") as failure:
        read(reply, speech=False)
    assert str(failure.value).isprintable()
    assert str(reply).split()[0].lstrip("\x1b") in str(failure.value)


@pytest.mark.parametrize(
    "reply",
    [
        "", " \n", "null", "[]", "{}", '""', None, '{"predictions": []}', '{"text": ""}', '{"error": "busy"}',
        '{"responses": [{"error": {"code": 3}}]}', '{"success": false, "result": "no face"}', "[0.1, NaN]",
        '{"status": "error", "result": "no face"}', '{"code": 429, "data": "slow down"}', '{"detail": "No"}',
        json.dumps(NOISE), sse({"progress": 0.5}), sse(delta("c"), {"error": "lost"}), ": ping\n\n",
        "event: error\ndata: null\n\n",
    ],
)  # fmt: skip
@pytest.mark.parametrize("speech", [False, True])
def test_an_error_or_an_empty_reply_is_a_plain_failure(reply, speech):
    with pytest.raises(RequestFailedError) as failure:
        read(reply, speech=speech)
    assert type(failure.value) is RequestFailedError


def test_deep_nesting_is_a_failure():
    loop, deep = [], "cat"
    loop.append(loop)
    for _ in range(5000):
        deep = {"data": deep}
    for reply in (loop, deep, "[" * 99999, "[" * 150 + "1" + "]" * 150, "[" * 4000 + "'", 10**5000):
        with pytest.raises(RequestFailedError):
            read(reply, speech=False)


@pytest.mark.parametrize(
    ("text", "data"),
    [
        (
            '\ufeff: hello\r\nevent: a\r\nid: 1\r\ndata: {"a":\r\ndata: 1}\r\n\r\ndata:[DONE]\r\n\r\n',
            [{"a": 1}],
        ),
        ("data: a\rdata:  b\r\rdata\r\r", ["a\n b", ""]),
        ('data: "a\u2028b"', ["a\u2028b"]),
        ('{"a": 1}\r\n\r\n{"a": 2}', [{"a": 1}, {"a": 2}]),
        ('{"a": 1}\ndata: [DONE]\n\n', [{"a": 1}]),
        (": ping\n\n", []),
        *[(text, None) for text in ["", "cat", '{"a": 1}\n', '{\n"a": 1\n}', "cat\ndog", "0.1\n0.9", ":)"]],
    ],
)
def test_events(text, data):
    assert events(text) == data


names = st.sampled_from(
    "label score text error embedding data id class_id confidence labels scores shape delta type cat".split()
)
scraps = st.lists(
    st.sampled_from([*"cat 0.9 1 % ( ) : , - e data: [ ] { } \" ' ٣ ² score \ud800".split(), " ", "\n"])
).map("".join)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | scraps
documents = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(names, inner, max_size=4),
    max_leaves=12,
)
streamed = st.lists(documents, max_size=4).map(lambda items: sse(*items))


@settings(max_examples=300)
@given(
    documents | documents.map(json.dumps) | streamed | st.text() | st.binary(), st.booleans(), st.booleans()
)
def test_anything_is_an_answer_or_a_failure(reply, speech, selects):
    with suppress(RequestFailedError):
        answer = read(reply, speech=speech, select=jmespath.compile("data") if selects else None)
        assert answer.text or answer.values
        assert Answer.model_validate_json(answer.model_dump_json()) == answer


FORMS = [
    lambda name, p, percent: f"{name} ({percent}%)",
    lambda name, p, percent: f"{name} {percent}%",
    lambda name, p, percent: f"{name}: {p}",
    lambda name, p, percent: f"{percent.replace('.', ',')} % {name}",
    lambda name, p, percent: f"Label: {name}, confidence: {p}",
    lambda name, p, percent: {"label": name, "confidence": p},
    lambda name, p, percent: {"label": name, "confidence": f"{percent}%"},
    lambda name, p, percent: NOISE | {"animal": name, "belief": p},
    lambda name, p, percent: [{"label": name, "score": p}],
    lambda name, p, percent: {"labels": [name], "scores": [p]},
    lambda name, p, percent: [[name, p]],
    lambda name, p, percent: [[["n01440764", name, p]]],
]
WRAPPERS = [
    lambda reply: reply,
    json.dumps,
    lambda reply: json.dumps(json.dumps(reply)),
    lambda reply: json.dumps(NOISE | {"result": reply}),
    lambda reply: sse({"progress": 0.5}, {"data": reply}, "[DONE]"),
    lambda reply: lines({"status": "queued"}, {"predictions": reply}),
]
labels = st.sampled_from(
    [
        "Speed limit 30",
        "class 7",
        "n01440764 tench",
        "MiG-29",
        "tabby, tabby cat",
        "猫",
        "Kätzchen",
        "7",
        "file",
    ]
) | st.from_regex(r"[A-Z][a-z]{2,6}ix( [a-z]{2,6}ix)?", fullmatch=True)


@settings(max_examples=400)
@given(labels, st.integers(0, 1000), st.sampled_from(FORMS), st.sampled_from(WRAPPERS))
def test_a_label_and_its_confidence_read_back_the_same(name, thousandths, form, wrap):
    p, percent = thousandths / 1000, str(Decimal(thousandths).scaleb(-1))
    assert read(wrap(form(name, p, percent)), speech=False) == label(name, p)
