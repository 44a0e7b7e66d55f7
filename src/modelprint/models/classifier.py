"""A published image classifier as an application, for the demo to check."""

import io
from collections.abc import Callable

import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor  # needs no torchvision here

from modelprint.checkpoints.files import locate
from modelprint.models.borrowing import quiet_transformers
from modelprint.models.precision import round_weights


def classifier(name: str, size: int, bits: int | None = None) -> Callable[[bytes], list[dict[str, object]]]:
    """Answers with its top five scores. With `bits`, its weights are quantised."""
    folder = locate(name).folder
    with quiet_transformers():
        network = transformers.AutoModelForImageClassification.from_pretrained(folder).requires_grad_(False)
        processor = AutoImageProcessor.from_pretrained(folder)
    for weight in network.base_model.parameters():
        if bits and weight.ndim > 1:
            weight.copy_(round_weights(weight, bits))

    def classify(content: bytes) -> list[dict[str, object]]:
        image = Image.open(io.BytesIO(content)).resize((size, size))
        pixels = processor(images=image, do_resize=False, do_center_crop=False, return_tensors="pt")[
            "pixel_values"
        ]
        scores, labels = torch.softmax(network(pixels).logits[0], 0).topk(5)
        names = network.config.id2label
        return [
            {"label": names[label], "score": score}
            for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
        ]

    return classify
