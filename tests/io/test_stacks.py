"""--stack: one file for each band, slice or frame."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
from helpers import error, grey, halves, listing, load, save
from rasters import PLACE, contents, moved, opened, raster

from segtool.batch.plan import make_jobs
from segtool.settings import Settings

TRUTH = halves(36, 48)


def stacks(stack):
    settings = Settings(stack=stack)
    return {job.name.as_posix(): job.open(settings) for job in make_jobs([Path("in")], settings, Path())}


@pytest.mark.parametrize(
    ("stack", "name", "files"),
    [
        ("depth", "rock", [f"rock{n}" for n in (1, 2, 10, 11)]),
        ("depth", "my_rock", ["my_rock9", "my_rock10"]),
        ("depth", "in", ["0001", "0002"]),
        ("time", "a/well 3", ["a/well 3_t9", "a/well 3_t10"]),
        ("bands", "scene", ["scene_B02", "scene_B08", "scene_B8A", "scene_B11"]),
        ("bands", "scene", ["scene_blue", "scene_nir08"]),
        ("bands", "tile", ["tile/B2", "tile/B11"]),
    ],
)
@pytest.mark.parametrize("kind", ["png", "tif"])
def test_names_and_natural_order(stack, name, files, kind):
    for place, file in enumerate(files):
        save(f"in/{file}.{kind}", TRUTH + place)
    save(f"in/other.{kind}", TRUTH) if name != "in" else None
    found = stacks(stack)
    assert set(found) - {"other"} == {name}
    image, expected = found[name], [TRUTH + place for place in range(len(files))]
    assert image.scene.axes == {"bands": "C", "depth": "Z", "time": "T"}[stack] + "YX"
    np.testing.assert_array_equal(contents(image.scene), expected)
    image.scene.array = image.header.windowed or image.scene.array
    np.testing.assert_array_equal(contents(image.scene), expected)


def test_bands_of_several_resolutions_and_scales_meet_on_the_finest_grid():
    values = np.random.default_rng(0).integers(1, 999, (36, 48), np.uint16)
    raster("in/T33_B01_60m.tif", values[::6, ::6], moved(size=60), tags={"offsets": [-5]})
    raster("in/T33_B02_10m.tif", values), raster("in/T33_B02_20m.tif", values[::2, ::2], moved(size=20))
    image = stacks("bands")["T33"]
    assert (image.scene.band_names, image.geometry.affine) == (("B01", "B02"), PLACE)
    np.testing.assert_array_equal(contents(image.scene), [np.kron(values[::6, ::6] - 5.0, np.ones((6, 6))), values])


def test_a_slice_of_another_size_is_named(cli):
    save("in/a1.png", TRUTH), save("in/a2.png", TRUTH[:20])
    assert "20 x 48" in cli("wavelet-em in --stack depth", status=1)


@pytest.mark.parametrize("memory", ["", "--memory 1M"])
def test_dated_rasters_give_a_band_for_each_frame(cli, memory):
    for day in range(3):
        raster(f"in/field_2024010{day}.tif", np.tile(grey(TRUTH, day), (4, 4)))
    cli("wavelet-em in --stack time -k 2 -o out", memory)
    with rasterio.open("out/field.labels.tif") as labels, rasterio.open("out/field.probs.tif") as shares:
        assert (labels.transform, shares.count) == (PLACE, 6)
        np.testing.assert_array_equal(labels.read(), [np.tile(TRUTH, (4, 4))] * 3)
    shares = contents(opened("out/field.probs.tif", memory=2**21).scene)
    np.testing.assert_array_equal(shares.argmax(axis=1) + 1, load("out/field.labels.tif"))
    raster("in/field_20240102.tif", np.tile(grey(TRUTH, 9), (4, 4)))
    assert "1 segmented" in cli("wavelet-em in --stack time -k 2 -o out --resume", memory)


def test_labels_for_some_slices(cli):
    for z in range(6):
        save(f"in/rock{z}.png", grey(TRUTH, z))
    save("l/rock2.png", TRUTH - 1), save("l/rock4_labels.png", TRUTH - 1)
    cli("wavelet-em in --stack depth --labels l --unlabelled none -o out --write labels")
    assert listing("out") == ["rock.labels.tif"]
    assert error(load("out/rock.labels.tif"), [TRUTH] * 6) == 0


def test_a_nifti_for_each_contrast(cli):
    truth, affine = np.array([TRUTH] * 5).T, np.diag([2.0, 1, 3, 1])
    Path("in").mkdir()
    for seed, name in enumerate(("T1", "T2")):
        nibabel.save(nibabel.Nifti1Image(grey(truth, seed), affine), f"in/head_{name}.nii.gz")
    cli("wavelet-em in --stack bands -k 2 -o out")
    assert error(nibabel.load("out/head.labels.nii.gz").get_fdata(), truth) == 0
    nibabel.save(nibabel.Nifti1Image(grey(truth), np.eye(4)), "in/head_T2.nii.gz")
    assert "T2 of the stack: its voxels lie elsewhere" in cli("wavelet-em in --stack bands -k 2 -o out", status=1)


def test_frames_with_their_bands_in_another_order():
    raster("in/a_1.tif", [TRUTH, 9 - TRUTH], tags={"descriptions": ("red", "nir")})
    raster("in/a_2.tif", [9 - TRUTH, TRUTH], tags={"descriptions": ("nir", "red")})
    np.testing.assert_array_equal(contents(stacks("time")["a"].scene), [[TRUTH, 9 - TRUTH]] * 2)
