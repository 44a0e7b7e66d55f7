"""A small ResNet, trained for a short time with SimCLR (Chen et al., 2020)."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from transformers import AutoImageProcessor, ResNetConfig, ResNetModel

from benchmarks.harness import built
from examples.classifier_app import read_labelled
from modelprint.media.files import from_image

BATCH, TEMPERATURE = 256, 0.2


def augmented(pixels):
    """[n, 3, size, size], normalised: a random crop, flip, contrast, brightness and loss of colour."""

    def uniform(low: float, high: float):
        return torch.empty(len(pixels)).uniform_(low, high)

    zoom, flip, none = uniform(0.55, 1), uniform(-1, 1).sign(), torch.zeros(len(pixels))
    across, down = ((1 - zoom) * uniform(-1, 1) for _ in range(2))
    warp = torch.stack([zoom * flip, none, across, none, zoom, down], 1).reshape(-1, 2, 3)
    view = F.grid_sample(pixels, F.affine_grid(warp, pixels.shape, False), "bilinear", "border", False)
    colour, contrast, light = (
        draw[:, None, None, None]
        for draw in (uniform(0.4, 1.6) * (uniform(0, 1) > 0.2), uniform(0.6, 1.4), uniform(-0.6, 0.6))
    )
    return view.mean(1, keepdim=True).lerp(view, colour) * contrast + light


def contrastive_loss(embed, pixels):
    unit = F.normalize(embed(augmented(torch.cat([pixels, pixels]))).float())
    logits = (unit @ unit.T / TEMPERATURE).fill_diagonal_(-math.inf)
    return F.cross_entropy(logits, torch.arange(len(unit)).roll(len(pixels)))


def trained(cache: Path, pictures: Path, steps: int) -> Path:
    def train(draft: Path) -> None:
        torch.manual_seed(0)
        processor = AutoImageProcessor.from_pretrained(
            "microsoft/resnet-18", size={"shortest_edge": 32}, crop_pct=1
        )
        mean, std = (
            torch.tensor(value)[:, None, None] for value in (processor.image_mean, processor.image_std)
        )
        pixels = (
            torch.stack([torch.tensor(from_image(one)) for one in read_labelled(pictures, 50_000)[0]]) - mean
        ) / std
        config = ResNetConfig(
            embedding_size=32, hidden_sizes=[48, 96, 192], depths=[1, 1, 1], layer_type="basic"
        )
        encoder = ResNetModel(config).to(memory_format=torch.channels_last)
        projector = torch.nn.Sequential(torch.nn.Linear(192, 192), torch.nn.ReLU(), torch.nn.Linear(192, 64))
        optimiser = torch.optim.AdamW([*encoder.parameters(), *projector.parameters()], weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.1)

        def embed(views):
            with torch.autocast("cpu", torch.bfloat16):
                return projector(
                    encoder(views.contiguous(memory_format=torch.channels_last)).pooler_output.flatten(1)
                )

        for _ in range(steps):
            contrastive_loss(embed, pixels[torch.randperm(len(pixels))[:BATCH]]).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        encoder.to(memory_format=torch.contiguous_format).save_pretrained(draft)
        processor.save_pretrained(draft)

    return built(cache / f"simclr-{steps}", train)
