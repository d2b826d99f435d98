"""summary.csv and objects.csv."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers import cells, config, grey, halves, known, load, noisy, save
from rasterio.transform import Affine

HOSTILE = '=1+1 <b>,"x'
RADIUS, FLATTENING = 6378137, 1 / 298.257223563


def rows(name="summary.csv"):
    with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def as_released(path, **claimed):
    """Takes from a report what release 0.1 did not write."""
    report = json.loads(Path(path).read_text())
    report = {key: value for key, value in report.items() if key not in ("area_unit", "source", "left_out")}
    report["classes"] = [{key: each[key] for key in ("id", "name", "colour", "pixels")} for each in report["classes"]]
    report["input"] = {key: report["input"][key] for key in ("axes", "shape", "georeferenced", "notes")} | claimed
    Path(path).write_text(json.dumps(report))


def segment(cli, age, **claimed):
    written = "labels" if age == "no report" else "labels,report"
    cli("wavelet-em in -o out -c", config(classes=known(0.1, 2)), "--write", written)
    if age == "released":
        as_released("out/a.report.json", **claimed)
    cli("report out")


def test_sizes_failures_and_inert_names(cli):
    save(f"in/{HOSTILE}.tif", noisy(halves(), 0.1), imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    Path("in/broken.png").write_text("junk")
    cli("wavelet-em in -o out -c", config(classes=[c | {"name": "@x"[: c["mean"]]} for c in known(0.1, 2)]), status=1)
    cli("report out")
    _, own, failed = rows()
    assert [own[key] for key in ("image", "source", "name", "pixels")] == [
        f"'{HOSTILE}",
        f"'{HOSTILE}.tif",
        "'@x",
        "1600",
    ]
    assert (float(own["area"]), own["area_unit"], float(own["share"])) == (400, "µm^2", 2 / 3)
    assert (failed["source"], failed["pixels"]) == ("broken.png", "") and "image" in failed["error"]


@pytest.mark.parametrize("age", ["today", "released", "no report"])
def test_a_series_has_rows_for_each_frame(cli, age):
    frames = np.array([halves(), 3 - halves(), halves() * 0 + 1])
    save("in/a.tif", noisy(frames, 0.1), imagej=True, metadata={"axes": "TYX"})
    segment(cli, age, pixel_size=None, unit=None)
    expected = [(t, k, (frame == k).sum()) for t, frame in enumerate(frames) for k in (1, 2)]
    assert [tuple(int(row[key]) for key in ("frame", "class", "pixels")) for row in rows()] == expected


@pytest.mark.parametrize("age", ["today", "released", "no report"])
def test_web_mercator_gives_the_area_on_the_ground(cli, age):
    latitude, squared = np.radians(60), FLATTENING * (2 - FLATTENING)
    north = RADIUS * np.log(np.tan(np.pi / 4 + latitude / 2))
    Path("in").mkdir()
    with rasterio.open(
        "in/a.tif", "w", "GTiff", 60, 40, 1, "EPSG:3857", Affine(10, 0, 0, 0, -10, north), "float32"
    ) as file:
        file.write(noisy(halves(), 0.1), 1)
    segment(cli, age, pixel_size=[10, 10], unit="m")
    ground = 100 * np.cos(latitude) ** 2 * (1 - squared) / (1 - squared * np.sin(latitude) ** 2) ** 2
    assert (float(rows()[0]["area"]), rows()[0]["area_unit"]) == (pytest.approx(800 * ground, rel=1e-3), "m^2")


@pytest.mark.parametrize(("size", "unit", "area"), [(1 / 72, "inch", ""), (352.7778, "µm", ""), (0.5, "µm", "200.0")])
def test_a_printers_resolution_in_a_released_report_is_no_size(cli, size, unit, area):
    save("in/a.tif", noisy(halves(), 0.1))
    segment(cli, "released", pixel_size=[size, size], unit=unit)
    assert rows()[0]["area"] == area


def test_separate_fits_are_kept_apart(cli):
    for name in ("x/a", "x/b", "y/a"):
        save(f"in/{name}.png", grey(halves(), len(name) + ord(name[0]) + ord(name[2])))
    (
        cli("hdp in/x -o out/x --write labels"),
        cli("hdp in/y -o out/y"),
        cli("dp-mrf in/y -o out/alone"),
        cli("report out"),
    )
    assert {row["image"]: row["fit"] for row in rows()} == {"x/a": "x", "x/b": "x", "y/a": "y", "alone/a": ""}


@pytest.mark.parametrize("written", ["labels,objects,report", "objects"])
def test_objects_are_counted_and_gathered(cli, written):
    image = cells()[0].astype(np.float32)
    save("in/=a.tif", image), save("in/b.tif", np.dstack([image[:100]] * 3), photometric="rgb")
    cli("wavelet-em in -k 2 --objects auto -o out --write", written), cli("report out")
    counts = [int(load(f"out/{name}.objects.tif").max()) for name in ("=a", "b")]
    assert [int(row["objects"]) for row in rows() if row["objects"]] == counts
    gathered = rows("objects.csv")
    assert [row["source"] for row in gathered] == ["'=a.tif"] * counts[0] + ["b.tif"] * counts[1]
    assert all(
        own.items() <= row.items()
        for own, row in zip(rows("=a.objects.csv") + rows("b.objects.csv"), gathered, strict=True)
    )
    cli("wavelet-em in -k 2 -o out"), cli("report out")
    assert not Path("out/objects.csv").exists()
