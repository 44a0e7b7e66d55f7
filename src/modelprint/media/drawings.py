"""Pictures of coloured shapes, so that the demo needs no photographs."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def draw(folder: Path, count: int, size: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    for number in range(count):
        wash = Image.fromarray(rng.integers(40, 216, (3, 3, 3), dtype=np.uint8))
        image = wash.resize((size, size), Image.Resampling.BICUBIC)
        pen = ImageDraw.Draw(image)
        for _ in range(rng.integers(1, 5)):
            circle = (*rng.uniform(0, size, 2).tolist(), size * rng.uniform(0.1, 0.4))
            colour = tuple(rng.integers(20, 236, 3).tolist())
            pen.regular_polygon(circle, int(rng.integers(3, 12)), float(rng.uniform(0, 90)), fill=colour)
        image.filter(ImageFilter.GaussianBlur(1)).save(folder / f"{number}.png")
