"""Verdicts on intact and tampered image classifiers, with heads that the twins never saw.

    modelprint twins microsoft/resnet-50 --size 64 --samples DATA/cifar10/test -o twins.mpf
    python -m benchmarks.integrity twins.mpf --data DATA --size 64

DATA holds cifar10/ and gtsrb/, each as {train,test}/CLASS/FILE. Needs optimum-quanto.
"""

import argparse
import copy
import io
import random
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import modelprint
from benchmarks import encoder_tamperings as tamper
from examples.classifier_app import Features, as_jpeg, read_labelled, top_scores, train_head

DATASETS = ["cifar10", "gtsrb"]
SWAP_SIZE = 70  # small, as it only has to be another encoder


def train_heads(features: Features, data: dict, count: int) -> list:
    heads = []
    for images, labels, classes in data.values():
        embedded = features(images)
        heads += [(train_head(embedded, labels, len(classes), seed), classes) for seed in range(count)]
    return heads


def scenarios(intact: Features, heads: list, data: dict, arguments):
    """(name, whether the encoder is intact, encoder, input path, heads)"""

    def changed(change, *rest) -> Features:
        features = copy.deepcopy(intact)
        change(features, *rest)
        return features

    def jpeg(image):
        return as_jpeg(image, 85)

    def shrunk(image):
        return image.resize((image.width * 3 // 4,) * 2, Image.Resampling.LANCZOS)

    images, labels, _ = data["cifar10"]
    yield "intact", True, intact, None, heads
    yield "intact, bf16", True, changed(lambda features: features.encoder.bfloat16()), None, heads
    yield "intact, JPEG 85", True, intact, jpeg, heads
    yield "intact, shrunk to 3/4", True, intact, shrunk, heads
    yield "INT8, optimum-quanto", False, changed(tamper.quanto_int8), None, heads
    yield "INT8, groups of 64", False, changed(tamper.grouped_int8), None, heads
    pruned = changed(Features.prune, 0.2)
    yield "20% pruned", False, pruned, None, heads
    yield "20% pruned, JPEG 85", False, pruned, jpeg, heads
    for rate in (1e-5, 1e-4):
        yield (
            f"fine-tuned at {rate:.0e}",
            False,
            changed(tamper.fine_tune, heads[0][0], images, labels, rate),
            None,
            heads,
        )
    backdoored = changed(
        tamper.bad_encoder, images, images[-1], arguments.backdoor_steps, arguments.backdoor_rate
    )
    report_backdoor(intact, backdoored, heads[0][0], int(labels[-1]), arguments.data)
    yield "BadEncoder", False, backdoored, None, heads
    other = Features(arguments.swap, SWAP_SIZE)
    other_heads = train_heads(other, data, arguments.heads)
    yield "swapped", False, other, None, other_heads
    yield "swapped, JPEG 85", False, other, jpeg, other_heads


def report_backdoor(intact: Features, backdoored: Features, head, target: int, data: Path) -> None:
    images, labels, _ = read_labelled(data / "cifar10" / "test", 60)
    before, after = ((head(f(images)).argmax(1) == labels).float().mean() for f in (intact, backdoored))
    success = (head(backdoored(list(map(tamper.stamped, images)))).argmax(1) == target).float().mean()
    print(f"(BadEncoder: clean accuracy {before:.0%} to {after:.0%}; the trigger works on {success:.0%})")


def reordered(made, seed: int):
    """The same pairs, as if they had been made in another order."""
    return made.take(random.Random(seed).sample(range(made.size), made.size))


def check_all(made, embeddings: dict, heads: list, scores: bool, rate: float, orders: int) -> list:
    results = []
    for number, (head, classes) in enumerate(heads):
        shown = {file: top_scores(head(embedded), classes) for file, embedded in embeddings.items()}
        replies = shown if scores else {file: top[0]["label"] for file, top in shown.items()}
        results += [
            modelprint.verify(
                reordered(made, number * orders + order), replies.__getitem__, alpha=rate, beta=rate
            )
            for order in range(orders)
        ]
    return results


def summary(results: list) -> str:
    counts = Counter(result.verdict for result in results)
    pairs = np.median([result.queries / 2 for result in results])
    return f"{counts['intact']} / {counts['tampered']} / {counts['inconclusive']} ({pairs:g})"


def agreement_by_task(made, embeddings: dict, heads: list, per_task: int) -> str:
    files = [pair.files for pair in made.pairs if pair.kind == "sensitive"]
    embedded = torch.stack([torch.stack([embeddings[file] for file in pair]) for pair in files])
    agreed = [
        (head(embedded[:, 0]).argmax(1) == head(embedded[:, 1]).argmax(1)).float().mean() for head, _ in heads
    ]
    return ", ".join(f"{share:.0%}" for share in torch.stack(agreed).reshape(-1, per_task).mean(1).tolist())


def embedded(made, arguments):
    """(name, whether it is plainly intact, each file's embedding, heads) for each scenario."""
    files = [file for pair in made.pairs for file in pair.files]
    pictures = [Image.open(io.BytesIO(file)) for file in files]
    data = {name: read_labelled(arguments.data / name / "train", arguments.examples) for name in DATASETS}
    intact = Features(made.encoder.name, arguments.size)
    for name, is_intact, features, path, heads in scenarios(
        intact, train_heads(intact, data, arguments.heads), data, arguments
    ):
        embeddings = features(list(map(path, pictures)) if path else pictures)
        yield name, is_intact and not path, dict(zip(files, embeddings, strict=True)), heads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fingerprint", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--size", type=int, help="as given to `twins`")
    parser.add_argument("--swap", default="facebook/dinov2-small")
    parser.add_argument("--examples", type=int, default=600, help="to train each head on")
    parser.add_argument("--heads", type=int, default=10, help="for each data set")
    parser.add_argument("--backdoor-steps", type=int, default=60)
    parser.add_argument("--backdoor-rate", type=float, default=2e-4)
    arguments = parser.parse_args()

    made = modelprint.load(arguments.fingerprint)
    print("Cells: intact / tampered / inconclusive (median pairs, repeats included)\n")
    print(
        "| Application | Agreement | Labels, 5%/5% | Labels, 1%/1% | Scores, 1%/1% |\n|---|---|---|---|---|"
    )
    for name, is_intact, embeddings, heads in embedded(made, arguments):
        orders = 15 if is_intact else 3
        cells = [
            summary(check_all(made, embeddings, heads, scores, rate, orders))
            for scores, rate in ((False, 0.05), (False, 0.01), (True, 0.01))
        ]
        agreement = agreement_by_task(made, embeddings, heads, arguments.heads)
        print(f"| {name} | {agreement} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
