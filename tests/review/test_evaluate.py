"""Scores against the truth."""

import csv
import json

import numpy as np
import pytest
from helpers import blobs, config, grey, halves, known, load, noisy, save
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import variation_of_information
from sklearn import metrics

from segtool.review.metrics import Table, partition_scores

TRUTH = blobs()


def scores(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json"))


@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 6))
def test_partition_scores_agree_with_scikit(seed, ours, theirs):
    found, true = np.random.default_rng(seed).integers(0, [[ours], [theirs]], (2, 200))
    figures = partition_scores(Table.of(found, true).counts)
    assert figures["adjusted_rand"] == pytest.approx(metrics.adjusted_rand_score(true, found))
    assert figures["rand"] == pytest.approx(metrics.rand_score(true, found))
    assert figures["variation"] == pytest.approx(variation_of_information(true, found).sum(), abs=1e-9)
    best = [
        max(((true == t) & (found == f)).sum() / ((true == t) | (found == f)).sum() for f in set(found)) for t in true
    ]
    assert figures["covering"] == pytest.approx(np.mean(best))


@pytest.mark.parametrize("written", ["labels,probs,report", "labels,probs"])
def test_given_ids_are_scored_as_they_stand(cli, written):
    save("a.tif", noisy(TRUTH, 1)), save("truth/a.png", TRUTH), save("swapped/a.png", 5 - TRUTH)
    cli("wavelet-em a.tif -o out -c", config(classes=known(1)), "--write", written)
    mean, found, true = scores(cli, "out truth")["mean"], load("out/a.labels.png").ravel(), TRUTH.ravel()
    assert mean["accuracy"] == pytest.approx(metrics.accuracy_score(true, found))
    assert [c["iou"] for c in mean["classes"].values()] == pytest.approx(
        metrics.jaccard_score(true, found, average=None)
    )
    assert mean["dice"] == pytest.approx(metrics.f1_score(true, found, average="macro"))
    assert mean["brier"] == pytest.approx(
        metrics.brier_score_loss(true, load("out/a.probs.tif").reshape(4, -1).T), abs=1e-6
    )
    assert scores(cli, "out swapped")["mean"]["accuracy"] < 0.1
    assert scores(cli, "out swapped --match image")["mean"]["accuracy"] == mean["accuracy"]


def test_discovered_ids_are_matched_in_each_image_but_once_for_hdp(cli):
    for name, truth in (("a", halves()), ("b", halves()), ("c", 3 - halves())):
        save(f"in/{name}.png", grey(halves(), ord(name))), save(f"truth/{name}.png", truth)
    cli("dp-mrf in -o each"), cli("hdp in -o joint")
    assert [image["accuracy"] for image in scores(cli, "each truth")["images"]] == [1, 1, 1]
    assert [image["accuracy"] for image in scores(cli, "joint truth")["images"]] == [1, 1, 0]


def test_other_tools_maps_masks_and_unlabelled_values(cli):
    found = halves() - 1
    found[:10] = 0
    save("theirs/a.tif", found), save("truth/a_mask.png", (halves() - 1) * 255)
    assert scores(cli, "theirs truth")["mean"]["accuracy"] == pytest.approx(1 - 400 / 2400)
    assert scores(cli, "theirs truth --unlabelled 0")["mean"]["accuracy"] == pytest.approx(0.75)
    rows = list(csv.DictReader(cli("evaluate theirs/a.tif truth/a_mask.png --csv").splitlines()))
    assert [(row["image"], float(row["iou_255"])) for row in rows] == [("a", 0.75), ("mean", 0.75)]


@pytest.mark.parametrize("pages", [2, 3, 5])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_annotations_are_averaged_page_by_page(cli, pages):
    save("a.png", halves()), save("truth.tif", np.array([halves()] * (pages - 1) + [halves() * 0 + 1]))
    result = scores(cli, "a.png truth.tif")
    assert result["images"][0]["annotations"] == pages
    assert result["mean"]["accuracy"] == pytest.approx((pages - 1 + 2 / 3) / pages)


@pytest.mark.parametrize(("shift", "expected"), [(0, 1), (1, 1), (6, 0)])
def test_boundaries_count_within_a_tolerance(cli, shift, expected):
    save("truth.png", halves()), save("a.png", np.pad(halves(), ((0, 0), (shift, 0)), mode="edge")[:, :60])
    assert scores(cli, "a.png truth.png")["mean"]["boundary_f"] == expected


def test_a_missing_or_misfit_truth_is_listed(cli):
    for name in "abc":
        save(f"maps/{name}.png", halves())
    save("truth/a.png", halves()), save("truth/b.png", halves(9, 9))
    printed = cli("evaluate maps truth", status=1)
    assert "9 x 9" in printed and "c.png: no truth file" in printed and "1.0000" in printed
