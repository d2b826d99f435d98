"""Which objects are found, and how they are drawn."""

import numpy as np
import pytest
from helpers import known
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import clear_border

import segtool
from segtool.image.tiles import whole
from segtool.objects import cutter


def field(heights, radius=9, blur=1.5, noise=0.01, side=4):
    """Discs on a grid: the image, and an id for each."""
    rng, (y, x) = np.random.default_rng(0), np.indices((5 * radius * side,) * 2)
    ids = np.zeros(y.shape, int)
    for n, cell in enumerate(np.ndindex(side, side), 1):
        row, column = (np.array(cell) + rng.uniform(0.35, 0.65, 2)) * 5 * radius
        ids[np.hypot(y - row, x - column) < radius] = n
    image = ndimage.gaussian_filter(np.r_[0, np.resize(heights, side**2)][ids], blur)
    return image + noise * rng.standard_normal(ids.shape), ids


def overlaps(found, truth):
    """For each true object, its IoU with the found one that covers most of it."""
    masks = [truth == n for n in range(1, truth.max() + 1)]
    partners = [found == max(np.bincount(found[mask]).argmax(), 1) for mask in masks]
    return np.array([(a & b).sum() / (a | b).sum() for a, b in zip(masks, partners, strict=True)])


def from_labels(labels, **options):
    return segtool.wavelet_em(labels, classes=known(0.02, labels.max()), **{"objects": "auto"} | options)


@pytest.mark.parametrize("units", [lambda v: v, lambda v: 1e6 - 300 * v, lambda v: np.dstack([0 * v, v / 9, v])])
def test_dim_and_bright_objects_are_drawn_alike(units):
    image, truth = field([1, 0.25, 1.8, 1])
    result = segtool.wavelet_em(units(image), classes=2, objects="auto")
    assert result.objects.max() == 16
    assert overlaps(result.objects, truth).min() > 0.85
    assert result.report["objects"]["outline"] == "level"


def test_sharp_objects_keep_their_pixels_and_noisy_ones_their_labels():
    image, truth = field([1], blur=0)
    image[2:5, 2:5] = truth[2:5, 2:5] = 1
    assert np.array_equal(segtool.wavelet_em(image, classes=2, objects="auto").objects, label(truth > 0))
    result = segtool.wavelet_em(field([1], blur=0, noise=0.5)[0], classes=2, objects="auto")
    assert result.objects.max() == 16
    assert np.mean((result.objects > 0) != (result.labels == 2)) < 0.001


def test_an_empty_well_has_no_objects():
    result = segtool.wavelet_em(np.random.default_rng(0).normal(100, 3, (256, 256)), classes=2, objects="auto")
    assert not result.objects.any()
    assert not segtool.wavelet_em(np.zeros((20, 20)), classes=2, objects=2).objects.any()
    with pytest.raises(segtool.SegtoolError, match="classes 1 to 2"):
        segtool.wavelet_em(np.zeros((20, 20)), classes=2, objects=3)


def test_given_classes_and_the_outline_setting_keep_the_labels():
    image = field([1, 0.25, 1.8, 1])[0]
    for options in ({"classes": [{"mean": m, "std": 0.2} for m in (0, 1)]}, {"classes": 2, "outline": "labels"}):
        result = segtool.wavelet_em(image, objects="auto", **options)
        assert np.array_equal(result.objects > 0, result.labels == 2)


def test_the_shades_of_a_cell_are_one_object():
    image, truth = field([1, 0.45, 1, 0.9], blur=2)
    result = segtool.wavelet_em(image, classes=4, objects="auto")
    assert result.objects.max() == 16
    assert overlaps(result.objects, truth).min() > 0.8
    assert len(set(result.measurements["class"])) > 1


def test_a_nucleus_is_no_shade_of_its_cell():
    y, x = np.indices((100, 100)) % 50 - 25
    image = (np.hypot(y, x) < 20) * 1.0 + (np.hypot(y, x) < 7) + np.random.default_rng(0).normal(0, 0.05, y.shape)
    result = segtool.wavelet_em(image, classes=3, objects="auto")
    assert [entry.get("objects") for entry in result.classes] == [None, 4, 4]


def test_the_ground_is_what_surrounds_the_rest_however_little_it_is():
    y, x = np.indices((95, 95)) + 7
    labels = np.where((y % 16 < 2) | (x % 16 < 2), 2, 1)
    assert from_labels(labels).report["objects"]["ground"] == 2
    classes = [entry | {"name": name} for entry, name in zip(known(0.02, 2), ["Background", "cell wall"], strict=True)]
    for choice in ("auto", "Cell wall", [2], "2"):
        assert segtool.wavelet_em(labels, classes=classes, objects=choice).report["objects"]["classes"] == [2]
    assert from_labels(labels, objects="all").objects.all()
    with pytest.raises(segtool.SegtoolError, match=r"names 3, but the classes are 1 \(class 1\)"):
        from_labels(labels, objects="2,3")


def test_sizes_and_borders():
    mask = ndimage.gaussian_filter(np.random.default_rng(1).standard_normal((90, 110)), 2) > 0.1
    pieces = label(mask)
    sizes, inland = np.bincount(pieces.ravel())[pieces], clear_border(pieces) > 0
    result = from_labels(mask + 1, keep_whole=True, min_size=10, max_size=60, drop_border=True)
    assert np.array_equal(result.objects, label(inland & (sizes >= 10) & (sizes <= 60)))
    dropped = result.report["objects"]["dropped"]
    assert min(dropped.values()) > 0
    assert sum(dropped.values()) + result.objects.max() == pieces.max()


@pytest.mark.parametrize("method", [segtool.dp_mrf, lambda image, **options: segtool.hdp([image], **options)[0]])
def test_the_samplers_find_objects(method):
    image, truth = field([1], blur=0, noise=0.15, side=2)
    result = method(image, objects="auto")
    assert len(result.measurements["id"]) == 4
    assert overlaps(result.objects, truth).min() > 0.9


def test_nothing_is_cut_unless_asked_for():
    assert from_labels(np.eye(9, dtype=int) + 1, objects="none").objects is None


@pytest.mark.parametrize("shape", [(200, 230), (40, 70, 60)])
@pytest.mark.parametrize("options", [{}, {"keep_whole": True}, {"outline": "labels"}])
def test_tiles_leave_no_trace(monkeypatch, shape, options):
    rng, seeds = np.random.default_rng(0), np.ones(shape, bool)
    seeds.flat[rng.choice(seeds.size, 130, replace=False)] = False
    image = (ndimage.distance_transform_edt(seeds) < 5) + 0.02 * rng.standard_normal(shape)
    options |= {"classes": 2, "objects": "auto", "axes": "ZYX"[-len(shape) :]}
    frame = whole((1, *shape)[-3:])  # the scale is to be learned from the same pixels
    monkeypatch.setattr(cutter.Labelled, "sample", lambda source, _: [(frame, source.labels.read(frame))])
    entire = segtool.wavelet_em(image, **options)
    monkeypatch.setattr(cutter, "PICTURE_TILE", (1, 64, 64))
    monkeypatch.setattr(cutter, "VOLUME_TILE", (32, 32, 32))
    tiled = segtool.wavelet_em(image, **options)
    assert entire.objects.max() > 10
    assert np.array_equal(tiled.objects, entire.objects)
    for name, values in entire.measurements.items():
        assert tiled.measurements[name] == pytest.approx(values), name
