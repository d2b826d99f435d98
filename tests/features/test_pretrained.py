"""Pretrained features around a stand-in network, so that neither torch nor a download is needed."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import blobs, error, matched_error, noisy, photo, save, sparse
from hypothesis import given
from hypothesis import strategies as st

import segtool
from segtool.errors import UsageError
from segtool.features import network
from segtool.features.kinds import pretrained
from segtool.image.scene import Patch


class StandIn:
    """Cells of 16 pixels that, like a transformer's, depend on the whole tile."""

    name, digest, width = "stand-in", "0" * 64, 6

    def __init__(self):
        self.seen = set()

    def cells(self, colours):
        assert len(colours) == 3 and 0 <= colours.min() <= colours.max() <= 1
        self.seen.add(colours.tobytes())
        rows, columns = (np.arange(0, n, 16) for n in colours.shape[1:])
        local = np.add.reduceat(np.add.reduceat(colours, rows, axis=1), columns, axis=2) / 256
        return np.concatenate([local, np.sin(9 * local + 200 * colours.mean())])


@pytest.fixture
def stand_in(monkeypatch):
    found = StandIn()
    for name in ("features.kinds.pretrained.named_network", "features.kinds.pretrained.open_network"):
        monkeypatch.setattr(f"segtool.{name}", lambda *_: found)
    monkeypatch.setattr("segtool.fitting.pretrained.open_network", lambda *_: found)
    return found


@given(st.integers(1, 1500), st.sampled_from([256, 512]))
def test_the_tiles_weights_sum_to_one(length, tile):
    total = np.zeros(length)
    for span, weights in pretrained._spans(length, tile):
        total[span] += weights
    np.testing.assert_allclose(total, 1, atol=1e-6)


def test_blocks_have_the_whole_images_features(stand_in):
    image = noisy(blobs((300, 1300), 3, size=30))
    features = segtool.train([image], features="pretrained", classes=3).features
    whole = features.observe(Patch(image[None, None], np.ones((1, *image.shape), bool))).planes
    for start in (0, 512, 1024):
        left = max(start - features.halo, 0)
        part = image[None, None, :, left : start + 512 + features.halo]
        block = features.observe(Patch(part, np.ones(part.shape[1:], bool))).planes
        np.testing.assert_allclose(block[..., start - left :][..., :512], whole[..., start : start + 512], atol=1e-4)


@pytest.mark.parametrize(
    "method", [segtool.wavelet_em, segtool.dp_mrf, lambda image, **k: segtool.hdp([image], **k)[0]]
)
def test_an_image_is_shown_to_the_network_in_one_form(stand_in, method):
    assert "pretrained" in method(photo()[:150, :200], features="pretrained").report["features"]
    assert len(stand_in.seen) == 1


@pytest.mark.parametrize(
    ("bands", "scale", "axes"), [(1, 9000, "CYX"), (2, 1, "CYX"), (12, 0.01, "CYX"), (4, 1, "ZYX")]
)
def test_any_bands_and_volumes_can_be_read(stand_in, bands, scale, axes):
    truth = blobs((96, 96), 2, size=14)
    image = np.array([noisy(truth, 0.1, band) for band in range(bands)]) * scale
    image[:, :5, :5], truth[:5, :5] = np.nan, 0
    labels = segtool.wavelet_em(image, axes=axes, features="pretrained", classes=2).labels
    assert matched_error(labels, np.broadcast_to(truth, labels.shape)) < 0.1
    assert len(stand_in.seen) == (bands if axes == "ZYX" else 1)


def test_with_labels_a_useless_network_does_no_harm(stand_in):
    truth = blobs((128, 128), 3)
    image, labels = noisy(truth, 0.4), sparse(truth, 40)
    plain, offered = (segtool.wavelet_em(image, labels=labels, features=kinds) for kinds in (None, "pretrained"))
    assert error(offered.labels, truth) < error(plain.labels, truth) + 0.005


def test_a_saved_model_gives_its_labels_and_refuses_other_weights(stand_in):
    image = photo()[:150, :200]
    fitted = segtool.wavelet_em(image, features="pretrained", classes=3)
    segtool.save_model("a.segmodel", fitted.model)
    assert error(segtool.wavelet_em(image, model="a.segmodel").labels, fitted.labels) < 0.01
    stand_in.digest = "1" * 64
    with pytest.raises(UsageError, match="these weights differ"):
        segtool.wavelet_em(image, model="a.segmodel")


def test_without_the_extra_one_line_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    printed = cli("dp-mrf", save("a.png", photo()), "--features pretrained", status=2)
    assert 'pip install ".[pretrained]"' in printed and len(printed.splitlines()) == 1


def test_a_network_is_refused_unless_its_features_are_asked_for(cli):
    assert "--features pretrained" in cli("dp-mrf", save("a.png", photo()), "--network", network.DEFAULT, status=2)


def test_torch_is_not_imported_unless_asked_for():
    script = "import sys, segtool.methods.hdp, segtool.io.modelfile; sys.exit(bool({'torch', 'timm'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
