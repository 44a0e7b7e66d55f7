import copy
import io
import threading

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image

import modelprint
from examples.classifier_app import Features, as_jpeg, make_server, top_scores, train_head
from modelprint.media import drawings
from modelprint.media import files as media
from modelprint.methods.twins import build, paper, worker
from modelprint.models.classifier import classifier
from modelprint.models.encoder_loading import open_encoder

RESNET, SIZE = "microsoft/resnet-18", 64


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    drawings.draw(folder, 48, SIZE)
    return folder


def small_encoder():
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 16, 4, 4), torch.nn.GELU(), torch.nn.Flatten(), torch.nn.Linear(16 * 64, 8)]
    return modelprint.CustomEncoder(torch.nn.Sequential(*layers), lambda images: images - 0.5, size=32)


def test_a_real_encoder_behind_a_real_server(pictures, tmp_path, cli):
    path = tmp_path / "twins.mpf"
    small = ["--size", SIZE, "--exact-pairs=4", "--pairs=6", "--steps=10", "--batch=6", "--seed=0"]
    made = cli("twins", RESNET, "--samples", pictures, "-o", path, *small)
    assert made.exit_code == 0, made.output
    intact = Features(RESNET, SIZE)
    training = [Image.open(file) for file in sorted(pictures.iterdir())]
    head = train_head(intact(training), torch.arange(48) % 8, 8)
    pruned = copy.deepcopy(intact)
    pruned.prune(0.2)

    def exit_codes(features, path_change=lambda image: image):
        with make_server(
            lambda image: top_scores(head(features([path_change(image)]))[0], "abcdefgh"), 0
        ) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}/classify"
            results = [
                cli("verify", path, url, "--alpha=0.05", "--beta=0.05", f"--seed={n}") for n in range(2)
            ]
            server.shutdown()
        return {result.exit_code for result in results}

    assert exit_codes(intact) == {0}
    assert modelprint.verify(path, classifier("microsoft/resnet-50", SIZE), seed=0).verdict == "tampered"
    assert exit_codes(pruned) == {1}
    assert exit_codes(intact, lambda image: as_jpeg(image, 85)) == {3}
    assert 0 not in exit_codes(pruned, lambda image: as_jpeg(image, 85))
    assert "exact" in cli("show", path).stdout


def test_any_module_resumes_and_is_left_as_it_was(pictures, tmp_path, monkeypatch, notes):
    encoder, searches, descend = small_encoder(), [], worker.descend
    before = copy.deepcopy(encoder.module.state_dict())

    def interrupted(*arguments, **keywords):
        searches.append(1)
        if len(searches) == 2:
            raise KeyboardInterrupt
        return descend(*arguments, **keywords)

    monkeypatch.setattr(worker, "descend", interrupted)
    settings = {
        "pairs": 4,
        "steps": 80,
        "epsilon": 0.2,
        "seed": 0,
        "options": modelprint.LoadOptions(dtype="float32"),
    }
    with pytest.raises(KeyboardInterrupt):
        modelprint.twins(encoder, pictures, tmp_path / "a.mpf", **settings)
    made = modelprint.twins(encoder, pictures, tmp_path / "a.mpf", reporter=notes, **settings)
    assert "Resuming, with 10 pairs" in notes.text
    assert len(searches) == 3
    assert modelprint.load(tmp_path / "a.mpf") == made
    assert encoder.module.training
    assert all(weight.requires_grad and weight.grad is None for weight in encoder.module.parameters())
    torch.testing.assert_close(encoder.module.state_dict(), before, atol=0, rtol=0)


def test_weak_pairs_are_refused_or_called_weak(pictures, notes):
    try:
        modelprint.twins(
            small_encoder(), pictures, exact_pairs=0, pairs=4, steps=30, epsilon=0.03, seed=0, reporter=notes
        )
    except modelprint.ModelprintError as error:
        notes.note(str(error))
    assert "--epsilon" in notes.text


def test_the_papers_pairs_stay_in_their_ball(pictures):
    made = modelprint.twins(small_encoder(), pictures, method="paper", pairs=3, steps=30, learning_rate=0.02)
    for pair in made.pairs:
        first, second = (np.asarray(Image.open(io.BytesIO(file)), dtype=int) for file in pair.files)
        assert 0 < np.abs(first - second).max() <= 32


def test_the_papers_gamma_meets_its_similarity_band(pictures):
    with open_encoder(small_encoder(), modelprint.Preprocessing(), modelprint.LoadOptions()) as encoder:
        samples = torch.tensor(
            np.stack([media.from_image(Image.open(f).resize((32, 32))) for f in sorted(pictures.iterdir())])
        )
        objective = paper.PaperObjective(encoder, samples, build.TwinRecipe.paper(), np.random.default_rng(0))
        clean = encoder.embed(samples[:8], encoder.weights)[0]
        for gamma, wanted in zip(objective.gammas, (0.999, 0.8), strict=True):
            moved = encoder.embed(samples[:8], objective.perturbed(gamma, torch.Generator().manual_seed(0)))[
                0
            ]
            assert 1 - torch.cosine_similarity(clean, moved).mean() == pytest.approx(1 - wanted, rel=0.05)


def test_the_papers_equations_are_bounded():
    assert paper.divergence(torch.tensor([0.9]), torch.tensor([0.3])).item() == pytest.approx(0.9 * np.log(3))
    assert paper.divergence(torch.tensor([0.9, -0.2]), torch.tensor([-0.5, 0.0])).isfinite().all()
    assert paper.unimportance(torch.tensor([1.0, -3.0, 5.0])).tolist() == [1, 0.5, 0]


def test_speech_twins_agree_from_their_wav_files(tmp_path):
    torch.manual_seed(0)
    layers = [
        torch.nn.Unflatten(1, (1, -1)),
        torch.nn.Conv1d(1, 4, 200, 200),
        torch.nn.Tanh(),
        torch.nn.Flatten(),
    ]
    module, rng = torch.nn.Sequential(*layers), np.random.default_rng(0)
    for number in range(20):
        soundfile.write(tmp_path / f"{number}.wav", rng.normal(0, 0.1, 2000), 16000)
    made = modelprint.twins(
        modelprint.CustomEncoder(module, sample_rate=16000),
        tmp_path,
        preprocessing=modelprint.Preprocessing(seconds=0.1),
        options=modelprint.LoadOptions(dtype="float32"),
        pairs=8,
        epsilon=0.2,
        seed=0,
    )

    def embed(content):
        return module(torch.tensor(soundfile.read(io.BytesIO(content), dtype="float32")[0])[None])

    assert modelprint.verify(made, embed, alpha=0.05, beta=0.05, seed=0).verdict == "intact"
    module[1].reset_parameters()
    assert modelprint.verify(made, embed, seed=0).verdict != "intact"
