"""Near copies of a picture, as augmented exports and bursts hold them."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """To between 70% and 90% of each side."""
    extent = rng.uniform(0.7, 0.9, 2)
    corner = rng.uniform(0, 1 - extent)
    return image.resize(image.size, box=tuple(np.concatenate([corner, corner + extent]) * np.tile(image.size, 2)))


def brighter(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(rng.uniform(1.15, 1.35))


def augmented(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Mirrored, turned by up to 15°, cropped, and of another contrast."""
    turned = ImageOps.mirror(image).rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR)
    return ImageEnhance.Contrast(cropped(turned, rng)).enhance(rng.uniform(0.7, 1.3))


def texture(rng: np.random.Generator, side: int = 96) -> Image.Image:
    """A picture with detail at every scale, as a photograph has."""
    layers = [Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8)) for cells in (3, 6, 12, 24)]
    mean = np.average([layer.resize((side, side)) for layer in layers], 0, weights=(4, 4, 3, 2))
    return Image.fromarray(mean.astype(np.uint8))
