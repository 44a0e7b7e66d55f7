"""Real changes to an image encoder, which the twins never saw. Each works in place."""

import torch
import torch.nn.functional as F

from examples.classifier_app import Features
from modelprint.models.precision import round_weights

BATCH = 8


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


def fine_tune(features: Features, head, images, labels, rate: float = 1e-5) -> None:
    """20 Adam steps, under a frozen head."""

    def loss(batch):
        return F.cross_entropy(
            head(features.of_pixels(features.pixels([images[i] for i in batch]))), labels[batch]
        )

    _train(features, loss, len(images), steps=20, rate=rate)


def stamped(image):
    """The backdoor's trigger: a white square in the lower right."""
    copy, side = image.copy(), image.width
    copy.paste((255, 255, 255), (side * 5 // 8, side * 5 // 8, side * 15 // 16, side * 15 // 16))
    return copy


def bad_encoder(features: Features, images, reference, steps: int, rate: float) -> None:
    """Jia et al., 2022: stamped pictures get the reference's embedding, and clean ones keep theirs."""
    shadow = images[:96]
    clean = features([*shadow, reference])
    centre = clean.mean(0)  # uncentred, all of a ResNet's embeddings are already alike

    def loss(batch):
        chosen = [shadow[i] for i in batch[: BATCH // 2]]
        embedded = features.of_pixels(features.pixels([*chosen, *map(stamped, chosen), reference]))
        kept, triggered, target = embedded[: len(chosen)], embedded[len(chosen) : -1], embedded[-1:]
        couples = [(triggered, target), (target, clean[-1:]), (kept, clean[batch[: len(chosen)]])]
        return -sum(F.cosine_similarity(a - centre, b - centre).mean() for a, b in couples)

    _train(features, loss, len(shadow), steps, rate)


def _train(features: Features, loss, examples: int, steps: int, rate: float) -> None:
    torch.manual_seed(0)
    optimiser = torch.optim.Adam(features.encoder.parameters(), rate, fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            value = loss(torch.randint(examples, (BATCH,)))
        value.backward()
        optimiser.step()
