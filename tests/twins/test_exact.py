"""Exact twins of small real encoders, checked with scores."""

import csv
import hashlib
import itertools
import json
from collections import Counter
from functools import cache

import pytest
import torch
import toy
from PIL import Image

import modelprint
from examples.classifier_app import as_jpeg

ENCODER = toy.Encoder()
CHECKS = 8


def verdicts(make, made=None, checks=CHECKS, **settings):
    return Counter(
        modelprint.verify(made or toy.twins(), make(n), seed=n, **settings).verdict for n in range(checks)
    )


def hashed(content):
    return hashlib.sha256(content).digest()[0] / 256


@pytest.mark.parametrize("activation", [torch.nn.GELU, torch.nn.ReLU])
def test_stored_gaps_are_those_of_the_files_and_far_below_a_decoys(activation):
    made, encoder = toy.twins(activation), toy.Encoder(activation=activation)
    exact = [pair for pair in made.pairs if pair.exact]
    assert Counter(pair.exact.normalisation for pair in exact) == dict.fromkeys(
        [None, "none", "half", "clip"], 6
    )
    for pair in exact:
        pictures = [
            toy.prepared(toy.opened(file), normalisation=pair.exact.normalisation or "imagenet")
            for file in pair.files
        ]
        first, second = encoder(torch.cat(pictures).float())
        assert (first - second).norm().item() / made.reading.scales[0] == pytest.approx(
            pair.exact.far, rel=0.05, abs=2e-6
        )
        assert pair.exact.far < pair.exact.decoy / 30
        assert (pictures[0] - pictures[1]).abs().mean() > 3 / 255 / 0.229


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_intact_encoder_passes_in_any_precision_with_a_resolution_to_match(dtype):
    encoder = toy.Encoder().to(dtype)
    results = [modelprint.verify(toy.twins(), toy.classifier(encoder, head=n), seed=n) for n in range(CHECKS)]
    passed = [one for one in results if one.verdict == "intact"]
    assert len(passed) >= CHECKS - (dtype == torch.bfloat16)
    assert "tampered" not in {one.verdict for one in results}
    assert all((one.resolution > 0.03) == (dtype == torch.bfloat16) for one in passed)
    assert all("would have found random changes of about" in one.reason for one in passed)


@pytest.mark.parametrize("changed", [toy.int8(ENCODER), toy.pruned(ENCODER, 0.1), toy.Encoder(1)])
def test_any_change_of_the_weights_is_caught(changed):
    assert verdicts(lambda n: toy.classifier(changed, head=n)) == {"tampered": CHECKS}


def test_a_vector_and_a_lone_confidence_serve_too():
    logits = cache(toy.logits)

    def vector(encoder):
        return lambda n: lambda file: logits(encoder, n)(file).tolist()

    assert verdicts(vector(ENCODER)) == {"intact": CHECKS}
    assert verdicts(vector(toy.int8(ENCODER))) == {"tampered": CHECKS}
    assert verdicts(lambda n: toy.classifier(ENCODER, "confidence", head=n))["intact"] >= CHECKS - 1
    assert (
        verdicts(lambda n: toy.classifier(toy.pruned(ENCODER), "confidence", head=n))["tampered"]
        >= CHECKS - 1
    )


@pytest.mark.parametrize(
    ("preparation", "named"),
    [
        ({"normalisation": "none"}, "no normalisation"),
        ({"normalisation": "half"}, "0.5"),
        ({"normalisation": "clip"}, "CLIP"),
        ({"is_bgr": True}, "BGR"),
        ({"size": 42}, "a resize to 42, the"),
        (
            {"size": 44, "is_bgr": True, "normalisation": "half"},
            "a resize to 44, a crop to 42, BGR order, a mean",
        ),
    ],
)
def test_a_usual_preprocessing_is_found_and_named(preparation, named):
    for n in range(3):
        result = modelprint.verify(toy.twins(), toy.classifier(ENCODER, head=n, **preparation), seed=n)
        assert (result.verdict, named in result.preprocessing, named in result.reason) == (
            "intact",
            True,
            True,
        )
    assert verdicts(lambda n: toy.classifier(toy.pruned(ENCODER), head=n, **preparation), checks=3) == {
        "tampered": 3
    }


UNUSUAL = [
    {"size": 56},
    {"size": 60, "crop": 60},
    {"size": 36, "crop": 36},
    {"size": 64, "crop": 56},
    {"path": lambda image: as_jpeg(image, 85)},
    {"path": lambda image: as_jpeg(image, 100)},
    {"path": lambda image: as_jpeg(image, 90), "size": 42},
    {"path": lambda image: image.resize((36, 36), Image.Resampling.LANCZOS)},
]


@pytest.mark.parametrize("preparation", UNUSUAL)
def test_an_unusual_preprocessing_is_never_taken_for_a_change_of_weights(preparation):
    assert "tampered" not in verdicts(lambda n: toy.classifier(ENCODER, head=n, **preparation), checks=4)


def test_a_declared_crop_is_followed():
    made = toy.twins(preprocessing=modelprint.Preprocessing(size=57, crop=42))
    assert verdicts(lambda n: toy.classifier(ENCODER, head=n, size=57), made, 3) == {"intact": 3}
    assert verdicts(lambda n: toy.classifier(toy.pruned(ENCODER), head=n, size=57), made, 3) == {
        "tampered": 3
    }
    with pytest.raises(modelprint.ModelprintError, match="--crop needs"):
        toy.twins(preprocessing=modelprint.Preprocessing(crop=42))


def test_declared_jpeg_settles_both_ways_and_another_quality_accuses_nobody():
    made = toy.twins(input_path=("jpeg:85",))

    def behind(encoder, quality):
        return verdicts(
            lambda n: toy.classifier(encoder, head=n, path=lambda image: as_jpeg(image, quality)), made
        )

    assert behind(ENCODER, 85)["intact"] >= CHECKS - 1
    assert behind(toy.pruned(ENCODER, 0.5), 85)["tampered"] >= CHECKS - 1
    assert "tampered" not in behind(ENCODER, 70)


def test_quantised_activations_are_never_intact_and_are_named():
    rounded = toy.Encoder()
    for layer in rounded.layers[::2]:
        layer.register_forward_hook(lambda _, __, out: (out * 16).round() / 16)
    for n in range(3):
        result = modelprint.verify(toy.twins(), toy.classifier(rounded, head=n), seed=n)
        assert (result.verdict != "intact", "quantis" in result.reason.lower()) == (True, True)


def test_balancers_caches_and_noise_accuse_nobody_and_clear_no_swap():
    def balanced(n):
        heads = [toy.classifier(ENCODER, head=n + other) for other in (0, 100)]
        return lambda file: heads[hashed(file + bytes([n])) < 0.5](file)

    def stale(n):
        answer, count, kept = toy.classifier(toy.Encoder(1), head=n), itertools.count(), {}
        return lambda file: kept.setdefault(next(count) // 4, answer(file))

    def jittery(n):
        run, rng = toy.logits(ENCODER, n), torch.Generator().manual_seed(n)
        return lambda file: (run(file) + 0.3 * torch.randn(toy.CLASSES, generator=rng)).tolist()

    assert "tampered" not in verdicts(balanced, checks=20)
    assert (
        verdicts(stale)
        == verdicts(jittery)
        == verdicts(lambda n: lambda file: [0.2, 0.3, 0.5])
        == {"inconclusive": CHECKS}
    )


def test_a_sheet_of_scores_settles_a_light_change(tmp_path):
    sheet = modelprint.export(toy.twins(), tmp_path / "files")
    for encoder, verdict in [(ENCODER, "intact"), (toy.int8(ENCODER), "tampered")]:
        answer = toy.classifier(encoder)
        with sheet.open("w", newline="") as file:
            rows = [(path.name, json.dumps(answer(path.read_bytes()))) for path in sheet.parent.glob("*.png")]
            csv.writer(file).writerows([("file", "answer"), *rows])
        result = modelprint.verify(toy.twins(), sheet)
        assert (result.verdict, result.failures) == (verdict, 0)


def test_a_record_replays_and_a_changed_gap_breaks_the_digest(tmp_path):
    made = toy.twins()
    live = modelprint.verify(made, toy.classifier(toy.int8(ENCODER)), seed=0, record=tmp_path / "check.mpr")
    assert modelprint.report(tmp_path / "check.mpr", tmp_path / "page.html", digest=live.digest) == live
    assert "How the exact twins fared" in (tmp_path / "page.html").read_text()
    first, *rest = made.pairs
    wider = first.model_copy(update={"exact": first.exact.model_copy(update={"far": 1.0})})
    assert modelprint.digest(made.model_copy(update={"pairs": [wider, *rest]})) != live.digest
