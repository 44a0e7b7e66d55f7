"""An image classifier over HTTP: a frozen encoder, and a head trained on your labelled pictures.

    python examples/classifier_app.py facebook/dinov2-small --train cifar10/train
    curl --data-binary @cat.png http://127.0.0.1:8000/classify

The training folder has one subfolder for each class. --prune and --jpeg give modelprint something to find.
"""

import argparse
import io
import json
import random
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import torch
from PIL import Image, UnidentifiedImageError
from torch.nn.utils import prune
from transformers import AutoImageProcessor, AutoModel

MAX_UPLOAD = 20 << 20


class Features:
    """An encoder behind its published preprocessing, or behind a plain resize to `size`."""

    def __init__(self, name: str, size: int | None = None) -> None:
        self.encoder = AutoModel.from_pretrained(name).eval()
        self.processor = AutoImageProcessor.from_pretrained(name)
        self.size = size

    def pixels(self, images: list[Image.Image]) -> torch.Tensor:
        images, as_is = [image.convert("RGB") for image in images], {}
        if self.size:
            images = [image.resize((self.size, self.size)) for image in images]
            as_is = {"do_resize": False, "do_center_crop": False}
        return self.processor(images=images, return_tensors="pt", **as_is)["pixel_values"]

    def of_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.encoder(pixels.to(self.encoder.dtype)).pooler_output.flatten(1).float()

    @torch.no_grad()
    def __call__(self, images: list[Image.Image]) -> torch.Tensor:
        return torch.cat(
            [self.of_pixels(self.pixels(images[at : at + 16])) for at in range(0, len(images), 16)]
        )

    def prune(self, share: float) -> None:
        for layer in self.encoder.modules():
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                prune.remove(prune.l1_unstructured(layer, "weight", share), "weight")


def read_labelled(folder: Path, count: int) -> tuple[list[Image.Image], torch.Tensor, list[str]]:
    files = sorted(folder.glob("*/*"))
    files = random.Random(0).sample(files, min(count, len(files)))
    classes = sorted(path.name for path in folder.iterdir() if path.is_dir())
    labels = torch.tensor([classes.index(file.parent.name) for file in files])
    return [Image.open(file).convert("RGB") for file in files], labels, classes


def train_head(features: torch.Tensor, labels: torch.Tensor, classes: int, seed: int = 0) -> torch.nn.Module:
    """The twins paper's head: hidden layers of 512 and 256."""
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(*shape) for shape in ((features.shape[1], 512), (512, 256), (256, classes))]
    head = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimiser = torch.optim.Adam(head.parameters(), 1e-3, fused=True)
    for _ in range(150):
        batch = torch.randint(len(features), (128,))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(features[batch]), labels[batch]).backward()
        optimiser.step()
    return head.requires_grad_(False)


def as_jpeg(image: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=quality)
    return Image.open(file)


def top_scores(logits: torch.Tensor, classes: list[str]) -> list[dict]:
    scores, labels = logits.softmax(0).topk(min(5, len(classes)))
    return [
        {"label": classes[label], "score": score.item()} for label, score in zip(labels, scores, strict=True)
    ]


def make_server(classify, port: int) -> HTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            length = int(self.headers.get("Content-Length", 0))
            if self.path != "/classify" or not 0 < length <= MAX_UPLOAD:
                self.send_error(404 if self.path != "/classify" else 413)
                return
            try:
                body = json.dumps(classify(Image.open(io.BytesIO(self.rfile.read(length))))).encode()
            except UnidentifiedImageError:
                self.send_error(400, "not an image")
                return
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return HTTPServer(("127.0.0.1", port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("encoder")
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--examples", type=int, default=500, help="pictures to train the head on")
    parser.add_argument(
        "--size", type=int, help="resize to this square, in place of the published resize and crop"
    )
    parser.add_argument("--labels-only", action="store_true")
    parser.add_argument("--prune", type=float, default=0.0, help="zero this share of the encoder's weights")
    parser.add_argument("--jpeg", type=int, help="re-encode uploads at this quality")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()

    features = Features(arguments.encoder, arguments.size)
    features.prune(arguments.prune)
    images, labels, classes = read_labelled(arguments.train, arguments.examples)
    head = train_head(features(images), labels, len(classes))

    def classify(image: Image.Image):
        image = as_jpeg(image, arguments.jpeg) if arguments.jpeg else image
        scores = top_scores(head(features([image]))[0], classes)
        return scores[0]["label"] if arguments.labels_only else scores

    server = make_server(classify, arguments.port)
    print(f"http://127.0.0.1:{server.server_port}/classify", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
