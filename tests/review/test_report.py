"""summary.csv and the results page."""

import csv
import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLES, blobs, config, grey, halves, known, load, noisy, save

TRUTH = blobs()


HOSTILE = "=1+1 <img src=x onerror=document.title='run'> <!-- #?%20 &amp;"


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
