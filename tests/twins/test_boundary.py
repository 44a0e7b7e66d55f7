"""Checks from labels alone, with new twins at the application's boundary."""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import toy
from PIL import Image
from transformers import ViTConfig, ViTImageProcessorPil, ViTModel

import modelprint
from examples.classifier_app import as_jpeg

ENCODER = toy.Encoder()


def check(application, seed=0, **settings):
    return modelprint.verify(toy.twins(), application, seed=seed, **{"encoder": toy.source()} | settings)


def verdicts(encoder, checks, **preparation):
    return Counter(
        check(toy.classifier(encoder, "label", head=n, **preparation), n).verdict for n in range(checks)
    )


def test_the_intact_encoder_passes_in_few_queries():
    results = [check(toy.classifier(ENCODER, "label", head=n), n) for n in range(6)]
    assert {(one.verdict, one.output) for one in results} == {("intact", "labels")}
    assert sorted(one.queries for one in results)[3] <= 45
    assert all(0 < one.resolution < 0.2 for one in results)


@pytest.mark.parametrize("changed", [toy.pruned(ENCODER, 0.3), toy.Encoder(1)])
def test_a_change_is_caught(changed):
    assert verdicts(changed, 2) == {"tampered": 2}


def test_a_usual_preprocessing_is_found():
    result = check(toy.classifier(ENCODER, "label", normalisation="half", size=42))
    assert (result.verdict, result.preprocessing) == ("intact", "a resize to 42, a mean and deviation of 0.5")


@pytest.mark.parametrize(
    "preparation", [{"size": 56}, {"size": 60, "crop": 60}, {"path": lambda image: as_jpeg(image, 85)}]
)
def test_an_unusual_one_is_not_accused(preparation):
    assert verdicts(ENCODER, 1, **preparation) == {"inconclusive": 1}


def test_the_boundary_of_a_filter_accuses_nobody():
    def filtered(n):
        answer, other = toy.classifier(ENCODER, "label", head=n), toy.logits(toy.Encoder(1), n)
        return lambda file: "rejected" if other(file)[0] > 0.5 else answer(file)

    assert "tampered" not in {check(filtered(n), n).verdict for n in range(4)}


@pytest.mark.parametrize("method", [Image.Resampling.BOX, Image.Resampling.LANCZOS])
def test_the_boundary_of_a_cache_of_look_alike_pictures_accuses_nobody(method):
    def cached(n):
        answer, kept = toy.classifier(ENCODER, "label", head=n), {}

        def look(file):
            grey = np.asarray(toy.opened(file).convert("L").resize((4, 4), method))
            return (grey > grey.mean()).tobytes()

        return lambda file: kept.setdefault(look(file), answer(file))

    results = [check(cached(n), n) for n in range(3)]
    assert {one.verdict for one in results} == {"inconclusive"}
    assert any("look-alike" in one.reason for one in results)


def test_one_label_for_everything_is_inconclusive():
    result = check(lambda file: "cat")
    assert (result.verdict, "one label" in result.reason) == ("inconclusive", True)


def test_coarse_scores_are_left_for_their_labels():
    def rounded(file, answer=toy.classifier(ENCODER, "confidence")):  # noqa: B008
        return f"{answer(file)['label']} ({answer(file)['score']:.0%})"

    result = check(rounded)
    assert (result.verdict, result.output) == ("intact", "labels")


def test_a_record_replays_without_pytorch(tmp_path):
    live = check(toy.classifier(toy.pruned(ENCODER, 0.3), "label"), record=tmp_path / "check.mpr")
    script = (
        "import sys, modelprint; result = modelprint.report(*sys.argv[1:]); "
        "print(result.verdict, result.queries, 'torch' in sys.modules)"
    )
    replayed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "check.mpr", tmp_path / "page.html"], text=True
    )
    assert replayed.split() == ["tampered", str(live.queries), "False"]


def test_a_killed_check_of_a_url_starts_again_without_making_old_twins(tmp_path, loopback, notes):
    modelprint.save(toy.twins(), path := tmp_path / "twins.mpf")
    answer, count = toy.classifier(ENCODER, "label"), itertools.count()
    url = loopback(lambda request: (404, "", {}) if next(count) == 34 else (200, answer(request.body), {}))
    with pytest.raises(modelprint.ModelprintError, match="404"):
        modelprint.verify(path, url, seed=0, encoder=(encoder := toy.source()))
    result = modelprint.verify(path, url, seed=0, encoder=encoder, reporter=notes)
    assert (result.verdict, "Starting again" in notes.text) == ("intact", True)
    assert next(count) == 35 + result.queries


def test_another_encoder_is_refused_before_anything_is_sent():
    sent = []
    with pytest.raises(modelprint.ModelprintError, match="does not have the weights"):
        check(sent.append, encoder=toy.source(seed=1))
    assert not sent


def test_without_the_encoder_loose_pairs_tell_a_swap_and_say_no_more():
    passed = check(toy.classifier(ENCODER, "label"), encoder=None)
    assert (passed.verdict, "--encoder" in passed.reason, passed.resolution >= 0.03) == ("intact", True, True)
    assert check(toy.classifier(toy.Encoder(1), "label"), encoder=None).verdict != "intact"


def test_the_command_loads_the_encoder_that_the_file_names(tmp_path, cli, monkeypatch):
    config = ViTConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        image_size=42,
        patch_size=7,
        initializer_range=0.2,
    )
    ViTModel(config, add_pooling_layer=False).save_pretrained(tmp_path / "encoder")
    ViTImageProcessorPil(size=42).save_pretrained(tmp_path / "encoder")
    (tmp_path / "served.py").write_text(
        "import toy, transformers\nmodel = "
        f"transformers.ViTModel.from_pretrained({str(tmp_path / 'encoder')!r}, "
        "add_pooling_layer=False)\nmodel.register_forward_hook(lambda _, __, out: out.last_hidden_state[:, "
        "0])\nclassify = toy.classifier(model, 'label', size=42, normalisation='half')\n"
    )
    monkeypatch.chdir(tmp_path)
    made = cli(
        "twins", "encoder", "--samples", toy.pictures().name, "-o", "a.mpf", "--exact-pairs=2", "--seed=0"
    )
    assert made.exit_code == 0, made.output
    result = cli("verify", "a.mpf", "py:served:classify", "--seed=0")
    assert (result.exit_code, "exact pairs" in result.stdout) == (0, True), result.output
    (tmp_path / "encoder").rename(tmp_path / "moved")
    assert (
        cli("verify", "a.mpf", "py:served:classify", "--seed=0", "--encoder", "moved").stdout == result.stdout
    )
