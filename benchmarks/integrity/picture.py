"""Twins of the photographs that come with scikit-image, beside the samples that they started from."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from skimage import data, metrics

import modelprint
from benchmarks.harness import built, key

OPTIONS = {"encoder": "microsoft/resnet-18", "size": 96, "steps": 150, "seed": 0}
QUICK = {"size": 32}
SHOWN = 4


def crops(folder: Path, size: int) -> None:
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number, photo in enumerate([data.astronaut(), data.coffee(), data.chelsea(), data.rocket()] * 8):
        top, left = (rng.integers(side - 256) for side in photo.shape[:2])
        Image.fromarray(photo[top : top + 256, left : left + 256]).resize((size, size)).save(
            folder / f"{number}.png"
        )


def run(options) -> None:
    folder = built(options.cache / f"photographs-{options.size}", lambda draft: crops(draft, options.size))
    recipe = {"exact_pairs": 0, "pairs": SHOWN + 1, "steps": options.steps, "seed": options.seed}
    path = options.cache / f"picture-{key(options.encoder, options.size, recipe)}.mpf"
    if not path.exists():
        modelprint.twins(
            options.encoder, folder, path, preprocessing=modelprint.Preprocessing(options.size), **recipe
        )
    samples = [np.asarray(Image.open(file)) for file in folder.iterdir()]
    pairs = [pair for pair in modelprint.load(path).pairs if pair.kind == "sensitive"][:SHOWN]
    figure, ratios = Figure(figsize=(6.4, 1.75 * len(pairs)), layout="constrained"), []
    for pair, row in zip(pairs, figure.subplots(len(pairs), 4), strict=True):
        for file, (left, right) in zip(pair.files, row.reshape(2, 2), strict=True):
            twin = np.asarray(Image.open(io.BytesIO(file)))
            sample = min(samples, key=lambda one: metrics.mean_squared_error(one, twin))
            ratios.append(metrics.peak_signal_noise_ratio(sample, twin))
            for axes, picture, title in (
                (left, sample, "sample"),
                (right, twin, f"twin, {ratios[-1]:.1f} dB"),
            ):
                axes.imshow(picture)
                axes.set_title(title, fontsize=9)
                axes.axis("off")
    figure.savefig(options.cache / "twins.png", dpi=80)
    print(f"PSNR {min(ratios):.1f} to {max(ratios):.1f} dB. The picture is {options.cache / 'twins.png'}.")
