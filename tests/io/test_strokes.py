"""Strokes and label maps as editors save them."""

import json

import numpy as np
import pytest
from helpers import error, grey, halves, load, save
from PIL import Image, ImageDraw

TRUTH = halves(64, 96)


COLOURS = np.array([[0, 0, 0], [0, 160, 0], [0, 0, 255], [255, 0, 0]], np.uint8)


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def accuracy(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json"))["mean"]["accuracy"]


@pytest.mark.parametrize("name", ["l.jpg", "l.webp"])
@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("ground", ["white", "black"])
def test_hard_strokes_after_lossy_saving(cli, name, width, ground):
    layer = Image.new("RGB", (96, 64), ground)
    for line, colour in (([8, 8, 20, 56], "blue"), ([4, 16, 24, 16], "blue"), ([50, 50, 90, 10], "red")):
        ImageDraw.Draw(layer).line(line, colour, width)
    layer.save(name)
    cli("wavelet-em in -o out --labels", name)
    assert error(load("out/a.labels.png"), TRUTH) == 0


@pytest.mark.parametrize(
    ("ground", "paints"), [((250, 250, 245, 255), ["blue", "red"]), ((0, 0, 0, 0), ["black", "white"])]
)
def test_other_grounds_and_paints(cli, ground, paints):
    layer = Image.new("RGBA", (96, 64), ground)
    for x, paint in zip((10, 70), paints, strict=True):
        ImageDraw.Draw(layer).line([x, 5, x, 50], paint, 4)
    layer.save("l.png")
    cli("wavelet-em in -o out --labels l.png")
    assert error(load("out/a.labels.png"), TRUTH) == 0


def test_a_grey_gif_keeps_its_values(cli):
    save("l.gif", np.array([0, 3, 7], np.uint8)[TRUTH * (np.arange(64) % 9 == 0)[:, None]])
    cli("wavelet-em in -o out --labels l.gif")
    assert error(load("out/a.labels.png"), 4 * TRUTH - 1) == 0


@pytest.mark.parametrize("kind", ["png", "gif"])
def test_training_goes_by_colour_across_palettes_and_blank_masks(cli, kind):
    truths = {"a": TRUTH, "b": TRUTH + 1, "c": 2 * TRUTH - 1}
    for name, truth in truths.items():
        (
            save(f"in/{name}.png", grey(truth)),
            save(f"l/{name}.{kind}", COLOURS[truth]),
            save(f"t/{name}.png", COLOURS[truth]),
        )
    save("in/blank.png", grey(TRUTH)), save("l/blank.png", COLOURS[0 * TRUTH])
    cli("train in --labels l --unlabelled #000000 -o m.segmodel")
    cli("wavelet-em in/a.png in/b.png in/c.png --model m.segmodel -o out")
    assert accuracy(cli, "out t") == accuracy(cli, "out l") == 1
