"""The confusion matrix, pooled scores, and what evaluate counts apart."""

import csv
import json

import numpy as np
import pytest
from helpers import blobs, config, grey, halves, known, load, noisy, save
from sklearn import metrics


def scores(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json"))


def test_pooled_and_averaged_scores_agree_with_scikit_learn(cli):
    truths = {"a": blobs(), "b": blobs((40, 60), 3, seed=1, size=5)}  # b lacks class 4, but may be given it
    for name, truth in truths.items():
        save(f"in/{name}.tif", noisy(truth, 1.5)), save(f"truth/{name}.png", truth)
    cli("wavelet-em in -o out --smoothness 0.1 -c", config(classes=known(1.5)))
    pairs = [(truth.ravel(), load(f"out/{name}.labels.png").ravel()) for name, truth in truths.items()]
    true, found = map(np.concatenate, zip(*pairs, strict=True))
    assert 4 in pairs[1][1]
    result = scores(cli, "out truth")
    matrix = [[row.get(column, 0) for column in "1234"] for row in result["pooled"]["confusion"].values()]
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(true, found))
    for key, score in (("precision", metrics.precision_score), ("recall", metrics.recall_score)):
        assert [c[key] for c in result["pooled"]["classes"].values()] == pytest.approx(score(true, found, average=None))
        each = [score(*pair, labels=[1], average=None)[0] for pair in pairs]
        assert result["mean"]["classes"]["1"][key] == pytest.approx(np.mean(each))
    assert result["pooled"]["accuracy"] == pytest.approx(np.mean(true == found))
    printed = list(csv.reader(cli("evaluate out truth --confusion").splitlines()))
    assert [[int(cell) for cell in row[1:5]] for row in printed[1:5]] == matrix
    assert float(printed[-1][2]) == result["pooled"]["classes"]["2"]["precision"]
    assert str(matrix[2][2]) in cli("evaluate out truth")


def test_ids_without_a_pair_have_a_column_of_their_own(cli):
    found = halves().copy()
    found[:5, -10:] = 9
    save("a.png", found), save("truth.png", halves())
    assert scores(cli, "a.png truth.png")["pooled"]["confusion"] == {"1": {"1": 800}, "2": {"2": 1550, "other": 50}}


@pytest.mark.parametrize("folder", ["truth", "in"])
def test_truths_with_no_result_are_listed_and_not_scored(cli, folder):
    for name in ("a", "b", "deep/c"):
        save(f"in/{name}.png", grey(halves())), save(f"{folder}/{name}_gt.png", halves())
    cli("wavelet-em in/a.png -k 2 -o out")
    result = scores(cli, "out", folder)
    assert (result["missing"], result["mean"]["missing"]) == (["b_gt.png", "deep/c_gt.png"], 2)
    assert result["mean"]["accuracy"] == 1
    assert "(2 missing)" in cli("evaluate out", folder) and "b_gt.png" in cli("evaluate out", folder, "--csv")


def test_pixels_left_out_are_counted_apart(cli):
    image = noisy(halves(), 0.05)
    image[10:20, 30:50] = np.nan
    save("in/a.tif", image), save("in/void.tif", image * np.nan)
    save("truth/a.png", halves()), save("truth/void.png", halves())
    cli("wavelet-em in -o out -c", config(classes=known(0.05, 2)))
    result = scores(cli, "out truth")
    (row,) = result["images"]
    assert (row["accuracy"], row["iou"], row["boundary_f"], row["left_out"]) == (1, 1, 1, 200)
    assert row["brier"] < 0.01 and result["pooled"]["left_out"] == 200 + image.size
    assert "void" in result["notes"][0]
