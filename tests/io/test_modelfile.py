"""Model files, old and damaged."""

import io
import json
import zipfile

import numpy as np
import pytest
from helpers import ROOT, SAMPLES, blobs, error, grey, halves, load, noisy, photo, save

import segtool

FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize("kind", ["gaussian", "mixture", "logistic", "forest", "histograms", "log"])
def test_version_1_models_still_give_their_labels(kind):
    # With no smoothing the labels show what the file holds, whatever the solver's tuning.
    labels = segtool.wavelet_em(photo()[::2, ::2], model=FIXTURES / f"v1-{kind}.segmodel", smoothness=0).labels
    assert error(labels, load(FIXTURES / f"v1-{kind}.png")) < 0.002


@pytest.mark.parametrize("kind", ["gaussian", "forest", "normalising"])
def test_version_2_models_still_give_their_labels(kind):
    labels = segtool.wavelet_em(photo()[::2, ::2], model=FIXTURES / f"v2-{kind}.segmodel", smoothness=0).labels
    assert error(labels, load(FIXTURES / f"v2-{kind}.png")) < 0.002


def test_a_version_2_model_still_takes_out_strong_light():
    model, image = FIXTURES / "v2-gaussian.segmodel", photo()[::2, ::2]
    levels = np.array([entry["mean"] for entry in segtool.wavelet_em(image, model=model).classes])
    truth = blobs((160, 160), len(levels))
    result = segtool.wavelet_em(noisy(levels[truth - 1], 2) * np.linspace(0.6, 1.4, 160)[:, None], model=model)
    assert result.report["used"]["light"] == "gain"
    assert error(result.labels, truth) < 0.01


@pytest.mark.parametrize("class_model", ["gaussian", "mixture", "kde", "logistic", "forest"])
def test_a_saved_model_gives_the_same_probabilities(class_model):
    image, labels = photo()[::4, ::4], np.zeros(photo()[::4, ::4].shape[:2], np.uint8)
    labels[5:40:8, 5:20], labels[5:40:8, 50:65] = 1, 2
    model = segtool.train([image], labels=[labels], unlabelled=0, class_model=class_model)
    segtool.save_model("m.segmodel", model)
    kept, saved = (segtool.wavelet_em(image, model=each).probabilities for each in (model, "m.segmodel"))
    np.testing.assert_array_equal(kept, saved)


def rewritten(change):
    with zipfile.ZipFile(FIXTURES / "v1-forest.segmodel") as source, zipfile.ZipFile("m.segmodel", "w") as target:
        parts = {name: source.read(name) for name in source.namelist()}
        manifest = json.loads(parts.pop("model.json"))
        change(manifest, parts)
        for name, content in (parts | {"model.json": json.dumps(manifest)}).items():
            target.writestr(name, content)


def with_children(make):
    def change(manifest, parts):
        name, stream = manifest["model"]["likelihood"]["child"]["array"], io.BytesIO()
        np.save(stream, make(np.load(io.BytesIO(parts[name]))), allow_pickle=True)
        parts[name] = stream.getvalue()

    return change


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda manifest, _: manifest.update(format=4), "newer segtool"),
        (lambda manifest, _: manifest["model"]["classes"].pop(), "damaged"),
        (with_children(lambda child: child + np.uint32(10**6)), "damaged"),
        (with_children(lambda child: child * np.uint32(0)), "damaged"),
        (with_children(lambda child: child.astype(object)), "damaged"),
    ],
)
def test_damaged_models_are_refused(cli, change, expected):
    rewritten(change)
    assert expected in cli("wavelet-em", SAMPLES / "coffee.png", "--model m.segmodel", status=2)


def test_a_model_names_a_wrong_band_count(cli):
    save("a.png", grey(halves()))
    assert "3 band(s) but the image has 1" in cli("wavelet-em a.png --model", FIXTURES / "v1-forest.segmodel", status=1)
