"""Scenes that are read and labelled block by block."""

import numpy as np
import pytest
import tifffile
import zarr
from helpers import blobs, error, known, load, noisy, photo, save
from PIL import Image

import segtool

SCENE = np.kron(blobs((330, 400), size=12), np.ones((4, 4), np.uint8))


VOLUME = blobs((48, 64, 64), size=9)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["wavelet-em", "dp-mrf", "hdp"])
def test_streaming_changes_no_label_and_keeps_a_small_class_in_a_corner(cli, command):
    truth = SCENE.copy()
    truth[-50:, -50:] = 5
    save("a.tif", noisy(truth), tile=(256, 256), compression="zlib", compressionargs={"level": 1})
    cli(command, "a.tif -o whole --write labels")
    cli(command, "a.tif -o streamed --memory 32M")
    labels = load("streamed/a.labels.tif")
    np.testing.assert_array_equal(labels, load("whole/a.labels.png"))
    np.testing.assert_array_equal(load("streamed/a.probs.tif").argmax(axis=0) + 1, labels)
    assert error(labels, truth) < 0.006
    assert error(labels[-45:, -45:], 5) < 0.02
    with tifffile.TiffFile("streamed/a.labels.tif") as file:
        assert file.pages[0].is_tiled and file.pages[0].compression != 1


def test_block_edges_are_no_worse_than_elsewhere():
    image = noisy(SCENE, 1.0)
    here = segtool.wavelet_em(image, classes=known(1.0)).labels
    shifted = segtool.wavelet_em(image[192:, 192:], classes=known(1.0)).labels
    assert error(here[256:, 256:], shifted[64:, 64:]) == 0


def test_a_streamed_zarr_volume(cli):
    truth = np.tile(VOLUME, (2, 5, 1))
    zarr.create_array("v.zarr", data=noisy(truth, 0.7), chunks=(16, 64, 64), dimension_names=list("zyx"))
    cli("wavelet-em v.zarr -k 4 -o out --memory 16M")
    assert load("out/v.report.json")["input"]["streamed"]
    assert error(load("out/v.labels.tif"), truth) < 0.02
    np.testing.assert_array_equal(load("out/v.probs.tif").argmax(axis=0) + 1, load("out/v.labels.tif"))


def test_a_file_that_cannot_stream_and_will_not_fit_is_refused(cli):
    Image.new("L", (4000, 4000)).save("a.png")
    assert "tiled TIFF" in cli("wavelet-em a.png -o out --memory 16M", status=1)


def test_a_scene_too_large_for_superpixels_is_fitted_on_tiles(monkeypatch):
    monkeypatch.setattr("segtool.fitting.mrf.superpixels.LARGEST_PICTURE", 1000)
    result = segtool.dp_mrf(np.tile(photo(), (2, 3, 1)))
    assert result.report["fitted_on"] == "a spread of tiles"
    assert len(result.classes) > 1
    assert error(result.labels[:, 50:350], result.labels[:, 450:750]) < 0.05
