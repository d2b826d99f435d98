from pathlib import Path

import numpy as np
import pytest
from helpers import error, grey, halves, load, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from segtool.image.annotations import learn_classes
from segtool.image.scene import Scene
from segtool.image.strokes import read_annotations

TRUTH = halves(60, 90)


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def painted(ground, colours, width=5, mode="RGBA", shrink=Image.Resampling.LANCZOS):
    layer = Image.new(mode, (360, 240), ground)
    ImageDraw.Draw(layer).line([(30, 20), (80, 210)], colours[0], 4 * width)
    ImageDraw.Draw(layer).line([(170, 200), (330, 30)], colours[1], 4 * width)
    return layer.resize((90, 60), shrink)


@pytest.mark.parametrize("shrink", [Image.Resampling.LANCZOS, Image.Resampling.BOX])
@pytest.mark.parametrize("width", [2, 6])
@pytest.mark.parametrize("ground", [(0, 0, 0, 0), "black", "white"])
def test_soft_strokes_give_their_two_colours(cli, ground, width, shrink):
    painted(ground, ["#1030e0", "#f0c020"], width, shrink=shrink).save("l.png")
    cli("wavelet-em in --labels l.png -o out")
    assert error(load("out/a.labels.png"), TRUTH) == 0
    shown = np.asarray(Image.open("out/a.labels.png").convert("RGB")).astype(int)
    assert np.abs(shown[0, [0, -1]] - [[0x10, 0x30, 0xE0], [0xF0, 0xC0, 0x20]]).max() <= (
        0 if shrink == Image.Resampling.BOX else 40
    )


@pytest.mark.parametrize(("ground", "mode"), [(0, "L"), (255, "L")])
def test_soft_grey_strokes_keep_their_values(cli, ground, mode):
    painted(ground, [100, 200], mode=mode, shrink=Image.Resampling.BOX).save("l.png")
    cli("wavelet-em in --labels l.png -o out")
    assert error(load("out/a.labels.png"), TRUTH * 100) == 0


@pytest.mark.parametrize("name", ["l.jpg", "l.gif"])
def test_strokes_after_lossy_saving(cli, name):
    painted("white", ["blue", "red"], mode="RGB", shrink=Image.Resampling.BOX).save(name)
    cli("wavelet-em in -o out --labels", name)
    assert error(load("out/a.labels.png"), TRUTH) == 0


@given(st.lists(st.integers(1, 255), min_size=2, max_size=40, unique=True), st.booleans())
def test_single_pixels_of_a_grey_map_are_read_exactly(ids, adjacent):
    labels = np.zeros((20, 130), np.uint8)
    labels[5, np.arange(len(ids)) * (1 if adjacent else 3)] = ids
    assert [c.id for c in learn_classes([read_annotations(Scene(labels, "YX"))], None)] == sorted(ids)


def test_a_thin_stroke_that_touches_a_thick_one_is_a_class():
    labels = np.zeros((60, 60), np.uint8)
    labels[10:20, 10:50], labels[20:55, 30], labels[40, 5] = 200, 100, 50
    assert [c.id for c in learn_classes([read_annotations(Scene(labels, "YX"))], None)] == [50, 100, 200]


def test_black_or_white_is_a_class_when_it_is_not_the_ground():
    def sources(labels, unlabelled):
        marks = read_annotations(Scene(labels, "YXC"[: labels.ndim]))
        return [c.source if c.source is not None else c.id for c in learn_classes([marks], unlabelled)]

    on_white = np.full((40, 40), 255, np.uint8)
    on_white[:5, :9], on_white[20:25, :9] = 0, 90
    assert sources(on_white, None) == [0, 90]
    assert sources(on_white, "none") == [0, 90, 255]
    assert sources(on_white, 0) == [90, 255]
    assert sources(np.array([[0, 0, 0], [0, 0, 0], [255, 0, 0]], np.uint8)[TRUTH], "none") == ["#000000", "#ff0000"]


@pytest.mark.parametrize(("common", "ids"), [(300, [1, 2, 300]), (np.nan, [1, 2])])
def test_only_zero_is_the_ground_of_an_index_map(common, ids):
    labels = np.full((20, 20), common, float)
    labels[0, :3] = 0, 1, 2
    assert [c.id for c in learn_classes([read_annotations(Scene(labels, "YX"))], None)] == ids


def test_palette_ids_and_colours_survive(cli):
    labels = Image.fromarray(np.where(np.arange(60)[:, None] == 30, np.array([0, 7, 3])[TRUTH], 0).astype(np.uint8))
    labels.putpalette([0, 0, 0] * 3 + [9, 200, 9] + [0, 0, 0] * 3 + [200, 9, 9])
    labels.save("l.png")
    cli("wavelet-em in --labels l.png -o out")
    assert error(load("out/a.labels.png"), np.array([0, 7, 3])[TRUTH]) == 0
    assert Image.open("out/a.labels.png").convert("RGB").getpixel((0, 0)) == (200, 9, 9)


@pytest.mark.parametrize("kind", ["png", "tif"])
def test_ids_past_255(cli, kind):
    save("l.png", np.where(np.arange(60)[:, None] == 30, TRUTH * np.uint16(300), 0))
    cli("wavelet-em in --labels l.png -o out --labels-format", kind)
    assert error(load(f"out/a.labels.{kind}"), TRUTH * np.uint16(300)) == 0


def test_train_asks_what_zero_means(cli):
    save("masks/a_mask.png", (TRUTH - 1) * 255)
    assert "--unlabelled" in cli("train in --labels masks -o m.segmodel", status=2)
    assert "single class" in cli("train in --labels masks --unlabelled 0 -o m.segmodel", status=1)
    cli("train in --labels masks --unlabelled none -o m.segmodel")
    cli("wavelet-em in --model m.segmodel -o out")
    assert [(c["id"], c["source"]) for c in load("out/a.report.json")["classes"]] == [(1, 0), (256, 255)]
    assert "1.0000" in cli("evaluate out masks").splitlines()[1].split()[1]


def test_mistakes_are_named_with_a_remedy(cli):
    save("small.png", TRUTH[:50])
    assert "50 x 90 but the image is 60 x 90" in cli("wavelet-em in --labels small.png -o out", status=1)
    save("one.png", (TRUTH == 1).astype(np.uint8))
    assert "one.png: it marks a single class" in cli("wavelet-em in --labels one.png -o out", status=1)
    save("stray.tif", TRUTH.astype(np.int32) * 70_000)
    assert "stray.tif: it holds 70000" in cli("wavelet-em in --labels stray.tif -o out", status=1)
    Path("empty").mkdir()
    assert "no --labels file" in cli("wavelet-em in --labels empty -o out", status=2)
    save("two/a_mask.png", TRUTH), save("two/a_other.png", TRUTH)
    assert "keep one" in cli("wavelet-em in --labels two -o out", status=2)


def test_partners_pair_by_path_and_one_suffix(cli):
    for image, partner in {"a_2": "a_2.labels", "sub/a": "sub/A_Probabilities", "a_big": "a_big_mask"}.items():
        save(f"in/{image}.png", grey(TRUTH)), save(f"l/{partner}.png", TRUTH)
    save("l/a_mask.png", TRUTH)
    pairs = [
        line.split(", with ")[1].split(" ->")[0] for line in cli("wavelet-em in --labels l --dry-run").splitlines()
    ]
    assert pairs == ["l/a_mask.png", "l/a_2.labels.png", "l/a_big_mask.png", "l/sub/A_Probabilities.png"]
    assert "l/sub/A_Prob" in cli("wavelet-em in/sub/a.png --labels l --dry-run")


def test_partners_beside_their_images_are_not_inputs(cli):
    save("in/a_mask.png", TRUTH)
    assert len(cli("wavelet-em in --labels in --dry-run").splitlines()) == 1
