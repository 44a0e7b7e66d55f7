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

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(page for page in (ROOT / "docs").glob("*.md") if page.name != "results.md"),
]
BASE, ENCODER = "HuggingFaceTB/SmolLM2-135M", "facebook/dinov2-small"
INDEPENDENT = "HuggingFaceTB/SmolLM2-360M-Instruct"


def blocks(page, *languages):
    return re.findall(
        rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


def commands(page):
    lines = (
        line.removeprefix("$ ") for block in blocks(page, "sh", "console") for line in block.splitlines()
    )
    return [line for line in lines if line.startswith("modelprint ")]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for seed, entry in enumerate(control_order(0.1)):
        model = tiny.pair(seed, tokens=tiny.CHAT_TOKENS)
        tiny.saved(model, folder / entry.name)
        if "SmolLM2" in entry.name:
            tiny.saved(tiny.nudged(tiny.chatting(seed), 0.05, seed), folder / f"{entry.name}-Instruct")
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
def test_a_page_runs(page, inputs, tmp_path, cli, loopback, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "copy"))
    extract = transformers.pipeline("image-feature-extraction", ENCODER)

    def classify(content):
        return extract(Image.open(io.BytesIO(content)))[0][0]

    def language_model(request):
        return StandIn(modelprint.load("smol.mpf"))(request)

    servers = {
        "http://127.0.0.1:8000": loopback(lambda request: (200, json.dumps(classify(request.body)), {})),
        "http://127.0.0.1:8080": loopback(language_model),
        "http://127.0.0.1:8081": loopback(Talker()),
        "http://127.0.0.1:8082": loopback(Embedder()),
    }

    def here(text):
        return re.sub("|".join(servers), lambda match: servers[match[0]], text)

    for command in commands(page):
        arguments = shlex.split(here(command), comments=True)[1:]
        quicker = {
            "fingerprint": ["--overwrite", "--seed=0", "--steps=2"],
            "pin": ["--seed=0"],
            "twins": ["--overwrite", "--seed=0", "--batch=16"],
        }
        result = cli(*arguments, *quicker.get(arguments[0], []))
        # Only this suspect is independent of the base; every other one is a relative, or intact.
        expected = int(arguments[0] == "verify" and INDEPENDENT in arguments)
        may_doubt = arguments[:2] == ["verify", "paper.mpf"]  # as its page says of so small a budget
        assert result.exit_code in (expected, *[3] * may_doubt), f"{command}\n{result.output}"
        if arguments[0] == "scan":
            verdicts = [line.split()[0] for line in result.stdout.splitlines()[1:]]
            assert verdicts == ["derived", *["not-detected"] * (INDEPENDENT in arguments)]
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.AvgPool2d(16), torch.nn.Conv2d(3, 4, 4))

    def classify_with_module(content):
        picture = torch.tensor(np.array(Image.open(io.BytesIO(content)))).permute(2, 0, 1) / 255
        return module((picture - 0.5) / 0.25).flatten().tolist()

    names = {"classify": classify_with_module, "module": module, "embed": Embedder().embed}
    for block in blocks(page, "python"):
        exec(here(block), names)
        results = [value for value in names.values() if isinstance(value, modelprint.Result)]
        assert [result.exit_code for result in results] == [0] * max(1, len(results)), results


@pytest.mark.parametrize("page", [*PAGES, ROOT / "docs" / "results.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
