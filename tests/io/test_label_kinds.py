"""What a label map means, where its values alone do not say: white, ids of objects, frames, and images without any."""

import nibabel
import numpy as np
import pytest
from helpers import blobs, error, grey, halves, load, noisy, photo, save
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from segtool.errors import SegtoolError
from segtool.image.annotations import learn_classes
from segtool.image.scene import Scene
from segtool.image.strokes import read_annotations

TRUTH = halves(48, 64)
DENSE = np.digitize(np.tile(np.arange(128), (96, 1)), [12, 24]) + 1


def learnt(labels, image, kind=None):
    marks = read_annotations(Scene(labels, "YX"), image=Scene(image, "YXC"[: image.ndim]), kind=kind)
    return [each.name if marks.names else each.id for each in learn_classes([marks], None)]


def discs(seed, count=30):
    rng, (y, x), ids = np.random.default_rng(seed), np.mgrid[:160, :160], np.zeros((160, 160), np.uint16)
    for own in range(1, count + 1):
        ids[np.hypot(y - rng.uniform(0, 160), x - rng.uniform(0, 160)) < rng.uniform(4, 7)] = own
    return ids


@given(st.integers(0, 999), st.floats(0.05, 0.8))
def test_white_is_a_class_of_a_dense_map_and_the_ground_of_strokes(seed, sigma):
    values, image = np.array([255, 100, 180, 255], np.uint8), noisy(DENSE, sigma, seed)
    assert learnt(values[DENSE], image) == [100, 180, 255]
    strokes = np.where((np.arange(96) % 24 < 3)[:, None], DENSE, 0)
    assert learnt(values[strokes], image) == [100, 180]


def test_strokes_on_white_over_a_photograph():
    labels = np.full(photo().shape[:2], 255, np.uint8)
    labels[10:14, 20:120], labels[100:150, 200:203] = 60, 140
    assert learnt(labels, photo()) == [60, 140]


def test_unclear_white_is_asked_about():
    with pytest.raises(SegtoolError, match="--unlabelled 255"):
        learnt(np.array([0, 100, 180, 255], np.uint8)[DENSE], noisy(DENSE, 8))


@given(st.integers(0, 999), st.sampled_from([-1, 1]), st.integers(14, 60))
def test_an_id_for_each_cell_is_object_against_background(seed, sign, count):
    ids = discs(seed, count)
    brightness = np.r_[0, sign * np.random.default_rng(seed).uniform(0.4, 1, count)]
    assert learnt(ids, noisy(brightness[ids], 0.2, seed)) == ["background", "object"]


@given(st.integers(0, 999))
def test_an_atlas_and_one_stroke_for_each_class_stay_classes(seed):
    seeds = discs(seed, 14)
    regions = seeds[*ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1]]
    inside = np.hypot(*np.mgrid[:160, :160] - 80) < 76
    assert len(learnt(seeds, noisy(regions, 0.3, seed))) == len(np.unique(seeds)) - 1
    assert len(learnt(regions * inside, noisy(5.0 * inside, 0.3, seed))) == len(np.unique(regions * inside)) - 1


def test_objects_are_announced_and_can_be_overridden(cli):
    for name, count in (("a", 30), ("b", 2)):
        save(f"in/{name}.png", grey(1 + (discs(0, count) > 0))), save(f"l/{name}.png", discs(0, count))
    assert "--label-kind classes" in cli("train in --labels l -o m.segmodel")
    cli("wavelet-em in --model m.segmodel -o out")
    assert error(load("out/a.labels.png"), 1 + (discs(0) > 0)) < 0.005
    assert len(learnt(discs(0), load("in/a.png"), "classes")) > 25
    assert learnt(discs(0, 3), load("in/b.png"), "objects") == ["background", "object"]


@pytest.mark.parametrize("top", [3, 255, 4000])
def test_scaled_nifti_labels_are_whole(cli, top):
    truth = np.dstack([np.array([0, 1, top])[TRUTH]] * 4)
    nibabel.save(nibabel.Nifti1Image(noisy(np.dstack([TRUTH] * 4), 0.1), np.eye(4)), "a.nii")
    nibabel.save(nibabel.Nifti1Image(truth * (np.arange(4) == 1.0) * 1.0, np.eye(4), dtype=np.int16), "l.nii")
    cli("wavelet-em a.nii --labels l.nii -o out")
    assert error(nibabel.load("out/a.labels.nii.gz").get_fdata(), truth) == 0


def test_strokes_on_one_frame_teach_all_and_pin_one(cli):
    truth = np.array([TRUTH, TRUTH[:, ::-1], TRUTH])
    save("a.tif", grey(truth), imagej=True, metadata={"axes": "TYX"})
    save("l.png", truth[1] * (np.arange(48) % 9 == 0)[:, None].astype(np.uint8))
    assert "--label-frame" in cli("wavelet-em a.tif --labels l.png --dry-run", status=1)
    assert "3 frames" in cli("wavelet-em a.tif --labels l.png --label-frame 4", status=1)
    cli("wavelet-em a.tif --labels l.png --label-frame 2 -o out")
    assert error(load("out/a.labels.tif"), truth) == 0


def test_a_folder_in_which_some_images_have_strokes(cli):
    truth = blobs(classes=2)
    for name in "abc":
        save(f"in/{name}.png", grey(truth, ord(name)))
    save("l/b.png", truth)
    assert "segtool train" in cli("wavelet-em in --labels l", status=2)
    printed = cli("train in --labels l -o m.segmodel")
    assert "a.png" in printed and "c.png" in printed
