"""Run the manual's commands and examples. Folders with the models' names hold tiny ones."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers
from made_up import Embedder, Talker
from PIL import Image
from stand_in import StandIn

import modelprint
from modelprint.media import drawings
from modelprint.methods.probes.catalogue import control_order
from modelprint.methods.weights import library

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {ROOT / "docs" / "results.md"})]
RESULTS = [ROOT / "docs" / "results.md", *sorted((ROOT / "docs" / "results").glob("*.md"))]
BASE, ENCODER, PRUNED = "HuggingFaceTB/SmolLM2-135M", "facebook/dinov2-small", "microsoft/resnet-50"
VERDICT = r"\b(derived|not-detected|intact|tampered|same|changed|inconclusive)\b"
JUDGES = ("verify", "compare", "identify", "scan", "watch", "report")


def blocks(page, *languages):
    return re.findall(
        rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


def commands(page):
    """Each with what the page says of it: its comment, or the first word of its output."""
    pattern = r"^(?:\$ )?(modelprint [^#\n]*)(?:# (.*)|\n([\w-]+):)?"
    found = (
        one for block in blocks(page, "sh", "console") for one in re.findall(pattern, block, re.MULTILINE)
    )
    return [(command, comment or output) for command, comment, output in found]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for seed, entry in enumerate(control_order(0.1)):
        model = tiny.pair(seed, tokens=tiny.CHAT_TOKENS)
        tiny.saved(model, folder / entry.name)
        if "SmolLM2" in entry.name:
            tiny.saved(tiny.nudged(tiny.chatting(seed), 0.05, seed), folder / f"{entry.name}-Instruct")
        if entry.name.endswith("gpt2"):
            tiny.saved(tiny.nudged(model, 0.2), folder / "distilbert/distilgpt2")
    shutil.copytree(folder / BASE, folder / "bases" / "ours")
    torch.manual_seed(0)
    config = transformers.ViTConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
        image_size=32,
        patch_size=8,
    )
    transformers.ViTModel(config, add_pooling_layer=False).save_pretrained(folder / ENCODER)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / ENCODER / "preprocessor_config.json").write_text(json.dumps(processor))
    shutil.copytree(folder / ENCODER, folder / PRUNED)
    (folder / "photos").mkdir()
    drawings.draw(folder / "photos", 24, 32)
    (folder / "targets.csv").write_text(f"target\n{BASE}-Instruct\n")
    (folder / "passages.txt").write_text("".join(f"passage {number}\n" for number in range(50)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        modelprint.fingerprint(BASE, "smol.mpf", seed=0, steps=2)
        modelprint.twins(ENCODER, "photos", "dino.mpf", seed=0, batch=16)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) + blocks(page, "python")], ids=lambda p: p.name
)
def test_a_page_runs(page, inputs, tmp_path, cli, loopback, monkeypatch, authority):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "copy"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(library, "shipped", lambda: [library.Entry(BASE, BASE)])
    for path in (authority.key, authority.public, authority.root):
        shutil.copy(path, ".")

    def application(pruned):
        extract = transformers.pipeline("image-feature-extraction", ENCODER)
        for weight in (one.data for one in extract.model.parameters() if one.ndim in (2, 4)):
            weight *= weight.abs() >= weight.abs().quantile(pruned)
        return loopback(
            lambda request: (200, json.dumps(extract(Image.open(io.BytesIO(request.body)))[0][0]), {})
        )

    def language_model(request):
        return StandIn(modelprint.load("smol.mpf"))(request)

    servers = {
        "http://127.0.0.1:8000": application(0),
        "http://127.0.0.1:8001": application(0.5),
        "http://127.0.0.1:8318": authority.url,
        "http://127.0.0.1:8080": loopback(language_model),
        "http://127.0.0.1:8081": loopback(Talker()),
        "http://127.0.0.1:8082": loopback(Embedder()),
    }

    def here(text):
        return re.sub("|".join(servers), lambda match: servers[match[0]], text)

    for command, stated in commands(page):
        arguments = shlex.split(here(command), comments=True)[1:]
        quicker = {
            "fingerprint": ["--overwrite", "--seed=0", "--steps=2"],
            "pin": ["--seed=0"],
            "twins": ["--overwrite", "--seed=0", "--batch=16"],
        }
        result = cli(*arguments, *quicker.get(arguments[0], []))
        if arguments[0] not in JUDGES or "--dry-run" in arguments:
            assert result.exit_code == 0, f"{command}\n{result.output}"
            continue
        given = re.findall(rf"^(?:\d.* UTC  )?{VERDICT}[: ]", result.stdout, re.MULTILINE)
        assert given and ", ".join(given) in stated.split(" or "), f"{command}\n{result.output}"
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.AvgPool2d(16), torch.nn.Conv2d(3, 4, 4))

    def classify_with_module(content):
        picture = torch.tensor(np.array(Image.open(io.BytesIO(content)))).permute(2, 0, 1) / 255
        return module((picture - 0.5) / 0.25).flatten().tolist()

    names = {"classify": classify_with_module, "module": module, "embed": Embedder().embed}
    for block in blocks(page, "python"):
        exec(here(block), names)
        results = [value for value in names.values() if isinstance(value, modelprint.Answer)]
        assert [result.exit_code for result in results] == [0] * max(1, len(results)), results


@pytest.mark.parametrize("page", PAGES + RESULTS, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
