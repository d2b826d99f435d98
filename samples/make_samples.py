"""Rebuild this folder's images. Needs scikit-image, whose wheel holds the photographs."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw
from skimage import data

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def four_regions(side):
    y, x = np.mgrid[:side, :side] / side
    truth = np.where(x + 0.12 * np.sin(7 * y) > 0.55, 2, 1)
    truth[(y - 0.33) ** 2 + (x - 0.36) ** 2 < 0.045] = 3
    truth[(abs(y - 0.74) < 0.14) & (abs(x - 0.55) < 0.3)] = 4
    return truth.astype(np.uint8)


def strokes(size):
    layer = Image.new("RGBA", size)
    pen = ImageDraw.Draw(layer)
    for line in (
        [(150, 40), (200, 18), (260, 40), (240, 90), (190, 100), (200, 170)],
        [(80, 120), (85, 190), (160, 240), (250, 225), (295, 150), (240, 170)],
        [(130, 70), (150, 130), (145, 185)],
    ):
        pen.line(line, "#22c3d6", 5)
    for line in ([(15, 15), (20, 250)], [(30, 15), (90, 20)], [(300, 15), (385, 20), (380, 250), (310, 255)]):
        pen.line(line, "#f2d22e", 5)
    return layer


def mosaic(left, right):
    y, x = np.mgrid[:160, :160]
    top, side = rng.integers(0, 350, 2)
    first, second = (texture()[top : top + 160, side : side + 160] for texture in (left, right))
    left_side = x + 18 * np.sin(y / 25 + rng.random() * 6) < rng.integers(55, 105)
    return np.where(left_side[..., None], first, second)


def tinted(name, colour):
    return lambda: np.clip(getattr(data, name)()[..., None] * np.array(colour), 0, 255).astype(np.uint8)


truth = four_regions(256)
Image.fromarray(truth).save(HERE / "phantom_truth.png")
tifffile.imwrite(HERE / "phantom.tif", (truth + 0.5 * rng.standard_normal(truth.shape)).astype(np.float32))
coffee = Image.fromarray(data.coffee()).resize((400, 267), Image.Resampling.LANCZOS)
coffee.save(HERE / "coffee.png", optimize=True)
strokes(coffee.size).save(HERE / "coffee_strokes.png", optimize=True)
Image.fromarray(data.hubble_deep_field()[200:500, 300:700]).convert("L").save(HERE / "galaxies.png", optimize=True)

brick, grass, gravel = (
    tinted("brick", (1.4, 0.8, 0.6)),
    tinted("grass", (0.7, 1.1, 0.5)),
    tinted("gravel", (1, 1, 1.05)),
)
categories = {
    "town": [(brick, gravel), (gravel, brick), (brick, grass)],
    "park": [(grass, gravel), (gravel, grass), (grass, grass)],
}
for category, pairs in categories.items():
    (HERE / "collection" / category).mkdir(parents=True, exist_ok=True)
    for number, pair in enumerate(pairs, 1):
        Image.fromarray(mosaic(*pair)).save(HERE / "collection" / category / f"{category}{number}.jpg", quality=90)
