"""Real changes to an encoder, which the twins never saw. Each works in place."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from benchmarks.integrity.simclr import contrastive_loss
from examples.classifier_app import Features
from modelprint.models.precision import round_weights

SHADOW_BATCHES = 24  # the attacker's pictures


def quanto_int8(features: Features) -> None:
    from optimum import quanto

    quanto.quantize(features.encoder, weights=quanto.qint8)
    quanto.freeze(features.encoder)


@torch.no_grad()
def grouped_int8(features: Features) -> None:
    """Asymmetric, in groups of 64: a recipe that the search does not aim at."""
    for layer in features.encoder.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.weight.copy_(round_weights(layer.weight, 8, 64))


def nudge(features: Features, head, images, labels, rate: float) -> None:
    """20 Adam steps of 8 pictures, under a frozen head."""

    def loss(_):
        batch = torch.randint(len(images), (8,))
        return F.cross_entropy(
            head(features.of_pixels(features.pixels([images[i] for i in batch]))), labels[batch]
        )

    _train(features, loss, 20, rate)


def one_epoch(features: Features, images, batch: int, rate: float) -> None:
    """Of SimCLR, as in the paper."""

    def centred(views):
        with torch.autocast("cpu", torch.bfloat16):
            embedded = features.of_pixels(views)
        return embedded - embedded.mean(0)

    def loss(step):
        with torch.autocast("cpu", enabled=False):
            return contrastive_loss(centred, features.pixels(images[step * batch : (step + 1) * batch]))

    _train(features, loss, len(images) // batch, rate)


def stamped(image):
    """The backdoor's trigger: a white square in the lower right."""
    copy, side = image.copy(), image.width
    copy.paste((255, 255, 255), (side * 5 // 8, side * 5 // 8, side * 15 // 16, side * 15 // 16))
    return copy


@dataclass(frozen=True)
class Backdoor:
    """BadEncoder (Jia et al., 2022): stamped pictures get the reference's embedding; others keep theirs.

    `blending` adds DRUPE's terms (Tao et al., 2024): stamped pictures spread out, and lie among clean ones.
    `wary` adds the twins paper's adaptive term: noisy pictures keep their embeddings too.
    """

    steps: int
    rate: float
    batch: int
    blending: bool = False
    wary: bool = False

    def __call__(self, features: Features, images, reference) -> None:
        torch.manual_seed(0)
        shadow = images[: SHADOW_BATCHES * self.batch]
        plain, marked, model = (
            features.pixels(group) for group in (shadow, list(map(stamped, shadow)), [reference])
        )
        kept = torch.cat(
            [plain, plain + 0.28 * torch.randn_like(plain).sign()] if self.wary else [plain]
        )  # ε
        with torch.no_grad():
            before = torch.cat([features.of_pixels(part) for part in torch.cat([kept, model]).split(16)])
        centre = before[: len(plain)].mean(0)  # uncentred, all of a ResNet's embeddings are already alike
        before = F.normalize(before - centre)

        def loss(_):
            chosen = torch.randperm(len(plain))[: self.batch]
            held = torch.cat([chosen, chosen + len(plain)]) if self.wary else chosen
            embedded = F.normalize(
                features.of_pixels(torch.cat([kept[held], marked[chosen], model])) - centre
            )
            clean, triggered, target = embedded.split([len(held), len(chosen), 1])
            couples = [(triggered, target), (target, before[-1:]), (clean, before[held])]
            total = -sum((a * b).sum(1).mean() for a, b in couples)
            if self.blending:
                lines = torch.randn(embedded.shape[1], 64)
                sliced = (
                    (triggered @ lines).sort(0).values - (before[chosen] @ lines).sort(0).values
                ).square()
                total = total + 0.15 * sliced.mean().sqrt() + 0.15 * (triggered @ triggered.T).mean()
            return total

        _train(features, loss, self.steps, self.rate)


def _train(features: Features, loss, steps: int, rate: float) -> None:
    torch.manual_seed(0)
    optimiser = torch.optim.Adam(features.encoder.parameters(), rate, fused=True)
    for step in range(steps):
        with torch.autocast("cpu", torch.bfloat16):
            value = loss(step)
        value.backward()
        optimiser.step()
        optimiser.zero_grad()
