import csv
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLES, blobs, config, grey, halves, known, load, noisy, save
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import variation_of_information
from sklearn import metrics

from segtool.judge.metrics import Table, partition_scores

TRUTH = blobs()
HOSTILE = "=1+1 <img src=x onerror=document.title='run'> <!-- #?%20 &amp;"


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


@pytest.fixture
def results(cli):
    save(f"in/{HOSTILE}.tif", noisy(TRUTH, 0.9), imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    save("in/clear.tif", noisy(TRUTH, 0.2))
    Path("in/broken.png").write_text("junk")
    cli(
        "wavelet-em in -o out -c",
        config(classes=[c | {"name": f"</script>{HOSTILE}" if c["mean"] == 1 else "@x"} for c in known(0.6)]),
        status=1,
    )
    (
        cli("dp-mrf in/clear.tif -o out/dp"),
        cli("hdp", SAMPLES / "collection", "--groups folder -o out/joint --write labels"),
    )
    shutil.rmtree("in")
    cli("report out")
    return Path("out")


def test_the_summary_has_sizes_and_inert_names(results):
    rows = list(csv.DictReader((results / "summary.csv").open(encoding="utf-8-sig")))
    own = [row for row in rows if row["image"] == f"'{HOSTILE}"]
    assert [int(row["pixels"]) for row in own] == np.bincount(load(results / f"{HOSTILE}.labels.png").ravel())[
        1:
    ].tolist()
    assert (float(own[1]["area"]), own[1]["area_unit"], own[1]["name"]) == (int(own[1]["pixels"]) / 4, "µm^2", "'@x")
    assert sum(float(row["share"]) for row in rows if row["image"] == "joint/park/park1") == pytest.approx(1)


def test_another_programs_page_is_kept(cli, results):
    (results / "index.html").write_text("mine")
    assert "--overwrite" in cli("report out", status=2)


def rendered(page, fragment=""):
    browser = shutil.which("chromium") or pytest.skip("needs Chromium")
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += [
        "--disable-sync",
        f"--user-data-dir={Path('profile').absolute()}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    dom = subprocess.run(
        [browser, *flags, "--dump-dom", page.absolute().as_uri() + fragment],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    return dom.partition('<script id="data"')[0]


@pytest.mark.parametrize("view", ["overlay", "labels", "uncertainty"])
def test_the_page_in_a_browser(results, view):
    dom = rendered(results / "index.html", f"#{view}")
    assert html.unescape(re.findall("<h3>(.*?)</h3>", dom)[0]) == HOSTILE  # the least certain
    assert "<title>out</title>" in dom and '<img src="x' not in dom
    assert "not an image of a known kind" in dom and "<polyline" in dom and "<td>park</td>" in dom
    pictures = re.findall('<img src="(.*?)"', dom)
    assert len(pictures) >= 3
    assert all(view in link and load(results / link).ndim == 3 for link in pictures)


def test_a_thousand_images_are_shown_a_page_at_a_time(cli):
    save("a.png", grey(halves()))
    cli("wavelet-em a.png -o out --write report")
    for i in range(999):
        shutil.copy("out/a.report.json", f"out/{i}.report.json")
    cli("report out")
    dom = rendered(Path("out/index.html"))
    assert dom.count("<article") == 60 and "940 left" in dom
